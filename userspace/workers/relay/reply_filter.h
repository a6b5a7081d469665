/*
 * A reply's body on its way through stages. Its reader pulls, so that what is compressed grows only
 * as fast as the client takes it.
 */
#pragma once

#include "workers/relay/inflater.h"
#include "workers/relay/stage.h"

#define FILTER_STAGES 2

struct reply_filter;

/* Takes the stages, of which any may be NULL. The coding is not CODING_UNKNOWN. */
struct reply_filter *reply_filter_open(enum coding coding, struct stage *first,
                                       struct stage *second);

/* Takes NULL. */
void reply_filter_free(struct reply_filter *filter);

/* Borrows the bytes until reply_filter_settle(), which copies those that have not been pulled. */
void reply_filter_push(struct reply_filter *filter, struct span bytes);
void reply_filter_settle(struct reply_filter *filter);
void reply_filter_end(struct reply_filter *filter);

/* How much has been pushed and not yet read. */
size_t reply_filter_backlog(const struct reply_filter *filter);

enum filter_output {
    FILTER_DATA,  /* never empty; it lasts until the next call of any of these */
    FILTER_EMPTY, /* for now */
    FILTER_ENDED,
    FILTER_FAILED, /* the reply must break off */
};

enum filter_output reply_filter_pull(struct reply_filter *filter, struct span *bytes);
