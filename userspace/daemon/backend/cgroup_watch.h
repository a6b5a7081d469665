/* Wakes a cgroup's backend when the cgroup is removed, its owner exits, or a check is due. */
#pragma once

#include "daemon/backend/namespace.h"

struct cgroup_watch {
    struct namespace *namespace;
    int parent; /* an inotify watch, or 0 */
    struct event *owner_exit;
    bool owner_is_gone;
    struct cgroup_watch *prev, *next;
};

int cgroup_watches_open(struct error *error);

/* Notices now the removals that the loop has not come to yet. */
void cgroup_watches_poll(void);

/* The name of a watched sandbox whose cgroup is above or below this path, or NULL. */
const char *cgroup_watches_find_overlap(const char *path);

/* A process that started at another time than `owner_started` is not the owner. */
int cgroup_watch_start(struct cgroup_watch *watch, struct namespace *namespace,
                       struct error *error);
void cgroup_watch_stop(struct cgroup_watch *watch);
