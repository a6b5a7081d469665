/* Following one sandbox's events: printing its denials, and copying all of them for --events. */
#pragma once

#include "cli/run/denials.h"
#include "cli/run/job.h"
#include "cli/run/mentions.h"
#include "events/reader.h"

/* Starts zeroed. */
struct report {
    const struct job *job;
    struct eventreader *reader;
    char *sandbox_id;
    struct denials denials;
    struct mentions mentions;
    uint64_t printed_news, signalled_news; /* how far each has got in `denials.news` */
    json_t *totals;                        /* from the detach event */
    bool has_ended;
    off_t copied; /* bytes, to the file of --events */
    int copy_failure;
};

/* Starts after the last event, so call it before the attach. Then set `sandbox_id`. */
int report_open(struct report *report, const struct job *job, struct error *error);
void report_clear(struct report *report);

/* Takes in new events. Returns true if it stopped before the last, to let the caller work. */
bool report_update(struct report *report);

/* Takes in the rest, and prints all that was held back. Fails if --events is incomplete. */
int report_finish(struct report *report, struct error *error);

/* Once the sandbox is detached. Returns whether its last event was in the file. */
bool report_read_to_end(struct report *report);
