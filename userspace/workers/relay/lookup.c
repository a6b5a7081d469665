#include "workers/relay/lookup.h"

#include <arpa/inet.h>
#include <event2/dns.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/inet.h"
#include "workers/relay/gate.h"

#define ADDRESSES_PER_FAMILY 32
#define ATTEMPT_SECONDS "5"
#define LONGEST_SERVFAIL_NS (4 * NS_PER_SECOND)
#define MAX_ATTEMPTS 36

struct question {
    struct lookup *lookup;
    int family;
    bool is_open;
    unsigned attempts;
    uint64_t asked_ns;
    struct address addresses[ADDRESSES_PER_FAMILY];
    size_t count;
};

/*
 * Each has its own evdns. One that lasted would, after a refusal or a wait, probe its server with
 * a name of its own choosing, and that would be reported as the workload's lookup.
 */
struct lookup {
    struct evdns_base *dns;
    struct event *event; /* delivers the answer, and after that frees the lookup */
    char *name;
    struct question v4, v6;
    lookup_done *done; /* NULL once it is over */
    void *context;
};

static void ask(struct question *question);

static void deliver_if_complete(struct lookup *lookup)
{
    if (!lookup->v4.is_open && !lookup->v6.is_open)
        evtimer_add(lookup->event, &(struct timeval){0});
}

/* evdns calls SERVFAIL a time-out too, but that one comes sooner. */
static bool may_be_held(const struct question *question)
{
    return clock_ns(CLOCK_MONOTONIC) - question->asked_ns > LONGEST_SERVFAIL_NS &&
           question->attempts < MAX_ATTEMPTS && !question->lookup->v4.count &&
           !question->lookup->v6.count;
}

static void on_answer(int result, char type, int count, int ttl, void *addresses, void *context)
{
    struct question *question = context;
    const size_t size = question->family == AF_INET ? 4 : 16;

    (void)type, (void)ttl;
    if (!question->lookup->done)
        return;
    question->is_open = false;
    if (result == DNS_ERR_TIMEOUT && may_be_held(question))
        ask(question);
    for (int i = 0; result == DNS_ERR_NONE && i < count && i < ADDRESSES_PER_FAMILY; i++)
        question->addresses[question->count++] =
            inet_from_bytes(question->family, (const char *)addresses + i * size);
    deliver_if_complete(question->lookup);
}

static void ask(struct question *question)
{
    const struct lookup *lookup = question->lookup;

    question->attempts++;
    question->asked_ns = clock_ns(CLOCK_MONOTONIC);
    question->is_open =
        (question->family == AF_INET ? evdns_base_resolve_ipv4 : evdns_base_resolve_ipv6)(
            lookup->dns, lookup->name, DNS_QUERY_NO_SEARCH, on_answer, question);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct lookup *lookup = context;
    struct address addresses[2 * ADDRESSES_PER_FAMILY];
    lookup_done *done = lookup->done;
    size_t count = 0;

    (void)fd, (void)what;
    if (!done) {
        event_free(lookup->event);
        free(lookup->name);
        free(lookup);
        return;
    }
    for (size_t i = 0; i < lookup->v4.count; i++)
        addresses[count++] = lookup->v4.addresses[i];
    for (size_t i = 0; i < lookup->v6.count; i++)
        addresses[count++] = lookup->v6.addresses[i];
    lookup_cancel(lookup);
    done(lookup->context, addresses, count);
}

static void ignore_log(int is_warning, const char *message)
{
    (void)is_warning, (void)message;
}

static bool open_resolver(struct lookup *lookup)
{
    /* The kernel turns port 53 of any address to the sandbox's resolver. */
    const struct sockaddr_in server = {
        .sin_family = AF_INET, .sin_port = htons(53), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    evdns_set_log_fn(ignore_log);
    lookup->dns = evdns_base_new(gate_loop(), 0);
    if (!lookup->dns)
        return false;
    evdns_base_set_option(lookup->dns, "randomize-case", "0");
    evdns_base_set_option(lookup->dns, "attempts", "1");
    evdns_base_set_option(lookup->dns, "timeout", ATTEMPT_SECONDS);
    evdns_base_set_option(lookup->dns, "initial-probe-timeout", "3600");
    return evdns_base_nameserver_sockaddr_add(lookup->dns, (const struct sockaddr *)&server,
                                              sizeof(server), 0) == 0;
}

struct lookup *lookup_start(const char *name, lookup_done *done, void *context)
{
    struct lookup *lookup = xcalloc(1, sizeof(*lookup));

    *lookup = (struct lookup){
        .event = evtimer_new(gate_loop(), on_event, lookup),
        .name = xstrdup(name),
        .v4 = {.lookup = lookup, .family = AF_INET},
        .v6 = {.lookup = lookup, .family = AF_INET6},
        .done = done,
        .context = context,
    };
    if (inet_parse(name, &lookup->v4.addresses[0]) == 0) {
        lookup->v4.count = 1;
    } else if (open_resolver(lookup)) {
        ask(&lookup->v4);
        ask(&lookup->v6);
    }
    deliver_if_complete(lookup);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    lookup->done = NULL;
    if (lookup->dns)
        evdns_base_free(TAKE_PTR(lookup->dns), 0);
    /* An answer that evdns has queued already still comes, so the memory must last a turn. */
    evtimer_add(lookup->event, &(struct timeval){0});
}
