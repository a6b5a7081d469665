/* A listing that is slow to make, shared by all the tasks that need one at about the same time. */
#pragma once

#include "base/task.h"
#include "base/timer.h"

/* A static variable, with the first three filled in. */
struct snapshot {
    int (*take)(void *data, const void *context); /* runs off the loop, after `clear` */
    void (*clear)(void *data);
    void *data;

    struct task_lock lock;
    uint64_t taken_ns;
    struct timer expiry;
};

/*
 * Makes `data` no older than `since_ns`, on the boot-time clock. It is the caller's to read until
 * snapshot_unlock(), which follows a failure too.
 */
int snapshot_lock(struct snapshot *snapshot, uint64_t since_ns, const void *context);
void snapshot_unlock(struct snapshot *snapshot);
