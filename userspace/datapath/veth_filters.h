/*
 * The TC filters of a cgroup that has a network namespace of its own: two on its loopback, and one
 * on each end of each veth or netkit pair. Call these in a task.
 */
#pragma once

#include "datapath/slot.h"

struct veth_filters {
    const struct slot *slot;
    int netns;       /* borrowed. While it is negative, the filters that name the slot stay. */
    uint32_t *veths; /* the indexes of the host's ends */
    size_t count;
    bool on_loopback;
};

/* `filters` must not move until veth_filters_close(). */
void veth_filters_open(struct veth_filters *filters, const struct slot *slot);

/*
 * Call it again when the links change. With `must_hold`, a veth that cannot be filtered is taken
 * down, since raw frames would leave through it.
 */
int veth_filters_update(struct veth_filters *filters, int netns, bool must_hold,
                        struct error *error);

/* Lets go of the namespace, and of the filters in it unless `keeps_filters`. */
void veth_filters_leave(struct veth_filters *filters, bool keeps_filters);

/* Removes them all: those on veths a second later, unless `at_once`. */
void veth_filters_close(struct veth_filters *filters, bool at_once);

/* Removes the filters that no sandbox has. */
void veth_filters_collect(struct tables *tables);
void veth_filters_collect_later(struct tables *tables);

/*
 * Calls `visit` with each interface whose filter may drop allowed traffic and, for a workload that
 * writes frames, each through which one could leave unchecked. Any thread may call these two.
 */
void veth_filters_visit_gaps(const struct veth_filters *filters, bool writes_frames,
                             void (*visit)(const char *interface, const char *why, void *context),
                             void *context);

/* Whether the namespace has a veth that is filtered for this slot. */
bool veth_filters_lead_to(const struct slot *slot, int netns);
