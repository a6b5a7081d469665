#include "daemon/lookups/lookups.h"

#include <resolv.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/inet.h"
#include "daemon/lookups/judge.h"
#include "workers/dns/supervisor.h"

/* A lookup that this many later ones overtake is not timed. */
#define TIMED_LOOKUPS 4096

struct lookup_service {
    struct event_base *loop;
    struct dns_supervisor *supervisor;
    struct dns_resolv_conf host;
    struct lookups *sandboxes;
    uint64_t last_id;
    struct admission {
        uint64_t lookup, time_ns;
    } admissions[TIMED_LOOKUPS];
    struct histogram latency;
};

struct lookups {
    UT_hash_handle hh;
    uint64_t id; /* never used again, so a late question cannot reach another sandbox */
    struct lookup_service *service;
    struct lookups_owner owner;
    lookups_directory *directory;
    struct dns_listeners listeners;
    struct destination upstream;
    struct dns_resolv_conf workload;
    struct lookup_judge judge;
};

static struct dns_servers current_servers(const struct lookups *lookups)
{
    /* Also with an upstream of its own, for the search domains. */
    dns_resolv_conf_follow(_PATH_RESCONF, &lookups->service->host);
    if (!lookups->upstream.port)
        return lookups->service->host.servers;
    return (struct dns_servers){.count = 1, .list = {lookups->upstream}};
}

static void time_lookup(struct lookup_service *service, const struct dns_question *question)
{
    struct admission *admission = &service->admissions[question->lookup % TIMED_LOOKUPS];
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (question->kind == DNS_QUESTION_ADMIT)
        *admission = (struct admission){question->lookup, now};
    else if (question->kind == DNS_QUESTION_ANSWER && admission->lookup == question->lookup)
        histogram_add(&service->latency, now - admission->time_ns);
}

const struct histogram *lookup_service_latency(const struct lookup_service *service)
{
    return &service->latency;
}

static void rule(void *context, const struct dns_question *question, struct dns_ruling *ruling)
{
    struct lookup_service *service = context;
    struct lookups *lookups;

    HASH_FIND(hh, service->sandboxes, &question->sandbox, sizeof(question->sandbox), lookups);
    if (!lookups)
        return;

    const enum neighbourhood neighbourhood =
        lookups->directory
            ? lookups->directory(lookups->owner.context, question->name, &ruling->neighbours)
            : NEIGHBOURHOOD_NONE;

    if (neighbourhood == NEIGHBOURHOOD_PENDING && question->kind == DNS_QUESTION_ADMIT) {
        ruling->outcome = DNS_OUTCOME_LATER;
        return;
    }
    if (question->kind != DNS_QUESTION_ANSWER)
        ruling->servers = current_servers(lookups);
    lookup_judge_rule(&lookups->judge, question, ruling);
    time_lookup(service, question);

    /* A neighbour may take a missing name at any moment. */
    if (neighbourhood != NEIGHBOURHOOD_NONE && !question->address_count)
        ruling->cacheable = false;
}

/* A dead worker has no cache and no listener, and its successor is told of every open sandbox. */
static int give_order(const struct lookups *lookups, enum dns_order_kind kind)
{
    const struct dns_order order = {
        .kind = kind, .follows_host = !lookups->upstream.port, .sandbox = lookups->id};
    const int result = dns_supervisor_order(lookups->service->supervisor, &order,
                                            kind == DNS_ORDER_OPEN ? &lookups->listeners : NULL);

    return result == -ESRCH ? 0 : result;
}

static void reopen_all(void *context)
{
    const struct lookup_service *service = context;

    for (const struct lookups *lookups = service->sandboxes; lookups; lookups = lookups->hh.next) {
        const int result = give_order(lookups, DNS_ORDER_OPEN);

        if (result < 0)
            log_message("the DNS worker cannot serve port %u: %s", lookups->listeners.port,
                        strerror(-result));
    }
}

int lookup_service_open(struct event_base *loop, struct lookup_service **service,
                        struct error *error)
{
    AUTO_FREE struct lookup_service *made = xcalloc(1, sizeof(*made));
    const struct dns_supervisor_owner owner = {
        .context = made, .rule = rule, .restarted = reopen_all};
    const int result = dns_supervisor_open(loop, &owner, &made->supervisor, error);

    if (result < 0)
        return result;
    made->loop = loop;
    *service = TAKE_PTR(made);
    return 0;
}

void lookup_service_close(struct lookup_service *service)
{
    if (!service)
        return;
    dns_supervisor_close(service->supervisor);
    dns_resolv_conf_clear(&service->host);
    free(service);
}

int lookups_open(struct lookup_service *service, const struct lookups_owner *owner,
                 const struct dns_listeners *listeners, const struct destination *upstream,
                 struct lookups **lookups, struct error *error)
{
    AUTO_FREE struct lookups *made = xcalloc(1, sizeof(*made));

    made->id = ++service->last_id;
    made->service = service;
    made->owner = *owner;
    made->listeners = *listeners;
    made->upstream = *upstream;
    made->judge.owner = &made->owner;
    made->judge.reports = (struct lookup_reports){
        .owner = &made->owner, .loop = service->loop, .search = {&service->host, &made->workload}};

    const int result = give_order(made, DNS_ORDER_OPEN);

    if (result < 0)
        return error_errno(error, result, "the DNS worker cannot serve another sandbox");
    HASH_ADD(hh, service->sandboxes, id, sizeof(made->id), made);
    *lookups = TAKE_PTR(made);
    return 0;
}

void lookups_close(struct lookups *lookups)
{
    if (!lookups)
        return;
    give_order(lookups, DNS_ORDER_CLOSE);
    HASH_DEL(lookups->service->sandboxes, lookups);
    lookup_judge_clear(&lookups->judge);
    dns_resolv_conf_clear(&lookups->workload);
    free(lookups);
}

void lookups_set_policy(struct lookups *lookups, const struct policy *policy, bool audit)
{
    const bool may_have_answers = lookups->judge.policy;

    lookup_reports_reset(&lookups->judge.reports);
    lookups->judge.policy = policy;
    lookups->judge.audit = audit;
    if (may_have_answers)
        lookups_forget(lookups);
}

void lookups_set_directory(struct lookups *lookups, lookups_directory *directory)
{
    lookups->directory = directory;
}

void lookups_forget(struct lookups *lookups)
{
    give_order(lookups, DNS_ORDER_FLUSH);
}

void lookups_set_search(struct lookups *lookups, const char *resolv_conf)
{
    dns_resolv_conf_parse(resolv_conf, &lookups->workload);
}

json_t *lookups_upstreams(const struct lookups *lookups)
{
    const struct dns_servers servers = current_servers(lookups);
    json_t *list = json_array();

    for (size_t i = 0; i < servers.count; i++) {
        const struct destination *server = &servers.list[i];

        json_array_append_new(
            list, json_string(inet_format_endpoint(&server->address, server->port).text));
    }
    return list;
}
