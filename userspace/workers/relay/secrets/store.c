#include "workers/relay/secrets/store.h"

#include <string.h>
#include <utlist.h>

#include "api/secret_messages.h"
#include "base/alloc.h"
#include "base/secret_source.h"
#include "base/strings.h"
#include "policy/secrets.h"

#define REFRESH_LIMIT_NS (SECRET_REFRESH_MAX_NS + 2 * NS_PER_SECOND)

struct secrets_refresh {
    uint64_t ticket;
    uint64_t awaited; /* a bit for each secret */
    struct event *end;
    void (*done)(void *context);
    void *context;
    struct secrets_refresh *prev, *next;
};

/* A sandbox keeps its secrets for life, so each keeps its index. */
static struct {
    struct event_base *loop;
    struct message_channel *(*daemon)(void);
    struct secret all[POLICY_MAX_SECRETS];
    struct relay_secret_state states[POLICY_MAX_SECRETS];
    size_t count;
    uint32_t version;
    struct secrets_refresh *refreshes;
} store;

_Static_assert(POLICY_MAX_SECRETS <= 64, "`awaited` has a bit for each");

void secrets_open(struct event_base *loop, struct message_channel *(*daemon)(void))
{
    store.loop = loop;
    store.daemon = daemon;
}

size_t secrets_list(const struct secret **all)
{
    *all = store.all;
    return store.count;
}

const struct secret *secrets_find(const char *name)
{
    for (size_t i = 0; i < store.count; i++)
        if (strcmp(store.all[i].name, name) == 0)
            return &store.all[i];
    return NULL;
}

uint32_t secrets_version(void)
{
    return store.version;
}

/* Takes over `value`. The newest comes first, and none is there twice. */
static void retire(struct secret *secret, char *value)
{
    size_t last = 0;

    while (last < SECRET_MAX_RETIRED - 1 && !string_equal(secret->retired[last], value))
        last++;
    secret_free(secret->retired[last]);
    memmove((void *)(secret->retired + 1), (void *)secret->retired, last * sizeof(char *));
    secret->retired[0] = value;
}

static void secret_clear(struct secret *secret)
{
    free(secret->name);
    free(secret->placeholder);
    free(secret->fault);
    secret_free(secret->value);
    for (size_t i = 0; i < SECRET_MAX_RETIRED; i++)
        secret_free(secret->retired[i]);
    *secret = (struct secret){0};
}

/* Returns whether anything has changed. */
static bool take(struct secret *secret, const struct relay_secret *sent)
{
    const bool is_same = string_equal(secret->name, sent->name) &&
                         string_equal(secret->placeholder, sent->placeholder);

    if (!is_same) {
        secret_clear(secret);
        secret->name = xstrdup(sent->name);
        secret->placeholder = xstrdup(sent->placeholder);
        secret->fault = xasprintf("the secret %s has yet to be read from its source", sent->name);
    }
    secret->can_rotate = sent->state.can_rotate;
    if ((!sent->value && !sent->fault) ||
        (string_equal(secret->value, sent->value) && string_equal(secret->fault, sent->fault)))
        return !is_same;
    if (secret->value)
        retire(secret, TAKE_PTR(secret->value));
    string_set(&secret->value, sent->value);
    string_set(&secret->fault, sent->value ? NULL : sent->fault);
    return true;
}

/* Asks for what this daemon has not heard of, as a new one has not. */
static void review(struct secrets_refresh *refresh)
{
    for (size_t i = 0; i < store.count; i++) {
        const struct relay_refresh question = {i, refresh->ticket};

        if (store.states[i].answered >= refresh->ticket)
            refresh->awaited &= ~(UINT64_C(1) << i);
        if (refresh->awaited >> i & 1 && store.states[i].asked < refresh->ticket && store.daemon())
            relay_send(store.daemon(), *MESSAGE_OF(RELAY_MESSAGE_REFRESH, question), NULL, 0, -1);
    }
    if (!refresh->awaited)
        event_active(refresh->end, EV_TIMEOUT, 0);
}

int secrets_receive(const struct message *message)
{
    struct relay_reader reader = relay_reader_of(message);
    struct relay_secret sent[POLICY_MAX_SECRETS];
    size_t count = 0;

    while (reader.next < reader.end)
        if (count == POLICY_MAX_SECRETS || !relay_secrets_read(&reader, &sent[count++]))
            return -EBADMSG;

    bool has_changed = count != store.count;

    while (store.count > count)
        secret_clear(&store.all[--store.count]);
    store.count = count;
    for (size_t i = 0; i < count; i++) {
        has_changed |= take(&store.all[i], &sent[i]);
        store.states[i] = sent[i].state;
    }
    store.version += has_changed;
    for (struct secrets_refresh *refresh = store.refreshes; refresh; refresh = refresh->next)
        review(refresh);
    return 0;
}

void secrets_refresh_cancel(struct secrets_refresh *refresh)
{
    if (!refresh)
        return;
    DL_DELETE(store.refreshes, refresh);
    event_free(refresh->end);
    free(refresh);
}

static void on_end(evutil_socket_t fd, short what, void *context)
{
    const struct secrets_refresh ended = *(struct secrets_refresh *)context;

    (void)fd, (void)what;
    secrets_refresh_cancel(context);
    ended.done(ended.context);
}

static uint64_t find_rotating(const char *names)
{
    AUTO_FREE char *copy = xstrdup(names);
    uint64_t found = 0;

    for (char *rest = copy; rest;) {
        const struct secret *secret = secrets_find(strsep(&rest, " "));

        if (secret && secret->can_rotate)
            found |= UINT64_C(1) << (secret - store.all);
    }
    return found;
}

struct secrets_refresh *secrets_refresh(const char *names, void (*done)(void *context),
                                        void *context)
{
    const uint64_t awaited = store.daemon && store.daemon() ? find_rotating(names) : 0;
    const struct timeval limit = clock_timeval(REFRESH_LIMIT_NS);

    if (!awaited)
        return NULL;

    struct secrets_refresh *refresh = xcalloc(1, sizeof(*refresh));

    *refresh = (struct secrets_refresh){.ticket = clock_ns(CLOCK_BOOTTIME),
                                        .awaited = awaited,
                                        .end = evtimer_new(store.loop, on_end, refresh),
                                        .done = done,
                                        .context = context};
    evtimer_add(refresh->end, &limit);
    DL_APPEND(store.refreshes, refresh);
    review(refresh);
    return refresh;
}
