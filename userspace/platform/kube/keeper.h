/* Keeps a daemon running, as a child unless the node has one of its own. */
#pragma once

#include <sys/types.h>

struct kube_keeper {
    pid_t child;
};

/* Starts a daemon if none runs. */
void kube_keeper_check(struct kube_keeper *keeper);

/* Ends the child, if there is one, and waits for it. */
void kube_keeper_stop(struct kube_keeper *keeper);
