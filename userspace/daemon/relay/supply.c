#include "daemon/relay/supply.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "base/alloc.h"
#include "base/process.h"
#include "base/secret_source.h"
#include "daemon/relay/authority.h"

#define REMINDER_NS (2 * NS_PER_SECOND)

/* One secret. While a task updates its source off the loop, the loop has `reading` alone. */
struct feed {
    struct supply *supply; /* NULL once the task is to free it */
    struct secret_reading reading;
    uint64_t asked;

    struct secret_source *source; /* NULL if the owner or the node's agent reads it */
    struct event *ready;
    bool is_updating;
};

struct supply {
    struct sandbox *sandbox;
    void (*changed)(const struct sandbox *sandbox);
    struct feed **feeds;
    size_t count;
    uint64_t opened_ns;
    struct timer reminder;
};

static void feed_free(struct feed *feed)
{
    if (feed->ready)
        event_free(feed->ready);
    OFF_LOOP(secret_source_closep(&feed->source));
    secret_free(feed->reading.value);
    free(feed->reading.fault);
    free(feed);
}

struct supply *supply_new(void)
{
    return xcalloc(1, sizeof(struct supply));
}

void supply_free(struct supply *supply)
{
    if (!supply)
        return;
    timer_stop(&supply->reminder);
    /* All of them first, since freeing one gives the loop back. */
    for (size_t i = 0; i < supply->count; i++) {
        struct feed *feed = supply->feeds[i];

        feed->supply = NULL;
        if (feed->ready)
            event_del(feed->ready);
        if (feed->is_updating)
            supply->feeds[i] = NULL;
    }
    for (size_t i = 0; i < supply->count; i++)
        if (supply->feeds[i])
            feed_free(supply->feeds[i]);
    free((void *)supply->feeds);
    free(supply);
}

static bool is_pending(const struct feed *feed)
{
    return !feed->reading.value && !feed->reading.fault;
}

static void note_reading(struct feed *feed, const struct secret_reading *reading)
{
    const struct sandbox *sandbox = feed->supply->sandbox;

    if (sandbox && reading->fault && !string_equal(reading->fault, feed->reading.fault))
        log_message("%s: %s", sandbox->config.name, reading->fault);
    secret_free(TAKE(feed->reading.value, reading->value ? xstrdup(reading->value) : NULL));
    string_set(&feed->reading.fault, reading->fault);
    feed->reading.answered = reading->answered;
}

static struct feed *add_feed(struct supply *supply, struct secret_source *source)
{
    struct feed *feed = xcalloc(1, sizeof(*feed));

    *feed = (struct feed){.supply = supply, .source = source};
    APPEND(supply->feeds, supply->count, feed);
    return feed;
}

static int take_given(const struct secret_binding *binding, const char *given, char **value,
                      struct error *error)
{
    const int result =
        secret_take(binding->name, binding->source, given, strlen(given ?: ""), value, error);

    return result < 0 ? -EINVAL : 0;
}

static const char *find_given(const struct api_secrets *given, const char *name)
{
    for (size_t i = 0; i < given->count; i++)
        if (strcmp(given->items[i].name, name) == 0)
            return given->items[i].value;
    return NULL;
}

int supply_add(struct supply *supply, const struct secret_binding *binding,
               const struct api_secrets *from_owner, const char **value, struct error *error)
{
    struct secret_source *source = NULL;
    CLEANUP(secret_freep) char *given = NULL;
    const int result =
        from_owner ? take_given(binding, find_given(from_owner, binding->name), &given, error)
                   : OFF_LOOP(secret_source_open(binding->name, binding->source, NULL, -1, &source,
                                                 error));

    if (result < 0)
        return result;

    struct feed *feed = add_feed(supply, source);

    note_reading(feed,
                 source ? secret_source_reading(source) : &(struct secret_reading){.value = given});
    *value = feed->reading.value;
    return 0;
}

static void update(void *context)
{
    struct feed *feed = context;
    const bool is_new = OFF_LOOP(secret_source_update(feed->source));

    feed->is_updating = false;
    if (!feed->supply) {
        feed_free(feed);
        return;
    }
    secret_source_refresh(feed->source, feed->asked);
    event_add(feed->ready, NULL);
    if (!is_new)
        return;
    note_reading(feed, secret_source_reading(feed->source));
    feed->supply->changed(feed->supply->sandbox);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct feed *feed = context;

    (void)fd, (void)what;
    feed->is_updating = task_start(update, feed) == 0;
    if (!feed->is_updating)
        event_add(feed->ready, NULL);
}

/* The number may have passed to another process while no daemon ran. */
static void signal_owner(const struct sandbox *sandbox)
{
    const pid_t pid = (pid_t)sandbox->config.owner;
    AUTO_CLOSE const int owner = pidfd_open(pid, 0);
    siginfo_t info = {.si_signo = API_SECRETS_SIGNAL, .si_code = SI_QUEUE};

    if (owner >= 0 && process_start_time(pid) == sandbox->placement.owner_started)
        pidfd_send_signal(owner, API_SECRETS_SIGNAL, &info, 0);
}

static void remind_owner(void *context)
{
    struct supply *supply = context;
    bool is_owed = false;

    for (size_t i = 0; i < supply->count; i++)
        is_owed |= is_pending(supply->feeds[i]) ||
                   supply->feeds[i]->reading.answered < supply->feeds[i]->asked;
    if (!is_owed || !supply->sandbox->config.owner)
        return;
    signal_owner(supply->sandbox);
    timer_start(&supply->reminder, REMINDER_NS);
}

static bool is_given_values(const struct sandbox *sandbox)
{
    return sandbox->config.owner || authority_is_agents(&sandbox->config);
}

static void add_pending(struct supply *supply, const struct secret_binding *binding)
{
    struct feed *feed = add_feed(supply, NULL);
    struct error error;

    if (!is_given_values(supply->sandbox) &&
        secret_source_start(binding->name, binding->source, NULL, &feed->source, &error) < 0)
        note_reading(feed, &(struct secret_reading){.fault = error.text});
}

void supply_open(struct sandbox *sandbox, struct supply *supply,
                 void (*changed)(const struct sandbox *sandbox))
{
    const struct secret_bindings *bindings = &sandbox->config.secrets;

    supply = sandbox->supply = supply ?: supply_new();
    supply->sandbox = sandbox;
    supply->changed = changed;
    supply->opened_ns = clock_ns(CLOCK_MONOTONIC);
    supply->reminder = (struct timer){.run = remind_owner, .context = supply};
    while (supply->count < bindings->count)
        add_pending(supply, &bindings->items[supply->count]);
    for (size_t i = 0; i < supply->count; i++) {
        struct feed *feed = supply->feeds[i];

        if (!feed->source)
            continue;
        feed->ready =
            event_new(tasks_loop(), secret_source_fd(feed->source), EV_READ, on_ready, feed);
        event_add(feed->ready, NULL);
    }
    remind_owner(supply);
    /* A relay that outlived the last daemon may have been taken over already. */
    changed(sandbox);
}

void supply_close(struct sandbox *sandbox)
{
    supply_free(TAKE_PTR(sandbox->supply));
}

bool supply_is_worth_waiting(const struct sandbox *sandbox)
{
    const struct supply *supply = sandbox->supply;

    for (size_t i = 0; supply && i < supply->count; i++)
        if (is_pending(supply->feeds[i]))
            return clock_ns(CLOCK_MONOTONIC) - supply->opened_ns < SECRET_COMMAND_LIMIT_NS;
    return false;
}

static int take_one(struct sandbox *sandbox, const struct api_secret *given, struct error *error)
{
    const struct secret_bindings *bindings = &sandbox->config.secrets;
    const struct secret_binding *binding = secret_bindings_find(bindings, given->name);
    CLEANUP(secret_freep) char *value = NULL;

    if (!binding)
        return error_set(error, -EINVAL, "%s has no secret %.80s", sandbox->config.name,
                         given->name);
    if (!given->value == !(given->fault && *given->fault))
        return error_set(error, -EINVAL, "the secret %s needs either a value or a fault",
                         given->name);
    if (given->value && take_given(binding, given->value, &value, error) < 0)
        return -EINVAL;
    note_reading(sandbox->supply->feeds[binding - bindings->items],
                 &(struct secret_reading){value, value ? NULL : given->fault, given->answered});
    return 0;
}

int supply_take(struct sandbox *sandbox, const struct api_secrets *readings, struct error *error)
{
    int result = 0;

    if (!is_given_values(sandbox) || !sandbox->supply)
        return error_set(error, -EINVAL, "only a running sandbox with an owner is given values");
    for (size_t i = 0; i < readings->count && result == 0; i++)
        result = take_one(sandbox, &readings->items[i], error);
    sandbox->supply->changed(sandbox);
    return result;
}

int supply_refresh(struct sandbox *sandbox, const struct message *message)
{
    const struct relay_refresh *refresh = MESSAGE_AS(message, struct relay_refresh);
    struct supply *supply = sandbox->supply;

    if (!refresh || refresh->index >= sandbox->config.secrets.count ||
        refresh->ticket > clock_ns(CLOCK_BOOTTIME))
        return -EBADMSG;

    struct feed *feed = supply ? supply->feeds[refresh->index] : NULL;

    if (!feed || refresh->ticket <= feed->asked)
        return 0;
    feed->asked = refresh->ticket;
    if (feed->source && !feed->is_updating)
        secret_source_refresh(feed->source, feed->asked);
    timer_start(&supply->reminder, 0);
    return 0;
}

struct relay_secret supply_secret(const struct sandbox *sandbox, size_t index)
{
    const struct secret_binding *binding = &sandbox->config.secrets.items[index];
    const struct feed *feed = sandbox->supply ? sandbox->supply->feeds[index] : &(struct feed){0};
    /* The agent follows a Secret's changes, so there is nothing to ask it for. */
    const bool can_rotate = !string_equal(binding->source, SECRET_FROM_VARIABLE) &&
                            !authority_is_agents(&sandbox->config);

    return (struct relay_secret){binding->name,
                                 binding->placeholder,
                                 feed->reading.value,
                                 feed->reading.fault,
                                 {feed->asked, feed->reading.answered, can_rotate}};
}
