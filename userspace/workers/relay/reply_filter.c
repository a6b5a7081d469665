#include "workers/relay/reply_filter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/buffer.h"

#define PIECE_BYTES ((size_t)64 * 1024)

struct reply_filter {
    struct inflater *inflater;
    struct stage *stages[FILTER_STAGES];

    struct span borrowed; /* empty unless `queue` is */
    struct buffer queue;
    size_t queue_read; /* of it, for the last output, which may still point there */

    bool has_input_ended;
    enum filter_output result; /* FILTER_EMPTY until it is over */
};

struct reply_filter *reply_filter_open(enum coding coding, struct stage *first,
                                       struct stage *second)
{
    struct reply_filter *filter = xreallocarray(NULL, 1, sizeof(*filter));

    *filter = (struct reply_filter){.inflater = coding ? inflater_open(coding, true) : NULL,
                                    .stages = {first, second},
                                    .result = FILTER_EMPTY};
    return filter;
}

void reply_filter_free(struct reply_filter *filter)
{
    if (!filter)
        return;
    for (size_t i = 0; i < FILTER_STAGES; i++)
        if (filter->stages[i])
            filter->stages[i]->free(filter->stages[i]);
    inflater_free(filter->inflater);
    buffer_clear(&filter->queue);
    free(filter);
}

void reply_filter_settle(struct reply_filter *filter)
{
    if (filter->queue_read)
        buffer_consume(&filter->queue, TAKE(filter->queue_read, 0));
    buffer_append(&filter->queue, filter->borrowed.data, filter->borrowed.size);
    filter->borrowed = (struct span){0};
}

void reply_filter_push(struct reply_filter *filter, struct span bytes)
{
    reply_filter_settle(filter);
    if (buffer_size(&filter->queue))
        buffer_append(&filter->queue, bytes.data, bytes.size);
    else
        filter->borrowed = bytes;
}

void reply_filter_end(struct reply_filter *filter)
{
    filter->has_input_ended = true;
}

size_t reply_filter_backlog(const struct reply_filter *filter)
{
    return filter->borrowed.size + buffer_size(&filter->queue) - filter->queue_read;
}

/* The next piece of the decoded body, which is empty if there is none. False if it is corrupt. */
static bool decode(struct reply_filter *filter, struct span *piece)
{
    static char decoded[PIECE_BYTES];

    if (filter->queue_read)
        buffer_consume(&filter->queue, TAKE(filter->queue_read, 0));

    struct span queued = {buffer_data(&filter->queue), buffer_size(&filter->queue)};
    struct span *input = filter->borrowed.size ? &filter->borrowed : &queued;

    if (filter->inflater) {
        const ssize_t size = inflater_run(filter->inflater, input, decoded, sizeof(decoded));

        if (size < 0)
            return false;
        *piece = (struct span){decoded, (size_t)size};
    } else {
        *piece = (struct span){input->data, MIN(input->size, PIECE_BYTES)};
        *input = (struct span){input->data + piece->size, input->size - piece->size};
    }
    filter->queue_read = buffer_size(&filter->queue) - queued.size;
    return true;
}

static bool pass(struct reply_filter *filter, struct span *bytes, bool is_last)
{
    for (size_t i = 0; i < FILTER_STAGES; i++)
        if (filter->stages[i] && (bytes->size || is_last) &&
            filter->stages[i]->pass(filter->stages[i], bytes, is_last))
            return false;
    return true;
}

enum filter_output reply_filter_pull(struct reply_filter *filter, struct span *bytes)
{
    while (filter->result == FILTER_EMPTY) {
        if (!decode(filter, bytes))
            return filter->result = FILTER_FAILED;
        if (!bytes->size && !filter->has_input_ended)
            return FILTER_EMPTY;

        const bool is_last = !bytes->size;

        if ((is_last && filter->inflater && !inflater_is_complete(filter->inflater)) ||
            !pass(filter, bytes, is_last))
            return filter->result = FILTER_FAILED;
        if (is_last)
            filter->result = FILTER_ENDED;
        if (bytes->size)
            return FILTER_DATA;
    }
    return filter->result;
}
