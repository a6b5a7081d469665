#include "daemon/directory.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dns_name.h"
#include "base/inet.h"
#include "base/paths.h"
#include "daemon/addresses.h"
#include "daemon/sandbox.h"
#include "daemon/worker.h"

/* Lookups wait this long for the engine, which is less than their clients wait. */
#define PATIENCE_NS (2 * NS_PER_SECOND)
/* A workload can ask for missing names without end, and each catching up is work for the engine. */
#define CATCH_UP_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_SHARING_DEPTH 8

struct entry {
    UT_hash_handle hh;
    char *id;
    struct api_container container;
    bool is_listed;
};

/* Addresses that sandboxes have learned, each with the container that holds it now. */
struct holdings {
    struct holding {
        struct sandbox *sandbox;
        struct address address;
        char *holder;
    } * items;
    size_t count;
};

static struct {
    struct event_base *loop;
    struct worker *follower;
    uint64_t changes;
    uint64_t catch_up_ns,
        caught_up_ns; /* the follower's last order, and the last that it has done */
    struct entry *entries;
    struct strings complete; /* the engines whose containers are all here */
} directory;

static const char *engine_of(const struct sandbox_config *config)
{
    return config->podman_network ? AARDVARK_DIRECTORY : config->docker_socket;
}

static struct entry *find_entry(const char *id)
{
    struct entry *entry = NULL;

    if (id)
        HASH_FIND_STR(directory.entries, id, entry);
    return entry;
}

/* With --network container:OTHER, a container sees what that one sees. */
static const struct entry *find_own(const struct sandbox_config *config)
{
    const struct entry *entry = find_entry(config->podman_network ?: config->container);

    for (int depth = 0; entry && entry->container.network_of && depth < MAX_SHARING_DEPTH; depth++)
        entry = find_entry(entry->container.network_of);
    return entry;
}

static const struct api_endpoint *endpoint_beside(const struct entry *other,
                                                  const struct api_endpoint *own)
{
    for (size_t i = 0; i < other->container.endpoints.count; i++)
        if (strcmp(other->container.endpoints.items[i].network_id, own->network_id) == 0)
            return &other->container.endpoints.items[i];
    return NULL;
}

/* As NAME or as NAME.NETWORK. */
static bool answers_to(const struct api_endpoint *endpoint, const char *name)
{
    for (size_t i = 0; i < endpoint->names.count; i++) {
        const size_t length = strlen(endpoint->names.items[i]);

        if (strncasecmp(name, endpoint->names.items[i], length) == 0 &&
            (!name[length] ||
             (name[length] == '.' && strcasecmp(name + length + 1, endpoint->network) == 0)))
            return true;
    }
    return false;
}

/* The name that a link makes of `name`, or else a copy. The caller frees it. */
static char *follow_link(const struct api_endpoint *own, const char *name)
{
    for (size_t i = 0; i < own->links.count; i++) {
        const char *link = own->links.items[i], *colon = strchr(link, ':');

        if (colon && strcasecmp(colon + 1, name) == 0)
            return xasprintf("%.*s", (int)(colon - link), link);
    }
    return xstrdup(name);
}

static void add_addresses(const struct api_endpoint *endpoint, struct dns_neighbours *found)
{
    for (size_t i = 0; i < endpoint->addresses.count && found->count < DNS_NEIGHBOURS_MAX; i++)
        if (inet_parse(endpoint->addresses.items[i], &found->list[found->count]) == 0)
            found->count++;
}

static void find_on_network(const struct api_endpoint *own, const char *name,
                            struct dns_neighbours *found)
{
    AUTO_FREE char *wanted = follow_link(own, name);

    for (const struct entry *other = directory.entries; other; other = other->hh.next) {
        const struct api_endpoint *endpoint = endpoint_beside(other, own);

        if (endpoint && answers_to(endpoint, wanted))
            add_addresses(endpoint, found);
    }
}

static bool is_complete(const char *socket)
{
    for (size_t i = 0; i < directory.complete.count; i++)
        if (strcmp(directory.complete.items[i], socket) == 0)
            return true;
    return false;
}

/* A single label, or NAME.NETWORK. An alias may have any form, but other names must not wait. */
static bool could_be_neighbours(const struct entry *own, const char *name)
{
    const char *dot = strchr(name, '.');

    for (size_t i = 0; dot && i < own->container.endpoints.count; i++)
        if (strcasecmp(dot + 1, own->container.endpoints.items[i].network) == 0)
            return true;
    return !dot && !dns_name_is_localhost(name);
}

/* The engine tells of a start some time after it. Has the follower ask, unless it is doing so. */
static bool is_behind(uint64_t asked_ns)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (!directory.follower || directory.caught_up_ns >= asked_ns || now - asked_ns >= PATIENCE_NS)
        return false;
    if (directory.caught_up_ns == directory.catch_up_ns &&
        now - directory.catch_up_ns >= CATCH_UP_INTERVAL_NS) {
        directory.catch_up_ns = now;
        worker_send(directory.follower, MESSAGE_OF(FOLLOWER_CATCH_UP, directory.catch_up_ns));
    }
    return true;
}

enum neighbourhood directory_find(const struct sandbox_config *config, uint64_t since_ns,
                                  const char *name, uint64_t asked_ns, struct dns_neighbours *found)
{
    if (!engine_of(config))
        return NEIGHBOURHOOD_NONE;

    const struct entry *own = find_own(config);

    if ((!own || !is_complete(engine_of(config))) &&
        clock_ns(CLOCK_MONOTONIC) - since_ns < PATIENCE_NS)
        return NEIGHBOURHOOD_PENDING;
    if (!own || !own->container.endpoints.count)
        return NEIGHBOURHOOD_NONE;

    /* As in Docker, the first network that has the name decides. */
    for (size_t i = 0; i < own->container.endpoints.count && !found->count; i++)
        find_on_network(&own->container.endpoints.items[i], name, found);
    if (!found->count && could_be_neighbours(own, name) && is_behind(asked_ns))
        return NEIGHBOURHOOD_PENDING;
    return NEIGHBOURHOOD_KNOWN;
}

bool directory_is_internal(const struct sandbox_config *config)
{
    const struct entry *own = find_own(config);

    return own && own->container.is_internal;
}

/* Whether `name` is one of the holder's for the sandbox, as things stand by now. */
static bool names_holder(const char *name, void *context)
{
    const struct holding *holding = context;
    const struct entry *own = find_own(&holding->sandbox->config);
    const struct entry *holder = find_entry(holding->holder);

    for (size_t i = 0; own && holder && i < own->container.endpoints.count; i++) {
        const struct api_endpoint *ours = &own->container.endpoints.items[i];
        const struct api_endpoint *theirs = endpoint_beside(holder, ours);
        AUTO_FREE char *wanted = follow_link(ours, name);

        if (theirs && answers_to(theirs, wanted))
            return true;
    }
    return false;
}

static void add_holdings(struct holdings *holdings, struct sandbox *sandbox,
                         const struct entry *own, const struct entry *holder)
{
    struct dns_neighbours held = {0};

    for (size_t i = 0; i < own->container.endpoints.count; i++) {
        const struct api_endpoint *theirs =
            endpoint_beside(holder, &own->container.endpoints.items[i]);

        if (theirs)
            add_addresses(theirs, &held);
    }
    for (size_t i = 0; i < held.count; i++)
        if (learned_find(&sandbox->generation.learned, &held.list[i]))
            APPEND(holdings->items, holdings->count,
                   (struct holding){sandbox_hold(sandbox), held.list[i], xstrdup(holder->id)});
}

/* Only in a task. It may wait for each sandbox, while the entries change. */
static void close_reused(void *context)
{
    AUTO_FREE struct holdings *holdings = context;

    for (size_t i = 0; i < holdings->count; i++) {
        struct holding *holding = &holdings->items[i];

        addresses_close(holding->sandbox, &holding->address, names_holder, holding);
        sandbox_release(holding->sandbox);
        free(holding->holder);
    }
    free(holdings->items);
}

/* Docker hands a stopped container's address to the next one, which the old name must not open. */
static void check_addresses(const struct entry *changed)
{
    struct holdings *holdings = xcalloc(1, sizeof(*holdings));

    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next) {
        const struct entry *own = find_own(&sandbox->config);

        if (!own)
            continue;
        if (own != changed && !string_equal(sandbox->config.container, changed->id))
            add_holdings(holdings, sandbox, own, changed);
        else
            for (const struct entry *other = directory.entries; other; other = other->hh.next)
                add_holdings(holdings, sandbox, own, other);
    }
    /* In a task of its own, so that the follower need not wait for a busy sandbox. */
    if (!holdings->count || task_start(close_reused, holdings) < 0)
        close_reused(holdings);
}

static void remove_entry(struct entry *entry)
{
    HASH_DEL(directory.entries, entry);
    fields_clear(api_container_fields, &entry->container);
    free(entry->id);
    free(entry);
}

void directory_remove(const char *id)
{
    struct entry *entry = find_entry(id);

    if (entry)
        remove_entry(entry);
}

void directory_put(const char *id, const struct api_container *container)
{
    struct entry *entry = xcalloc(1, sizeof(*entry));

    directory_remove(id);
    entry->id = xstrdup(id);
    entry->container = *container;
    fields_own(api_container_fields, &entry->container);
    HASH_ADD_KEYPTR(hh, directory.entries, entry->id, strlen(entry->id), entry);
    check_addresses(entry);
}

void directory_complete(const struct api_listing *listing)
{
    struct entry *entry, *next;

    for (size_t i = 0; i < listing->containers.count; i++)
        if ((entry = find_entry(listing->containers.items[i])))
            entry->is_listed = true;
    HASH_ITER(hh, directory.entries, entry, next)
        if (!TAKE(entry->is_listed, false) && strcmp(entry->container.engine, listing->engine) == 0)
            remove_entry(entry);
    if (!is_complete(listing->engine))
        strings_add(&directory.complete, listing->engine);
}

static void send_changes(void)
{
    worker_send(directory.follower, MESSAGE_OF(FOLLOWER_CHANGED, directory.changes));
}

static void on_started(void *context)
{
    const char *instance = paths_get()->is_private ? paths_get()->runtime : "";

    (void)context;
    directory.catch_up_ns = directory.caught_up_ns;
    worker_send(
        directory.follower,
        &(struct message){.type = FOLLOWER_START, .size = strlen(instance), .data = instance});
    send_changes();
}

static int on_message(void *context, struct message *message)
{
    const uint64_t *number = MESSAGE_AS(message, uint64_t);

    (void)context;
    if (!number || (message->type != FOLLOWER_IDLE && message->type != FOLLOWER_CAUGHT_UP))
        return -EBADMSG;
    if (message->type == FOLLOWER_CAUGHT_UP)
        directory.caught_up_ns = *number;
    else if (*number == directory.changes)
        directory_close();
    return 0;
}

void directory_note_sandbox(const struct sandbox_config *config)
{
    static const struct worker_owner owner = {
        .program = "egressctl-docker",
        .title = "the Docker follower",
        .limits = {.size = sizeof(uint64_t)},
        .started = on_started,
        .receive = on_message,
    };
    struct error error;

    if (!engine_of(config))
        return;
    directory.changes++;
    if (directory.follower)
        send_changes();
    else if (worker_open(directory.loop, &owner, &directory.follower, &error) < 0)
        log_message("%s: no service names or restarts: %s", config->name, error.text);
}

void directory_open(struct event_base *loop)
{
    directory.loop = loop;
}

void directory_close(void)
{
    struct entry *entry, *next;

    if (directory.follower)
        worker_close(TAKE_PTR(directory.follower));
    HASH_ITER(hh, directory.entries, entry, next)
        remove_entry(entry);
    strings_clear(&directory.complete);
}
