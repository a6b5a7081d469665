/* What `watch` knows, built from updates. It has a bound whatever workloads do. */
#pragma once

#include <uthash.h>

#include "cli/watch/activity.h"
#include "cli/watch/inbox.h"

#define METER_SAMPLES 4

/* Totals, and the rates that their last few readings give. */
struct meter {
    struct reading {
        uint64_t time_ns, sent, received;
    } readings[METER_SAMPLES]; /* newest first */
    uint64_t connections, send_rate, receive_rate;
};

/* Its text is escaped, as is a destination's. */
struct watched {
    char *id, *name, *labels;
    const char *state; /* NULL until a list or its end has told of it */
    bool is_locked, has_lease, has_ended;
    uint64_t lease_end_ns, allowed, denied;
    size_t waiting;
    struct meter meter;
    struct activity activity;

    uint64_t serial;   /* rises with each new sandbox */
    uint64_t heard_ns; /* when an update last spoke of it */
    int64_t latest_ns; /* the last moment at which it is known to have run, since 1970 */
    UT_hash_handle hh;
};

struct traffic_row {
    char *label;
    struct meter meter;
};

/* Starts zeroed. Times are on CLOCK_BOOTTIME unless they say otherwise. */
struct model {
    struct watched *sandboxes;
    uint64_t serial;

    char *traffic_id; /* the sandbox that these are of */
    struct traffic_row
        *destinations; /* largest first, with one row for all of a name's addresses */
    size_t destination_count;
    uint64_t traffic_ns;

    json_t *requests;     /* sandboxes take turns in it. Of very many, each has its oldest here */
    size_t waiting;       /* all of them */
    uint64_t requests_ns; /* a list from before this is out of date */

    bool has_listed;
    char *missing;  /* which part of the source does not answer, or NULL */
    char *outage;   /* why the source does not answer, or NULL */
    bool is_absent; /* as against slow or failing */
    uint64_t contact_ns;
    uint64_t jumped_ns; /* when the events last skipped ahead, or 0 */
};

void model_apply(struct model *model, const struct update *update);

/* Drops the sandboxes that ended a while ago. */
void model_prune(struct model *model);

/* Both give NULL for an id that is NULL or unknown. */
struct watched *model_sandbox(const struct model *model, const char *id);
json_t *model_request(const struct model *model, const char *id);

/* For one that was just answered, which a list that is on its way may still have. */
void model_forget_request(struct model *model, const char *id);
