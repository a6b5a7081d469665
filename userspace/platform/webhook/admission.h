/* One pod on its way into the cluster, as the webhook's steps see it. */
#pragma once

#include "platform/kube/api.h"

struct webhook_admission {
    const struct kube_api *api;
    const char *home;        /* egressctl's own namespace, which holds the policies */
    const json_t *namespace; /* the pod's, as the API server has it now */

    /*
     * A step changes this in place, and the webhook answers with the difference. It may have been
     * through the webhook before, and may have no name yet. It has the pod volume and the wait
     * container, which a step leaves alone.
     */
    json_t *pod;

    /* The containers that may change, which are members of `pod`. Never the wait container. */
    json_t *containers;

    /* The pod exists already, and `containers` are its new ephemeral ones. Nothing else may change.
     */
    bool is_update;

    json_t *warnings; /* strings, which kubectl prints */
};

/* A failure refuses the pod, with that message. */
typedef int webhook_step(const struct webhook_admission *admission, struct error *error);

/* Gives a container the pod volume, read-only at KUBE_VOLUME_PATH, unless it has it there. */
void webhook_mount_volume(json_t *container);
