/* A sandbox's lookups: which are admitted, and what their answers open. */
#pragma once

#include <event2/event.h>

#include "address.h"
#include "api/dns_messages.h"
#include "base/histogram.h"
#include "datapath/dns_listeners.h"
#include "events/record.h"
#include "policy/policy.h"

/* The resolver that all sandboxes share, and one sandbox's use of it. */
struct lookup_service;
struct lookups;

/* What became of asking for a name. */
struct lookups_request {
    enum {
        REQUEST_WAITING,
        REQUEST_REJECTED,
        REQUEST_NO_ROOM
    } state;
    char id[REQUEST_ID_SIZE];
};

/* What limits a sandbox beside its policy. */
struct lookups_limits {
    enum reason halt; /* REASON_OK when it is not halted */
    uint64_t zone;    /* the one that it has entered, or 0 */
};

/* What a company's proxy has to do with a name. */
enum proxied {
    PROXIED_NOT,
    PROXIED_ANSWERED, /* if the name is allowed, its answer is known without asking upstream */
    PROXIED_IS_PROXY, /* the same whatever the rules say, since clients look their proxy up */
};

/* What the lookups need from their sandbox. */
struct lookups_owner {
    void *context;

    /* Whether the address is one of the host's own, as this sandbox sees it. */
    bool (*is_host)(void *context, const struct address *address);

    /*
     * Opens `address` in the kernel for `name`, which the policy allows, or which is a CNAME or SRV
     * target of the allowed name `origin`, if that is not NULL. Returns 0, or a negative
     * errno when it cannot. The address then stays open for at least `ttl` seconds. Under audit
     * the policy need not allow the name, and the address is then only remembered.
     *
     * -EAGAIN means to wait for room: the whole answer is judged again about every 100 ms, and
     * fails once its lookup is 30 seconds old.
     */
    int (*learn)(void *context, const char *name, const char *origin, const struct address *address,
                 uint32_t ttl);

    /* Whether its hosts file has this entry. May be NULL. */
    bool (*in_hosts)(void *context, const char *name, const struct address *address);

    /* Whether it could reach a name server with no sandbox. NULL for always. */
    bool (*reaches_dns)(void *context, const struct dns_servers *servers);

    /* Fills in `found` unless it returns PROXIED_NOT. May be NULL. */
    enum proxied (*find_proxied)(void *context, const char *name, bool may_stand_in,
                                 struct dns_neighbours *found);

    /* These three may be NULL. `rule` is the ask rule that covers the name. */
    const char *(*learned_name)(void *context, const struct address *address); /* or NULL */
    struct lookups_limits (*limits)(void *context);
    struct lookups_request (*ask)(void *context, const char *name, size_t rule);

    /* Adds the sandbox's own fields and the rule's origin to a decision, counts it and logs it. */
    void (*report)(void *context, struct record *record, size_t rule);
};

/* Whether a sandbox has neighbours with names, as on a Docker network. */
enum neighbourhood {
    NEIGHBOURHOOD_NONE,
    NEIGHBOURHOOD_PENDING, /* it will be known in a moment, and lookups wait */
    NEIGHBOURHOOD_KNOWN,
};

/*
 * Takes the owner's context. Adds the addresses of the neighbours that have this name. `asked_ns`
 * is when the lookup came, on the monotonic clock, or 0 for one that cannot wait.
 */
typedef enum neighbourhood lookups_directory(void *context, const char *name, uint64_t asked_ns,
                                             struct dns_neighbours *found);

/* Starts the worker. Only lookup_service_sync() ever waits for it. */
int lookup_service_open(struct event_base *loop, struct lookup_service **service,
                        struct error *error);
void lookup_service_close(struct lookup_service *service);

/*
 * In a task, waits until the worker has carried out every order so far, or is dead because it made
 * no progress for two seconds. Outside a task it returns at once.
 */
void lookup_service_sync(struct lookup_service *service);

/* Of the lookups that upstream answered. */
const struct histogram *lookup_service_latency(const struct lookup_service *service);

/*
 * Starts answering on `listeners`, which it borrows until lookups_close(). An `upstream` with port
 * 0 means the host's own resolvers. Everything is denied until lookups_set_policy().
 */
int lookups_open(struct lookup_service *service, const struct lookups_owner *owner,
                 const struct dns_listeners *listeners, const struct name_server *upstream,
                 struct lookups **lookups, struct error *error);

/*
 * Reports what is still pending. The caller may close the listeners at once, and their port is free
 * after lookup_service_sync(). Not to be called from one of the owner's callbacks.
 */
void lookups_close(struct lookups *lookups);

/* While paused, nothing is judged and the owner is only asked to `report`. Pauses do not nest. */
void lookups_pause(struct lookups *lookups);
void lookups_resume(struct lookups *lookups);

/*
 * Borrows `policy` until the next call, and forgets cached answers. It first reports what is
 * pending, with the rule numbers of the previous policy.
 */
void lookups_set_policy(struct lookups *lookups, const struct policy *policy, bool audit);

/* An allowed name is looked for here first, and goes upstream only if no neighbour has it. */
void lookups_set_directory(struct lookups *lookups, lookups_directory *directory);

/* Forgets cached answers, so that each name calls `learn` again, and judges held lookups afresh. */
void lookups_forget(struct lookups *lookups);

/*
 * Takes the search domains from the text of the workload's own resolv.conf, beside the host's. They
 * only quieten the log and allow nothing, so the text may be hostile.
 */
void lookups_set_search(struct lookups *lookups, const char *resolv_conf);

/* The upstream servers now in use. */
struct dns_servers lookups_upstreams(const struct lookups *lookups);
