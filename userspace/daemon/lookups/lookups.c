#include "daemon/lookups/lookups.h"

#include <resolv.h>
#include <sys/eventfd.h>
#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/task.h"
#include "daemon/lookups/judge.h"
#include "daemon/worker.h"

/* A lookup that this many later ones overtake is not timed. */
#define TIMED_LOOKUPS 4096

#define TURN_NS NS_PER_MS
#define START_TIMEOUT_S 10
#define ORDER_TIMEOUT_S 2

/* For a worker that is slow to start, and so has nothing cached, or that is slow to die. */
#define SYNC_TIMEOUT_NS ((ORDER_TIMEOUT_S + 1) * NS_PER_SECOND)

struct lookup_service {
    struct event_base *loop;
    struct worker *worker;
    bool has_worker;
    uint64_t orders_given, orders_done;
    struct event *order_timeout;
    struct task_queue syncing;

    struct dns_resolv_conf host;
    struct lookups *sandboxes;
    struct lookups *ready; /* those with a question to judge, in turn */
    struct event *judging;
    uint64_t last_id;
    struct admission {
        uint64_t lookup, time_ns;
    } admissions[TIMED_LOOKUPS];
    struct histogram latency;
};

struct queued_question {
    struct queued_question *prev, *next;
    const void *payload;
    struct dns_question question; /* points into the payload */
    struct dns_ruling ruling;
    size_t step;
};

struct lookups {
    UT_hash_handle hh;
    uint64_t id; /* never used again, so a late question cannot reach another sandbox */
    struct lookup_service *service;
    struct lookups_owner owner;
    lookups_directory *directory;
    struct dns_listeners listeners;
    struct name_server upstream;
    struct dns_resolv_conf workload;
    struct lookup_judge judge;

    struct queued_question *questions;
    size_t question_count;
    bool is_paused;
    struct lookups *prev, *next; /* among the ready */
};

struct dns_servers lookups_upstreams(const struct lookups *lookups)
{
    /* Also with an upstream of its own, for the search domains. */
    dns_resolv_conf_follow(_PATH_RESCONF, &lookups->service->host);

    struct dns_servers servers = lookups->service->host.servers;

    if (lookups->upstream.port)
        servers = (struct dns_servers){.count = 1, .list = {lookups->upstream}};
    for (size_t i = 0; i < servers.count; i++)
        name_server_find_link(&servers.list[i]);
    return servers;
}

/* When the lookup first asked to be admitted. It is 0 for other questions, and once overtaken. */
static uint64_t note_admission(struct lookup_service *service, const struct dns_question *question)
{
    struct admission *admission = &service->admissions[question->lookup % TIMED_LOOKUPS];

    if (question->kind != DNS_QUESTION_ADMIT || admission->lookup > question->lookup)
        return 0;
    if (admission->lookup < question->lookup)
        *admission = (struct admission){question->lookup, clock_ns(CLOCK_MONOTONIC)};
    return admission->time_ns;
}

static void time_lookup(struct lookup_service *service, const struct dns_question *question)
{
    const struct admission *admission = &service->admissions[question->lookup % TIMED_LOOKUPS];

    if (dns_question_has_answer(question) && admission->lookup == question->lookup)
        histogram_add(&service->latency, clock_ns(CLOCK_MONOTONIC) - admission->time_ns);
}

const struct histogram *lookup_service_latency(const struct lookup_service *service)
{
    return &service->latency;
}

/* Returns whether the ruling is finished. */
static bool rule(struct lookups *lookups, struct queued_question *queued, uint64_t deadline)
{
    const struct dns_question *question = &queued->question;
    struct dns_ruling *ruling = &queued->ruling;

    ruling->neighbours.count = 0;

    const uint64_t asked_ns = note_admission(lookups->service, question);
    const enum neighbourhood neighbourhood =
        lookups->directory ? lookups->directory(lookups->owner.context, question->name, asked_ns,
                                                &ruling->neighbours)
                           : NEIGHBOURHOOD_NONE;

    if (neighbourhood == NEIGHBOURHOOD_PENDING && question->kind == DNS_QUESTION_ADMIT) {
        ruling->outcome = DNS_OUTCOME_LATER;
        return true;
    }
    if (!dns_question_has_answer(question))
        ruling->servers = lookups_upstreams(lookups);
    if (!lookup_judge_rule(&lookups->judge, question, ruling, &queued->step, deadline))
        return false;
    if (ruling->outcome != DNS_OUTCOME_LATER)
        time_lookup(lookups->service, question);

    /* A neighbour may take a missing name at any moment. */
    if (neighbourhood != NEIGHBOURHOOD_NONE && !question->address_count)
        ruling->cacheable = false;
    return true;
}

/* Puts the sandbox last among the ready, if it is ready. */
static void requeue(struct lookups *lookups)
{
    if (lookups->prev)
        DL_DELETE(lookups->service->ready, lookups);
    lookups->prev = NULL;
    if (lookups->questions && !lookups->is_paused)
        DL_APPEND(lookups->service->ready, lookups);
}

static void drop_question(struct lookups *lookups)
{
    struct queued_question *first = lookups->questions;

    DL_DELETE(lookups->questions, first);
    lookups->question_count--;
    free((void *)first->payload);
    free(first);
}

static void drop_questions(struct lookups *lookups)
{
    while (lookups->questions)
        drop_question(lookups);
    requeue(lookups);
}

/* One question from each sandbox in turn, for a millisecond. */
static void judge_questions(evutil_socket_t fd, short what, void *context)
{
    struct lookup_service *service = context;
    struct message_channel *channel = worker_channel(service->worker);
    const uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + TURN_NS;

    (void)fd, (void)what;
    if (!channel)
        return;
    while (service->ready && clock_ns(CLOCK_MONOTONIC) < deadline) {
        struct lookups *lookups = service->ready;
        struct queued_question *first = lookups->questions;

        if (rule(lookups, first, deadline)) {
            message_channel_queue(channel, MESSAGE_OF(DNS_MESSAGE_RULING, first->ruling));
            drop_question(lookups);
        }
        requeue(lookups);
    }
    message_channel_flush(channel);
    if (service->ready)
        evtimer_add(service->judging, &(struct timeval){0});
}

static void schedule(struct lookups *lookups)
{
    struct event *judging = lookups->service->judging;

    if (!lookups->prev)
        requeue(lookups);

    /* A timer that is set runs after the loop has looked at its descriptors. This runs before. */
    if (lookups->prev && !evtimer_pending(judging, NULL))
        event_active(judging, EV_TIMEOUT, 0);
}

static int queue_question(struct lookup_service *service, struct message *message)
{
    AUTO_FREE struct queued_question *queued = xcalloc(1, sizeof(*queued));
    const struct dns_question *question = &queued->question;
    struct lookups *lookups;

    if (dns_question_decode(message->data, message->size, &queued->question) < 0)
        return -EBADMSG;
    HASH_FIND(hh, service->sandboxes, &question->sandbox, sizeof(question->sandbox), lookups);
    if (!lookups)
        return 0; /* the order to close it is on its way */
    if (lookups->question_count == DNS_QUESTIONS_MAX)
        return -EBADMSG;
    queued->payload = TAKE_PTR(message->data);
    queued->ruling.lookup = question->lookup;
    DL_APPEND(lookups->questions, queued);
    TAKE_PTR(queued);
    lookups->question_count++;
    schedule(lookups);
    return 0;
}

static void expect_progress(struct lookup_service *service, time_t seconds)
{
    event_base_update_cache_time(service->loop);
    evtimer_add(service->order_timeout, &(struct timeval){.tv_sec = seconds});
}

static void on_order_timeout(evutil_socket_t fd, short what, void *context)
{
    const struct lookup_service *service = context;

    (void)fd, (void)what;
    worker_replace(service->worker, "it does not respond");
}

static void note_done(struct lookup_service *service, uint64_t orders_done)
{
    service->orders_done = orders_done;
    if (orders_done < service->orders_given)
        expect_progress(service, ORDER_TIMEOUT_S);
    else
        evtimer_del(service->order_timeout);
    task_wake_all(&service->syncing);
}

static int on_message(void *context, struct message *message)
{
    struct lookup_service *service = context;

    if (message->type == DNS_MESSAGE_QUESTION)
        return queue_question(service, message);
    if (message->type != DNS_MESSAGE_DONE || service->orders_done == service->orders_given)
        return -EBADMSG;
    note_done(service, service->orders_done + 1);
    return 0;
}

/* A dead worker has no cache and no listener, and its successor is told of every open sandbox. */
static void give_order(const struct lookups *lookups, enum dns_message_type type)
{
    struct lookup_service *service = lookups->service;
    const struct dns_order order = {lookups->id, .follows_host = !lookups->upstream.port};
    int fds[DNS_LISTENERS_MAX];
    struct message message = {.type = type, .size = sizeof(order), .data = &order, .fds = fds};

    if (!service->has_worker)
        return;
    for (size_t i = 0; type == DNS_MESSAGE_OPEN && i < DNS_LISTENER_COUNT; i++)
        if (lookups->listeners.fds[i] >= 0)
            fds[message.fd_count++] = lookups->listeners.fds[i];
    if (service->orders_given++ == service->orders_done)
        expect_progress(service, ORDER_TIMEOUT_S);
    worker_send(service->worker, &message);
}

static void on_worker_started(void *context)
{
    struct lookup_service *service = context;

    service->has_worker = true;
    memset(service->admissions, 0, sizeof(service->admissions)); /* it counts from the start */
    service->orders_given++;                                     /* to be ready */
    expect_progress(service, START_TIMEOUT_S);
    for (const struct lookups *lookups = service->sandboxes; lookups; lookups = lookups->hh.next)
        give_order(lookups, DNS_MESSAGE_OPEN);
}

static void on_worker_ended(void *context)
{
    struct lookup_service *service = context;

    service->has_worker = false;
    for (struct lookups *lookups = service->sandboxes; lookups; lookups = lookups->hh.next)
        drop_questions(lookups);
    note_done(service, service->orders_given);
}

void lookup_service_sync(struct lookup_service *service)
{
    const uint64_t wanted = service->orders_given;
    const uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + SYNC_TIMEOUT_NS;

    while (task_is_current() && service->orders_done < wanted) {
        const uint64_t now = clock_ns(CLOCK_MONOTONIC);

        if (now >= deadline)
            return;
        task_wait(&service->syncing, deadline - now);
    }
}

int lookup_service_open(struct event_base *loop, struct lookup_service **service,
                        struct error *error)
{
    struct lookup_service *made = xcalloc(1, sizeof(*made));
    const struct worker_owner owner = {
        .context = made,
        .program = "egressctl-dns",
        .title = "the DNS worker",
        .limits = {.size = DNS_QUESTION_SIZE_MAX},
        .started = on_worker_started,
        .receive = on_message,
        .ended = on_worker_ended,
    };

    made->loop = loop;
    made->judging = evtimer_new(loop, judge_questions, made);
    made->order_timeout = evtimer_new(loop, on_order_timeout, made);

    const int result = made->judging && made->order_timeout
                           ? worker_open(loop, &owner, &made->worker, error)
                           : error_errno(error, -ENOMEM, "cannot start the DNS worker");

    if (result < 0)
        lookup_service_close(made);
    else
        *service = made;
    return result;
}

void lookup_service_close(struct lookup_service *service)
{
    if (!service)
        return;
    if (service->worker)
        worker_close(service->worker);
    if (service->judging)
        event_free(service->judging);
    if (service->order_timeout)
        event_free(service->order_timeout);
    dns_resolv_conf_clear(&service->host);
    free(service);
}

int lookups_open(struct lookup_service *service, const struct lookups_owner *owner,
                 const struct dns_listeners *listeners, const struct name_server *upstream,
                 struct lookups **lookups, struct error *error)
{
    /* The channel may need copies. To fail here is better than to have the worker replaced. */
    int spare[DNS_LISTENER_COUNT];

    for (size_t i = 0; i < ARRAY_SIZE(spare); i++)
        spare[i] = eventfd(0, EFD_CLOEXEC);
    for (size_t i = 0; i < ARRAY_SIZE(spare); i++)
        closep(&spare[i]);
    if (spare[ARRAY_SIZE(spare) - 1] < 0)
        return error_errno(error, -errno, "the DNS worker cannot serve another sandbox");

    struct lookups *made = xcalloc(1, sizeof(*made));

    made->id = ++service->last_id;
    made->service = service;
    made->owner = *owner;
    made->listeners = *listeners;
    made->upstream = *upstream;
    made->judge.owner = &made->owner;
    made->judge.reports = (struct lookup_reports){
        .owner = &made->owner, .loop = service->loop, .search = {&service->host, &made->workload}};
    HASH_ADD(hh, service->sandboxes, id, sizeof(made->id), made);
    give_order(made, DNS_MESSAGE_OPEN);
    *lookups = made;
    return 0;
}

void lookups_close(struct lookups *lookups)
{
    if (!lookups)
        return;
    give_order(lookups, DNS_MESSAGE_CLOSE);
    drop_questions(lookups);
    HASH_DEL(lookups->service->sandboxes, lookups);
    lookup_judge_clear(&lookups->judge);
    dns_resolv_conf_clear(&lookups->workload);
    free(lookups);
}

void lookups_pause(struct lookups *lookups)
{
    lookups->is_paused = true;
    requeue(lookups);
}

void lookups_resume(struct lookups *lookups)
{
    lookups->is_paused = false;
    schedule(lookups);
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
    give_order(lookups, DNS_MESSAGE_FLUSH);
}

void lookups_set_search(struct lookups *lookups, const char *resolv_conf)
{
    dns_resolv_conf_parse(resolv_conf, &lookups->workload);
}
