/*
 * Keeps the webhook's certificate in a Secret, and in the caBundle of its two configurations. The
 * replicas need no leader: each write names the version that it changes, so one of them wins.
 */
#pragma once

#include <openssl/ssl.h>

#include "platform/kube/mirror.h"

/* Of the Service and the Secret. */
#define WEBHOOK_NAME "egressctl-webhook"

struct webhook_identity {
    /* Set by the owner. */
    const struct kube_api *api;
    const char *home;
    SSL_CTX *tls;

    char *served; /* the certificate in `tls`; NULL until the API server has been given one */
    char *next;   /* one that it has been given, and may not have taken up yet */
    uint64_t next_since_ns;
    char *host;
    struct kube_mirror secrets, configurations[2];
    struct event *round;
    struct error defect;
};

void webhook_identity_start(struct webhook_identity *identity);
void webhook_identity_stop(struct webhook_identity *identity);
