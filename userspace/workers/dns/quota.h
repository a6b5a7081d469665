/*
 * Which of one sandbox's lookups may be upstream at once. The rest wait, in a queue for each parent
 * domain, so that the names of a slow domain cannot keep the others out.
 */
#pragma once

#include "workers/dns/query.h"

/* All zeros is empty, and holds no memory. */
struct dns_quota {
    struct dns_domain *domains;
    struct dns_domain *waiting; /* those with a queue, in turn */
    size_t granted;
};

/* One lookup's place. Starts zeroed. */
struct dns_ticket {
    struct dns_ticket *prev, *next;
    struct dns_domain *domain;
    void *owner;
    bool is_granted;
};

/* Returns whether the ticket is granted. If not, it is queued. */
bool dns_quota_request(struct dns_quota *quota, struct dns_ticket *ticket,
                       const struct dns_key *key, void *owner);

/* Takes a ticket in any state. Returns the owner of one that is granted in its place, or NULL. */
void *dns_quota_release(struct dns_quota *quota, struct dns_ticket *ticket);
