/* What a kind of sink implements. Each sink has a thread, on which it may block. */
#pragma once

#include <stddef.h>

#include "api/export_messages.h"
#include "base/error.h"
#include "base/json.h"

struct sink_event {
    char *line; /* as in the file: ASCII, with no newline */
    json_t *json;
};

struct sink_batch {
    const struct sink_event *events;
    size_t count;
    int interrupt; /* polls readable when the sink must give up, with -EINTR */
};

/* Starts as zero. */
struct sink_receipt {
    size_t done;        /* the events at the start of the batch that are not to be sent again */
    size_t refused;     /* those among them that the receiver will never take */
    uint64_t pause_ns;  /* after a failure, the least time before the next attempt */
    struct error error; /* why it failed or refused */
};

/* The first member of each kind's state. */
struct sink {
    size_t batch_limit;
};

struct sink_type {
    enum sink_kind kind;

    /* Runs on the main thread, and copies what it needs. */
    struct sink *(*open)(const struct export_sinks *settings);

    /* Returns 0 with at least one event done, or a negative errno. */
    int (*send)(struct sink *sink, const struct sink_batch *batch, struct sink_receipt *receipt);

    void (*close)(struct sink *sink);
};

extern const struct sink_type sink_journal, sink_syslog, sink_otlp;
