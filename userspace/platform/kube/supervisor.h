/* Keeps a daemon running, as a child unless the node has one of its own. */
#pragma once

#include <sys/types.h>

struct kube_supervisor {
    pid_t child;
};

/* Starts a daemon if none runs. */
void kube_supervisor_check(struct kube_supervisor *supervisor, const char *egressctl);

/* Ends the child, if there is one, and waits for it. */
void kube_supervisor_stop(struct kube_supervisor *supervisor);
