/* What a request's body asks for, as far as the verbs `fetch`, `push`, `query` and `call` tell. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum body_format {
    BODY_GIT_FETCH, /* of git-upload-pack */
    BODY_GIT_PUSH,  /* the commands of git-receive-pack */
    BODY_LFS_BATCH,
    BODY_GRAPHQL,
    BODY_MCP,
    BODY_FORMATS,
};

#define BODY_BIT(format) (1U << (format))

struct ref_update {
    char *name; /* in full, such as refs/heads/main */
    bool is_deletion;
};

/* Starts zeroed, and owns its texts. */
struct request_content {
    unsigned formats;  /* the BODY_BIT() of each that the body was read as, with success */
    const char *fault; /* static: why it could not be read as one that it was tried for */

    struct ref_update *refs; /* BODY_GIT_PUSH: none in git's probe before a large push */
    size_t ref_count;
    bool has_push_options; /* `git push -o`, by which GitLab can merge into another branch */
    bool is_lfs_upload;    /* BODY_LFS_BATCH: else a download */
    bool is_query;         /* BODY_GRAPHQL: no operation of the document is another kind */
    char *tool;            /* BODY_MCP: of a tools/call, or NULL for any other message */
};

void request_content_clear(struct request_content *content);
