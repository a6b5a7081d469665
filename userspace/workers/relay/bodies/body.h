/* The readers of request bodies that a rule looks into. They are pure, and see hostile input. */
#pragma once

#include "policy/content.h"
#include "workers/relay/buffer.h"
#include "workers/relay/head.h"

struct body {
    const char *method, *path; /* the path has its query */
    const struct head *head;
    const char *data; /* with its content coding undone, and no NUL after it */
    size_t size;
    bool is_whole;
};

enum body_progress {
    BODY_READ,
    BODY_WANTS_MORE, /* never for a whole one */
    BODY_UNREADABLE, /* `content->fault` says why */
};

/* A refusal as a client of that protocol shows it to its user. */
struct own_reply {
    unsigned status;
    const char *type; /* static */
    struct buffer body;
};

struct body_reader {
    size_t limit;           /* the most that it reads */
    const char *over_limit; /* the fault of a body that needs more */
    bool reads_start; /* it is also given a body that has not ended, each time from its start */

    /* Sets its own members of `content` only with BODY_READ, and leaves `formats` to the caller. */
    enum body_progress (*read)(const struct body *body, struct request_content *content);

    /*
     * Words a refusal, whose `text` is lines of printable ASCII. The body may be one that it could
     * not read, or only a start. False if the plain one serves as well. It may be NULL.
     */
    bool (*refuse)(const struct body *body, const char *reason, const char *text,
                   struct own_reply *reply);
};

extern const struct body_reader git_fetch_reader, git_push_reader, lfs_batch_reader;
extern const struct body_reader graphql_reader, mcp_reader;
