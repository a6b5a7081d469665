#include "workers/dns/quota.h"

#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"

/* Past the common quota, each domain still gets a few, up to the total. */
#define COMMON_MAX 256
#define DOMAIN_MIN 8
#define TOTAL_MAX 512

struct dns_domain {
    UT_hash_handle hh;
    struct dns_domain *prev, *next;
    struct dns_ticket *queue;
    size_t granted;
    uint8_t name[];
};

static struct dns_domain *domain_of(struct dns_quota *quota, const struct dns_key *key)
{
    const size_t label = key->name[0] ? 1 + key->name[0] : 0;
    const size_t size = key->name_size - label;
    struct dns_domain *domain;

    HASH_FIND(hh, quota->domains, key->name + label, size, domain);
    if (!domain) {
        domain = xcalloc(1, sizeof(*domain) + size);
        memcpy(domain->name, key->name + label, size);
        HASH_ADD_KEYPTR(hh, quota->domains, domain->name, size, domain);
    }
    return domain;
}

static bool has_room(const struct dns_quota *quota, const struct dns_domain *domain)
{
    return quota->granted < (domain->granted < DOMAIN_MIN ? TOTAL_MAX : COMMON_MAX);
}

static void grant(struct dns_quota *quota, struct dns_ticket *ticket)
{
    ticket->is_granted = true;
    ticket->domain->granted++;
    quota->granted++;
}

bool dns_quota_request(struct dns_quota *quota, struct dns_ticket *ticket,
                       const struct dns_key *key, void *owner)
{
    struct dns_domain *domain = domain_of(quota, key);

    *ticket = (struct dns_ticket){.domain = domain, .owner = owner};
    if (!domain->queue && has_room(quota, domain)) {
        grant(quota, ticket);
        return true;
    }
    if (!domain->queue)
        DL_APPEND(quota->waiting, domain);
    DL_APPEND(domain->queue, ticket);
    return false;
}

/* Its domain goes to the back of the line. */
static void dequeue(struct dns_quota *quota, struct dns_ticket *ticket)
{
    struct dns_domain *domain = ticket->domain;

    DL_DELETE(domain->queue, ticket);
    DL_DELETE(quota->waiting, domain);
    if (domain->queue)
        DL_APPEND(quota->waiting, domain);
}

static void *grant_next(struct dns_quota *quota, struct dns_domain *freed)
{
    struct dns_domain *domain =
        quota->waiting && has_room(quota, quota->waiting) ? quota->waiting : freed;
    struct dns_ticket *ticket = domain->queue;

    if (!ticket || !has_room(quota, domain))
        return NULL;
    dequeue(quota, ticket);
    grant(quota, ticket);
    return ticket->owner;
}

void *dns_quota_release(struct dns_quota *quota, struct dns_ticket *ticket)
{
    struct dns_domain *domain = ticket->domain;
    void *next = NULL;

    if (!domain)
        return NULL;
    if (ticket->is_granted) {
        domain->granted--;
        quota->granted--;
        next = grant_next(quota, domain);
    } else {
        dequeue(quota, ticket);
    }
    *ticket = (struct dns_ticket){0};
    if (!domain->granted && !domain->queue) {
        HASH_DEL(quota->domains, domain);
        free(domain);
    }
    return next;
}
