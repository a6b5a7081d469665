/*
 * Copies the node's audit trail to a descriptor, for a log shipper, with the node's name in each
 * line. A file has the number of the last line that went out, and the next agent goes on from
 * there. It never waits for the reader: the trail's own files are the buffer.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "events/reader.h"

#define KUBE_SHIPPING_CURSOR "/var/lib/egressctl/stdout.cursor"

/* Starts zeroed but for the first two. */
struct kube_shipping {
    const char *node;
    int output;

    int cursor;
    struct eventreader *reader;
    struct event *timer;
    struct evbuffer *line; /* what is left of the one that is going out */
    bool is_torn;          /* a part of it has */
};

/* With no cursor yet, it starts at the trail's present end. Call it before the daemon starts. */
int kube_shipping_start(struct kube_shipping *shipping, struct event_base *loop, const char *trail,
                        const char *cursor, struct error *error);
void kube_shipping_stop(struct kube_shipping *shipping);
