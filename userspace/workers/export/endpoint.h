/* Serves GET /metrics. A scrape waits for a snapshot that was asked for after it came. */
#pragma once

#include "api/export_messages.h"
#include "base/message.h"

/* Starts zeroed, but for the first two. */
struct metrics_endpoint {
    struct event_base *loop;
    struct message_channel *daemon;
    struct evhttp *server;
    struct evhttp_request **scrapes;
    size_t count;
    size_t asked; /* for how many of them, at the start, a snapshot is on its way */
    bool is_asking;
};

/* Takes `listener`, in place of the last one and its connections. It may be negative, for none. */
int metrics_listen(struct metrics_endpoint *endpoint, int listener);

void metrics_answer(struct metrics_endpoint *endpoint, const struct export_snapshot *snapshot);
