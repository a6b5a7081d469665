#include "daemon/prefetch.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <poll.h>
#include <resolv.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/netns.h"
#include "daemon/addresses.h"
#include "daemon/directory.h"
#include "daemon/resolver.h"
#include "datapath/cgroup.h"
#include "datapath/netlink.h"
#include "datapath/routes.h"

#define MAX_NAMES 1024
#define MAX_ANSWERS 16384
#define MAX_IN_FLIGHT 128

/* Enough to pass over one silent server, and no more: the workload is not enforced meanwhile. */
#define PATIENCE_S 2
#define DIRECTORY_POLL_NS (10 * NS_PER_MS)

static const int query_types[] = {ns_t_a, ns_t_aaaa};

/* Returns whether it has started. The OCI runtime and a unit's hook are in its cgroup before it. */
static bool find_workload(struct prefetch *prefetch, const struct sandbox_config *config,
                          pid_t caller)
{
    if (config->interface)
        return true;
    if (config->owner || config->kind == KIND_CONTAINER)
        return false;

    AUTO_CLOSE const int cgroup = cgroup_open(config->cgroup, &(struct error){0});
    if (cgroup < 0)
        return false;

    const pid_t member =
        config->kind == KIND_POD ? cgroup_pod_process(cgroup) : cgroup_any_process(cgroup);

    if (!member || member == caller)
        return false;

    AUTO_FREE char *path =
        config->netns ? xstrdup(config->netns) : xasprintf("/proc/%d/ns/net", member);
    if (netns_inode(path) == netns_inode(NETNS_OWN_PATH))
        return true;

    AUTO_CLOSE const int netns = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    prefetch->routes = netns < 0 ? NULL : netlink_open(netns, NETLINK_ROUTE, 0);
    return prefetch->routes;
}

static bool reaches_dns(void *context, const struct dns_servers *servers)
{
    const struct prefetch *prefetch = context;

    return !prefetch->routes || routes_reach_dns(prefetch->routes, servers);
}

/* Which addresses are the host's is settled when they are learned. */
static bool is_host(void *context, const struct address *address)
{
    (void)context, (void)address;
    return false;
}

static int keep_answer(void *context, const char *name, const char *origin,
                       const struct address *address, uint32_t ttl)
{
    struct prefetch *prefetch = context;

    if (prefetch->answer_count == MAX_ANSWERS)
        return -ENOSPC;
    APPEND(prefetch->answers, prefetch->answer_count,
           (struct prefetched){xstrdup(name), origin ? xstrdup(origin) : NULL, *address, ttl});
    return 0;
}

/* The trail is of what the workload did. */
static void report_nothing(void *context, struct record *record, size_t rule)
{
    (void)context, (void)record, (void)rule;
}

static bool send_query(int fd, const struct strings *names, size_t index)
{
    uint8_t query[NS_PACKETSZ];
    const int size = res_mkquery(ns_o_query, names->items[index / ARRAY_SIZE(query_types)], ns_c_in,
                                 query_types[index % ARRAY_SIZE(query_types)], NULL, 0, NULL, query,
                                 sizeof(query));

    return size > 0 && send(fd, query, (size_t)size, 0) == size;
}

/* Returns whether each query had a reply. Replies are not read: `keep_answer` has the addresses. */
static bool ask_all(int fd, const struct strings *names)
{
    const uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_S * NS_PER_SECOND;
    const size_t count = names->count * ARRAY_SIZE(query_types);
    size_t sent = 0, answered = 0;

    for (uint64_t now; answered < count && (now = clock_ns(CLOCK_MONOTONIC)) < deadline;) {
        while (sent < count && sent - answered < MAX_IN_FLIGHT && send_query(fd, names, sent))
            sent++;
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
             (int)((deadline - now) / NS_PER_MS) + 1);
        while (recv(fd, NULL, 0, 0) == 0)
            answered++;
    }
    return answered == count;
}

/* As a client of the resolver, so that an answer passes the same checks as the workload's own. */
static bool look_up(struct prefetch *prefetch, const struct sandbox_config *config,
                    const struct policy *policy)
{
    const struct lookups_owner owner = {.context = prefetch,
                                        .is_host = is_host,
                                        .reaches_dns = reaches_dns,
                                        .learn = keep_answer,
                                        .report = report_nothing};
    CLEANUP(strings_clear) struct strings names = {0};
    struct lookups *lookups;
    int ends[2];

    /* A single label is a neighbour's name, or takes a search domain. */
    for (size_t i = 0; i < prefetch->names.count; i++)
        if (strchr(prefetch->names.items[i], '.'))
            strings_add(&names, prefetch->names.items[i]);
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return false;

    AUTO_CLOSE const int client = ends[0];
    AUTO_CLOSE const int server = ends[1];
    struct dns_listeners listeners = dns_listeners_none();

    listeners.fds[DNS_LISTENER_UDP4] = server;
    if (lookups_open(resolver_service(), &owner, &listeners, &config->resolver, &lookups,
                     &(struct error){0}) < 0)
        return false;
    lookups_set_policy(lookups, policy, false);
    resolver_sync();

    const bool is_complete = OFF_LOOP(ask_all(client, &names));
    lookups_close(lookups);
    return is_complete;
}

void prefetch_look_up(struct prefetch *prefetch, const struct sandbox_config *config,
                      const struct policy *policy, pid_t caller, struct strings *warnings)
{
    if (!OFF_LOOP(find_workload(prefetch, config, caller)))
        return;

    const bool has_all = OFF_LOOP(policy_list_plain_names(policy, MAX_NAMES, &prefetch->names));

    if (prefetch->names.count && !(look_up(prefetch, config, policy) && has_all))
        strings_addf(warnings,
                     "not all allowed names were looked up ahead (at most %d, for %d seconds); "
                     "a client that has cached another's address must look it up again",
                     MAX_NAMES, PATIENCE_S);
}

int prefetch_learn(const struct prefetch *prefetch, const struct slot *slot,
                   struct generation *first)
{
    int result = 0;

    for (size_t i = 0; i < prefetch->answer_count && result == 0; i++, task_yield()) {
        const struct prefetched *answer = &prefetch->answers[i];

        result =
            generation_learn_names(slot, first, learned_names_for(answer->name, answer->origin),
                                   &answer->address, addresses_times(slot, answer->ttl));
    }
    return result;
}

void prefetch_learn_neighbours(const struct prefetch *prefetch, struct sandbox *sandbox)
{
    if (!sandbox->config.docker_socket || !sandbox->lookups)
        return;
    for (size_t i = 0; i < prefetch->names.count; i++, task_yield()) {
        const char *name = prefetch->names.items[i];
        struct dns_neighbours found = {0};

        while (directory_find(&sandbox->config, sandbox->lookups_opened_ns, name, 0, &found) ==
               NEIGHBOURHOOD_PENDING)
            task_wait(&(struct task_queue){0}, DIRECTORY_POLL_NS);
        lookups_pause(sandbox->lookups);
        for (size_t j = 0; j < found.count; j++)
            addresses_learn(sandbox, learned_names_for(name, NULL), &found.list[j], 0);
        lookups_resume(sandbox->lookups);
    }
}

void prefetch_clear(struct prefetch *prefetch)
{
    for (size_t i = 0; i < prefetch->answer_count; i++) {
        free(prefetch->answers[i].name);
        free(prefetch->answers[i].origin);
    }
    free(prefetch->answers);
    if (prefetch->routes)
        mnl_socket_close(prefetch->routes);
    strings_clear(&prefetch->names);
}
