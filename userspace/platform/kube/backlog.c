#include "platform/kube/backlog.h"

#include <limits.h>
#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "platform/kube/api.h"
#include "platform/kube/bucket.h"

#define MAX_PER_LANE 1024
#define SURPLUS_KEY ""

/* An entry is forgotten this long after it last happened, and the next is then a new Event. */
#define MEMORY_NS (1800 * NS_PER_SECOND)

/* The count of one Event is raised no more often. */
#define UPDATE_NS (10 * NS_PER_SECOND)

/* docs/kubernetes.md has these, and the load that follows from them. */
static const struct {
    struct kube_rate node, pod;
    size_t per_pod;
    bool is_counted; /* else an entry goes once it is written */
} lanes[KUBE_LANES] = {
    [KUBE_LANE_REQUESTS] = {{30, 5}, {10, 20}, 10, false},
    [KUBE_LANE_STATES] = {{60, 5}, {10, 20}, 10, false},
    [KUBE_LANE_RELOADS] = {{30, 10}, {10, 20}, 10, false},
    [KUBE_LANE_DENIALS] = {{100, 10}, {6, 60}, 5, true},
};

/* One pod's share. */
struct kube_account {
    char *uid;
    json_t *object;
    struct share {
        struct kube_entry *entries;
        uint64_t bucket, served_ns;
    } shares[KUBE_LANES];
    UT_hash_handle hh;
};

static struct kube_account *find_account(const struct kube_backlog *backlog, const json_t *pod)
{
    struct kube_account *account;

    HASH_FIND_STR(backlog->accounts, kube_meta(pod, "uid") ?: "", account);
    return account;
}

static struct kube_account *open_account(struct kube_backlog *backlog, const json_t *pod)
{
    struct kube_account *account = xcalloc(1, sizeof(*account));

    account->uid = xstrdup(kube_meta(pod, "uid") ?: "");
    account->object =
        json_pack("{s:s, s:s, s:s*, s:s*, s:s}", "apiVersion", "v1", "kind", "Pod", "namespace",
                  kube_meta(pod, "namespace"), "name", kube_meta(pod, "name"), "uid", account->uid);
    HASH_ADD_KEYPTR(hh, backlog->accounts, account->uid, strlen(account->uid), account);
    return account;
}

json_t *kube_entry_object(const struct kube_entry *entry)
{
    return entry->account->object;
}

static struct kube_entry *find_entry(const struct share *share, const char *key)
{
    struct kube_entry *entry = share->entries;

    while (entry && strcmp(entry->key, key) != 0)
        entry = entry->next;
    return entry;
}

static void forget(struct kube_backlog *backlog, struct kube_entry *entry)
{
    DL_DELETE(entry->account->shares[entry->lane].entries, entry);
    backlog->size[entry->lane]--;
    free(entry->key);
    free(entry->message);
    free(entry->name);
    free(entry);
}

static bool is_spent(const struct kube_entry *entry, uint64_t now)
{
    return !entry->is_in_flight &&
           (now >= entry->last_ns + MEMORY_NS ||
            (entry->written == entry->count && !lanes[entry->lane].is_counted));
}

/* Returns how many are left. */
static size_t tidy(struct kube_backlog *backlog, struct share *share, uint64_t now)
{
    size_t left = 0;

    for (struct kube_entry *entry = share->entries, *next; entry; entry = next) {
        next = entry->next;
        if (is_spent(entry, now))
            forget(backlog, entry);
        else
            left++;
    }
    return left;
}

/* A destination that the pod has left alone for a while gives its place to a new one. */
static bool evict(struct kube_backlog *backlog, struct share *share, uint64_t now)
{
    for (struct kube_entry *entry = share->entries; entry; entry = entry->next) {
        if (*entry->key && !entry->is_in_flight && entry->written == entry->count &&
            now >= entry->last_ns + UPDATE_NS) {
            forget(backlog, entry);
            return true;
        }
    }
    return false;
}

bool kube_backlog_add(struct kube_backlog *backlog, const struct kube_report *report, uint64_t now)
{
    const enum kube_lane lane = report->lane;
    struct kube_account *account =
        find_account(backlog, report->pod) ?: open_account(backlog, report->pod);
    struct share *share = &account->shares[lane];
    const size_t size = tidy(backlog, share, now) - (find_entry(share, SURPLUS_KEY) != NULL);
    struct kube_entry *entry = find_entry(share, report->key);
    const bool is_surplus = !entry && size >= lanes[lane].per_pod && !evict(backlog, share, now);

    if (is_surplus && !report->surplus)
        return false;
    entry = is_surplus ? find_entry(share, SURPLUS_KEY) : entry;
    /* A pod that has none yet always finds room. */
    if (!entry && share->entries && backlog->size[lane] >= MAX_PER_LANE)
        return false;
    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        *entry = (struct kube_entry){.lane = lane,
                                     .account = account,
                                     .type = report->type,
                                     .reason = report->reason,
                                     .key = xstrdup(is_surplus ? SURPLUS_KEY : report->key),
                                     .first_ns = now};
        DL_APPEND(share->entries, entry);
        backlog->size[lane]++;
    }
    string_set(&entry->message, is_surplus ? report->surplus : report->message);
    entry->count += MIN(report->count, (unsigned)INT32_MAX - entry->count);
    entry->last_ns = now;
    return true;
}

void kube_backlog_withdraw(struct kube_backlog *backlog, const json_t *pod, enum kube_lane lane,
                           const char *key)
{
    const struct kube_account *account = find_account(backlog, pod);
    struct kube_entry *entry = account ? find_entry(&account->shares[lane], key) : NULL;

    if (entry && !entry->is_in_flight)
        forget(backlog, entry);
}

static void close_account(struct kube_backlog *backlog, struct kube_account *account)
{
    HASH_DEL(backlog->accounts, account); /* NOLINT(clang-analyzer-unix.Malloc) */
    json_decref(account->object);
    free(account->uid);
    free(account);
}

static void tidy_all(struct kube_backlog *backlog, uint64_t now)
{
    for (struct kube_account *account = backlog->accounts, *next; account; account = next) {
        bool is_needed = false;

        next = account->hh.next;
        for (enum kube_lane lane = 0; lane < KUBE_LANES; lane++)
            is_needed |= tidy(backlog, &account->shares[lane], now) > 0 ||
                         account->shares[lane].bucket > now;
        if (!is_needed)
            close_account(backlog, account);
    }
}

/* The pods take turns, and within a pod what has waited longest since it was written goes first. */
static bool goes_before(const struct kube_entry *entry, const struct kube_entry *other)
{
    if (!other || entry->account == other->account)
        return !other || entry->written_ns < other->written_ns;
    return entry->account->shares[entry->lane].served_ns <
           other->account->shares[other->lane].served_ns;
}

static struct kube_entry *choose(const struct kube_backlog *backlog, enum kube_lane lane,
                                 uint64_t now, uint64_t *due_ns)
{
    const uint64_t node_ns = kube_bucket_due(backlog->buckets[lane], lanes[lane].node);
    struct kube_entry *best = NULL;

    for (struct kube_account *account = backlog->accounts; account; account = account->hh.next) {
        const struct share *share = &account->shares[lane];
        const uint64_t pod_ns = MAX(node_ns, kube_bucket_due(share->bucket, lanes[lane].pod));

        for (struct kube_entry *entry = share->entries; entry; entry = entry->next) {
            const uint64_t due = MAX(pod_ns, entry->written ? entry->written_ns + UPDATE_NS : 0);

            if (entry->is_in_flight || entry->written == entry->count)
                continue;
            if (due > now)
                *due_ns = clock_earlier(*due_ns, due);
            else if (goes_before(entry, best))
                best = entry;
        }
    }
    return best;
}

struct kube_entry *kube_backlog_take(struct kube_backlog *backlog, uint64_t now, uint64_t *due_ns)
{
    *due_ns = 0;
    tidy_all(backlog, now);
    for (enum kube_lane lane = 0; lane < KUBE_LANES; lane++) {
        struct kube_entry *entry = choose(backlog, lane, now, due_ns);

        if (!entry)
            continue;

        struct share *share = &entry->account->shares[lane];

        kube_bucket_take(&backlog->buckets[lane], lanes[lane].node, now);
        kube_bucket_take(&share->bucket, lanes[lane].pod, now);
        entry->written_ns = share->served_ns = now;
        entry->is_in_flight = true;
        return entry;
    }
    return NULL;
}

void kube_backlog_clear(struct kube_backlog *backlog)
{
    for (struct kube_account *account = backlog->accounts; account; account = account->hh.next)
        for (enum kube_lane lane = 0; lane < KUBE_LANES; lane++)
            for (struct kube_entry *entry = account->shares[lane].entries; entry;
                 entry = entry->next)
                entry->is_in_flight = false;
    tidy_all(backlog, UINT64_MAX);
}
