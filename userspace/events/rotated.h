/* The names of rotated files. Each starts with the current file's, as logrotate's do too. */
#pragma once

#include <glob.h>
#include <stdint.h>

/* A file that is being compressed has this ending, and is no part of the trail yet. */
#define ROTATED_DRAFT ".draft"

/* The name that the daemon gives a file whose first event is `first`. The caller frees it. */
char *rotated_name(const char *path, uint64_t first);

/* The reverse, whatever ending follows; 0 for a file that something else has named. */
uint64_t rotated_first(const char *path, const char *name);

/* The files whose paths start with `prefix`, in order of name. Free them with globfree(). */
glob_t rotated_list(const char *prefix);
