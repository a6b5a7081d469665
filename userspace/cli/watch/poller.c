#include "cli/watch/poller.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/strings.h"
#include "cli/watch/inbox.h"

#define RETRY_NS (250 * NS_PER_MS)
/* Totals that have stood still for this long are idle. */
#define ACTIVE_NS (5 * NS_PER_SECOND)
#define LONGEST_REST_NS (30 * NS_PER_SECOND)

enum list {
    LIST_SANDBOXES,
    LIST_REQUESTS,
    LIST_TRAFFIC,
    LIST_COUNT
};
enum pace {
    PACE_NEWS,
    PACE_ACTIVE,
    PACE_IDLE
};

/* A list rests for some multiple of the CPU time that it took, so a long one is asked for less. */
static const struct {
    uint64_t least_ms, times_cost;
} rests[] = {[PACE_NEWS] = {50, 20}, [PACE_ACTIVE] = {1000, 50}, [PACE_IDLE] = {2000, 1500}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct {
    struct {
        uint64_t asked_ns, cost_ns, sum;
        bool has_news;
    } lists[LIST_COUNT];
    char *chosen;
    uint64_t active_ns, retry_ns;
    bool has_contact;
} poller;

static uint64_t due_ns(enum list list, uint64_t now)
{
    const enum pace pace = poller.lists[list].has_news          ? PACE_NEWS
                           : now < poller.active_ns + ACTIVE_NS ? PACE_ACTIVE
                                                                : PACE_IDLE;
    const uint64_t rest =
        MAX(rests[pace].least_ms * NS_PER_MS, rests[pace].times_cost * poller.lists[list].cost_ns);

    if (!poller.has_contact)
        return list == LIST_SANDBOXES ? poller.retry_ns : UINT64_MAX;
    if (list == LIST_TRAFFIC && !poller.chosen)
        return UINT64_MAX;
    return poller.lists[list].asked_ns + MIN(rest, LONGEST_REST_NS);
}

static enum list await_turn(void)
{
    for (;;) {
        const uint64_t now = clock_ns(CLOCK_BOOTTIME);
        enum list first = 0;

        for (enum list list = 1; list < LIST_COUNT; list++)
            if (due_ns(list, now) < due_ns(first, now))
                first = list;
        if (due_ns(first, now) <= now)
            return first;

        const uint64_t end = clock_ns(CLOCK_MONOTONIC) + due_ns(first, now) - now;

        pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC,
                               &(struct timespec){end / NS_PER_SECOND, end % NS_PER_SECOND});
    }
}

/* An open connection moves bytes with no event to tell of it. */
static uint64_t sum_bytes(const json_t *list)
{
    const json_t *item;
    uint64_t sum = 0;
    size_t index;

    json_array_foreach(list, index, item) {
        const json_t *totals = json_object_get(item, "totals") ?: item;

        sum += json_number_at(totals, "sent_bytes") + json_number_at(totals, "received_bytes");
    }
    return sum;
}

static struct update fetch(struct source *source, enum list list, const char *chosen)
{
    struct update update = {.asked_ns = clock_ns(CLOCK_BOOTTIME)};
    struct error error;

    if (list == LIST_SANDBOXES) {
        update.kind = UPDATE_SANDBOXES;
        update.code = source->sandboxes(source, &update.json, &error);
        update.message = update.code == 0 && source->missing ? source->missing(source) : NULL;
    } else if (list == LIST_REQUESTS) {
        update.kind = UPDATE_REQUESTS;
        update.code = source->requests(source, &update.json, &error);
    } else {
        update.kind = UPDATE_TRAFFIC;
        update.sandbox_id = xstrdup(chosen);
        update.code = source->traffic(source, chosen, &update.json, &error);
    }
    if (update.code < 0) {
        update.kind = UPDATE_OUTAGE;
        update.message = xstrdup(error.text);
    }
    return update;
}

static void take_turn(struct source *source, enum list list)
{
    AUTO_FREE char *chosen = xstrdup(poller.chosen ?: "");
    const uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    poller.lists[list].has_news = false;
    pthread_mutex_unlock(&lock);

    const struct update update = fetch(source, list, chosen);
    const uint64_t sum = sum_bytes(update.json);

    inbox_put(update);
    pthread_mutex_lock(&lock);
    poller.lists[list].asked_ns = update.asked_ns;
    poller.lists[list].cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    if (TAKE(poller.lists[list].sum, sum) != sum)
        poller.active_ns = update.asked_ns;
    poller.retry_ns = clock_ns(CLOCK_BOOTTIME) + RETRY_NS;
    if (!TAKE(poller.has_contact, update.code == 0))
        poller.lists[LIST_REQUESTS].has_news = true;
    pthread_cond_broadcast(&changed);
}

static void *run(void *source)
{
    pthread_mutex_lock(&lock);
    for (;;)
        take_turn(source, await_turn());
    return NULL;
}

int poller_start(struct source *source)
{
    return inbox_start_sender(run, source);
}

void poller_choose(const char *sandbox_id)
{
    pthread_mutex_lock(&lock);
    if (!string_equal(poller.chosen, sandbox_id)) {
        string_set(&poller.chosen, sandbox_id);
        poller.lists[LIST_TRAFFIC].has_news = true;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
}

void poller_tell(unsigned news)
{
    pthread_mutex_lock(&lock);
    if (news & NEWS_ACTIVITY)
        poller.active_ns = clock_ns(CLOCK_BOOTTIME);
    poller.lists[LIST_SANDBOXES].has_news |= news & NEWS_SANDBOXES;
    poller.lists[LIST_REQUESTS].has_news |= news & NEWS_REQUESTS;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void poller_await_contact(void)
{
    pthread_mutex_lock(&lock);
    while (!poller.has_contact)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}
