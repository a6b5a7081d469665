/* The requests that git and git-lfs make below a repository's URL, told by the ends of their paths.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define GIT_SUFFIX ".git"

enum git_endpoint {
    GIT_NONE,
    GIT_REFS,
    GIT_UPLOAD_PACK,
    GIT_RECEIVE_PACK,
    GIT_LFS_BATCH,
    GIT_LFS_OBJECT,
    GIT_LFS_VERIFY, /* of locks before a push, or of an object after its upload */
    GIT_OTHER_READ, /* the dumb protocol's files, and archives */
};

struct git_path {
    enum git_endpoint endpoint;
    size_t repository_length; /* of the path's start, with no .git; 0 for the root */
};

/* As git spells it. */
struct git_path git_path_parse(const char *path, size_t length);

/* As some server would take it: with escapes, in any letter case, and with a final slash. */
struct git_path git_path_parse_leniently(const char *path, size_t length);

/* The length of a repository's path without its final slash and its .git. */
size_t git_path_trim(const char *path, size_t length);
