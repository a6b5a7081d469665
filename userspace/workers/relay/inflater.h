/* Undoes the content codings that the relay reads: gzip and deflate. */
#pragma once

#include <sys/types.h>

#include "workers/relay/head.h"
#include "workers/relay/stage.h"

enum coding {
    CODING_NONE,
    CODING_GZIP,
    CODING_DEFLATE,
    CODING_UNKNOWN, /* another, or several */
};

enum coding coding_of(const struct head *head);

struct inflater;

/* Only with `takes_members` may a gzip stream be followed by another. */
struct inflater *inflater_open(enum coding coding, bool takes_members);

/* Takes NULL. */
void inflater_free(struct inflater *inflater);

/*
 * Advances `input`, and returns how much it has put in `output`, or -EBADMSG. More may follow with
 * no further input only if that is all of `room`.
 */
ssize_t inflater_run(struct inflater *inflater, struct span *input, char *output, size_t room);

/* Whether the input may end here. */
bool inflater_is_complete(const struct inflater *inflater);
