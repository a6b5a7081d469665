#include "daemon/sandbox.h"

#include <assert.h>
#include <sys/random.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "model/name_search.h"
#include "model/workload.h"

/* Enough that a few slow chores hold up no other, and few enough that a thousand cost little. */
#define MAX_RUNNERS 8
/* The answer to a lockdown of many sandboxes goes out first. */
#define CONTROLS_DELAY_NS (10 * NS_PER_MS)

static struct {
    struct sandbox *list;
    struct sandbox *by_slot[MAX_SANDBOXES];
    struct sandbox *first_queued, *last_queued;
    size_t runners;
} all;

struct sandbox *sandbox_new(struct tables *tables, struct sandbox_config config,
                            struct sandbox_state state)
{
    struct sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
    unsigned long long random = clock_ns(CLOCK_REALTIME);

    if (getrandom(&random, sizeof(random), GRND_INSECURE) < 0)
        log_message("no random numbers: the sandbox's id comes from the clock");
    snprintf(sandbox->id, sizeof(sandbox->id), "%016llx", random);
    sandbox->created = (uint64_t)time(NULL);
    sandbox->config = config;
    sandbox->state = state;
    sandbox->slot.tables = tables;
    sandbox->references = 1; /* the list's */
    DL_APPEND(all.list, sandbox);
    return sandbox_lock(sandbox);
}

void sandbox_note_slot(struct sandbox *sandbox)
{
    all.by_slot[sandbox->slot.ref.slot] = sandbox;
}

void sandbox_delist(struct sandbox *sandbox)
{
    if (all.by_slot[sandbox->slot.ref.slot] == sandbox)
        all.by_slot[sandbox->slot.ref.slot] = NULL;
    sandbox->phase = SANDBOX_ENDED;
    DL_DELETE(all.list, sandbox);
    sandbox->references--;
}

struct sandbox *sandbox_hold(struct sandbox *sandbox)
{
    sandbox->references++;
    return sandbox;
}

void sandbox_release(struct sandbox *sandbox)
{
    if (--sandbox->references > 0)
        return;
    timer_stop(&sandbox->controls);
    policies_release(sandbox->policy);
    sandbox_config_clear(&sandbox->config);
    sandbox_state_clear(&sandbox->state);
    strings_clear(&sandbox->revoked);
    grants_clear(&sandbox->ended_grants);
    free(sandbox->damage);
    free(sandbox->damaged_policy_key);
    free(sandbox);
}

struct sandbox *sandbox_lock(struct sandbox *sandbox)
{
    task_lock(&sandbox_hold(sandbox)->lock);
    if (sandbox->phase != SANDBOX_ENDED)
        return sandbox;
    task_unlock(&sandbox->lock);
    sandbox_release(sandbox);
    return NULL;
}

/* A sandbox that is locked waits outside the queue, so that it ties up no runner. */
static void enqueue(struct sandbox *sandbox)
{
    if (!sandbox->chores[0] || sandbox->is_queued || sandbox->lock.is_held)
        return;
    sandbox->is_queued = true;
    sandbox->next_queued = NULL;
    *(all.first_queued ? &all.last_queued->next_queued : &all.first_queued) = sandbox_hold(sandbox);
    all.last_queued = sandbox;
}

static void run_next_chore(struct sandbox *sandbox)
{
    sandbox_chore *chore = sandbox->chores[0];

    memmove(sandbox->chores, sandbox->chores + 1, (MAX_CHORES - 1) * sizeof(chore));
    sandbox->chores[MAX_CHORES - 1] = NULL;
    task_lock(&sandbox->lock);
    if (sandbox->phase == SANDBOX_RUNNING)
        chore(sandbox);
    task_unlock(&sandbox->lock);
    enqueue(sandbox);
}

static void run_chores(void *context)
{
    (void)context;
    while (all.first_queued) {
        struct sandbox *sandbox = TAKE(all.first_queued, all.first_queued->next_queued);

        sandbox->is_queued = false;
        if (!sandbox->lock.is_held)
            run_next_chore(sandbox);
        sandbox_release(sandbox);
        task_yield();
    }
    all.runners--;
}

static void start_runner(void *context)
{
    static struct timer retry = {.run = start_runner};

    if (!all.first_queued || all.runners == MAX_RUNNERS)
        return;
    if (task_start(run_chores, context) == 0)
        all.runners++;
    else
        timer_start(&retry, NS_PER_SECOND);
}

void sandbox_unlock(struct sandbox *sandbox)
{
    task_unlock(&sandbox->lock);
    enqueue(sandbox);
    if (sandbox->is_queued)
        start_runner(NULL);
    sandbox_release(sandbox);
}

void sandbox_defer(struct sandbox *sandbox, sandbox_chore *chore)
{
    const bool was_queued = sandbox->is_queued;
    size_t i = 0;

    while (sandbox->chores[i] && sandbox->chores[i] != chore)
        i++;
    assert(i < MAX_CHORES - 1); /* there are fewer kinds */
    sandbox->chores[i] = chore;
    enqueue(sandbox);
    if (sandbox->is_queued && !was_queued)
        start_runner(NULL);
}

void sandbox_wake_controls(struct sandbox *sandbox)
{
    timer_start(&sandbox->controls, CONTROLS_DELAY_NS);
}

struct sandbox *sandboxes_first(void)
{
    return all.list;
}

struct sandbox *sandboxes_find(const char *name, uint32_t uid)
{
    struct sandbox *stopped = NULL;

    for (struct sandbox *sandbox = all.list; sandbox; sandbox = sandbox->next) {
        if (name_rank_of(&sandbox->config, sandbox->id, name, uid) != NAME_RANK_OWN)
            continue;
        if (sandbox->phase != SANDBOX_STOPPED)
            return sandbox;
        stopped = sandbox;
    }
    return stopped;
}

int sandboxes_resolve(const char *word, uint32_t uid, struct sandbox **found, struct error *error)
{
    struct name_search search = {.word = word, .uid = uid};
    void *chosen;

    for (struct sandbox *sandbox = all.list; sandbox; sandbox = sandbox->next)
        name_search_offer(&search, (struct name_candidate){sandbox, sandbox->id, &sandbox->config,
                                                           sandbox->phase == SANDBOX_STOPPED});

    const int result = name_search_end(&search, &chosen, error);
    *found = chosen;
    return result;
}

struct sandbox *sandboxes_find_workload(const char *workload)
{
    AUTO_FREE char *lost = workload_lost_identity(workload_hash(workload));

    for (struct sandbox *sandbox = all.list; sandbox && workload; sandbox = sandbox->next)
        if (string_equal(sandbox->config.workload, workload) ||
            string_equal(sandbox->config.workload, lost))
            return sandbox;
    return NULL;
}

struct sandbox *sandboxes_find_ref(struct sandbox_ref ref)
{
    struct sandbox *sandbox = all.by_slot[ref.slot % MAX_SANDBOXES];

    return sandbox && sandbox->backend && sandbox->slot.ref.id == ref.id ? sandbox : NULL;
}

void selection_add(struct selection *selection, struct sandbox *sandbox)
{
    APPEND(selection->items, selection->count, sandbox_hold(sandbox));
}

struct selection selection_of_all(void)
{
    struct selection selection = {0};

    for (struct sandbox *sandbox = all.list; sandbox; sandbox = sandbox->next)
        selection_add(&selection, sandbox);
    return selection;
}

void selection_clear(struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        sandbox_release(selection->items[i]);
    free((void *)selection->items);
    *selection = (struct selection){0};
}
