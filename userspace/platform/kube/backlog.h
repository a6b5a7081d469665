/*
 * The Events that pods are owed, and when each may be written. Equal ones are one Event with a
 * count. Each lane has its own allowance for the node and for each pod, so none crowds out another.
 * Nothing here touches the network or a clock.
 */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* In the order in which they are served. */
enum kube_lane {
    KUBE_LANE_REQUESTS,
    KUBE_LANE_STATES,
    KUBE_LANE_RELOADS,
    KUBE_LANE_DENIALS,
    KUBE_LANES,
};

struct kube_report {
    enum kube_lane lane;
    const json_t *pod;
    const char *type, *reason, *message;
    const char *key;     /* equal for those that are one Event */
    const char *surplus; /* the message under which to count it if the pod has too many; or NULL */
    unsigned count;
};

struct kube_entry {
    enum kube_lane lane;
    struct kube_account *account;
    const char *type, *reason;
    char *key, *message;
    char *name; /* of the Event, once the API server has it */
    unsigned count, written;
    uint64_t first_ns, last_ns, written_ns;
    bool is_in_flight;
    struct kube_entry *prev, *next;
};

/* Starts zeroed. */
struct kube_backlog {
    struct kube_account *accounts;
    size_t size[KUBE_LANES];
    uint64_t buckets[KUBE_LANES];
};

/* Returns false if there is no room for it. */
bool kube_backlog_add(struct kube_backlog *backlog, const struct kube_report *report, uint64_t now);

/* Takes back what has not been written yet. */
void kube_backlog_withdraw(struct kube_backlog *backlog, const json_t *pod, enum kube_lane lane,
                           const char *key);

/*
 * The next to write, which is charged and stays until the caller clears `is_in_flight`. Or else
 * NULL, and in `due_ns` when to ask again: 0 if nothing waits.
 */
struct kube_entry *kube_backlog_take(struct kube_backlog *backlog, uint64_t now, uint64_t *due_ns);

/* The `involvedObject` of its Event. */
json_t *kube_entry_object(const struct kube_entry *entry);

void kube_backlog_clear(struct kube_backlog *backlog);
