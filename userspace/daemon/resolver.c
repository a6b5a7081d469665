#include "daemon/resolver.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/addresses.h"
#include "daemon/controls/requests.h"
#include "daemon/directory.h"
#include "daemon/intake/decisions.h"
#include "daemon/relay/proxy.h"
#include "daemon/relay/relay.h"

static struct lookup_service *service;

int resolver_open(struct error *error)
{
    return lookup_service_open(tasks_loop(), &service, error);
}

void resolver_close(void)
{
    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next)
        lookups_close(TAKE_PTR(sandbox->lookups));
    lookup_service_close(TAKE_PTR(service));
}

struct lookup_service *resolver_service(void)
{
    return service;
}

void resolver_sync(void)
{
    lookup_service_sync(service);
}

const struct histogram *resolver_latency(void)
{
    return lookup_service_latency(service);
}

static bool is_host(void *context, const struct address *address)
{
    const struct sandbox *sandbox = context;

    return slot_is_host_address(&sandbox->slot, address);
}

static bool in_hosts(void *context, const char *name, const struct address *address)
{
    const struct sandbox *sandbox = context;
    const struct learned_pair *pair =
        learned_find_named(&sandbox->generation.learned, address, name);

    return pair && pair->in_hosts;
}

static int learn(void *context, const char *name, const char *origin, const struct address *address,
                 uint32_t ttl)
{
    struct sandbox *sandbox = context;
    const int result = addresses_learn(sandbox, learned_names_for(name, origin), address, ttl);

    if (result == 0 && sandbox->slot.pinned->has_stand_ins && address_is_stand_in(address))
        relay_send_stand_in(sandbox, address, name);
    return result;
}

static enum proxied find_proxied(void *sandbox, const char *name, bool may_stand_in,
                                 struct dns_neighbours *found)
{
    return proxy_answer(sandbox, name, may_stand_in, found);
}

static const char *learned_name(void *context, const struct address *address)
{
    const struct sandbox *sandbox = context;
    const struct learned_address *entry = learned_find(&sandbox->generation.learned, address);

    return entry ? learned_subject(entry->pairs) : NULL;
}

static void report(void *sandbox, struct record *record, size_t rule)
{
    decisions_report_lookup(sandbox, record, rule);
}

static struct lookups_limits limits(void *context)
{
    const struct sandbox *sandbox = context;

    return (struct lookups_limits){slot_halt_reason(&sandbox->slot), slot_zone(&sandbox->slot)};
}

static struct lookups_request ask(void *sandbox, const char *name, size_t rule)
{
    return requests_raise(sandbox, name, rule);
}

static bool reaches_dns(void *context, const struct dns_servers *servers)
{
    const struct sandbox *sandbox = context;
    struct backend *backend = sandbox->backend;

    return !directory_is_internal(&sandbox->config) &&
           (!backend->ops->reaches_dns || backend->ops->reaches_dns(backend, servers));
}

static enum neighbourhood find_neighbours(void *context, const char *name, uint64_t asked_ns,
                                          struct dns_neighbours *found)
{
    const struct sandbox *sandbox = context;

    return directory_find(&sandbox->config, sandbox->lookups_opened_ns, name, asked_ns, found);
}

/* The mark makes a listener this sandbox's own, and closes it to every other. */
static int mark_listeners(const struct slot *slot, const struct dns_listeners *listeners)
{
    const struct socket_state mark = {.sandbox = slot->ref.id, .role = ROLE_RESOLVER};

    for (size_t i = 0; i < DNS_LISTENER_COUNT; i++)
        if (listeners->fds[i] >= 0 && bpf_map_update_elem(slot->tables->kernel.maps[MAP_SOCKETS],
                                                          &listeners->fds[i], &mark, BPF_ANY) < 0)
            return -errno;
    return 0;
}

int resolver_serve(void *context, const struct dns_listeners *listeners, const char *resolv_conf,
                   struct error *error)
{
    struct sandbox *sandbox = context;
    const struct lookups_owner owner = {.context = sandbox,
                                        .is_host = is_host,
                                        .in_hosts = in_hosts,
                                        .reaches_dns = reaches_dns,
                                        .learn = learn,
                                        .find_proxied = find_proxied,
                                        .learned_name = learned_name,
                                        .report = report,
                                        .limits = limits,
                                        .ask = ask};
    int result = mark_listeners(&sandbox->slot, listeners);

    if (result < 0)
        return error_errno(error, result, "cannot mark the resolver's sockets");
    result = lookups_open(service, &owner, listeners, &sandbox->config.resolver, &sandbox->lookups,
                          error);
    if (result < 0)
        return result;
    sandbox->lookups_opened_ns = clock_ns(CLOCK_MONOTONIC);
    sandbox->slot.pinned->dns_port = listeners->port;
    memcpy(sandbox->slot.pinned->dns_tag_ports, listeners->tag_ports, sizeof(listeners->tag_ports));
    lookups_set_directory(sandbox->lookups, find_neighbours);
    if (resolv_conf)
        lookups_set_search(sandbox->lookups, resolv_conf);
    if (sandbox->generation.policy)
        lookups_set_policy(sandbox->lookups, sandbox->generation.policy, sandbox->config.audit);
    else
        lookups_pause(sandbox->lookups);
    return 0;
}

void resolver_stop(void *context)
{
    struct sandbox *sandbox = context;

    lookups_close(TAKE_PTR(sandbox->lookups));
    resolver_sync();
}
