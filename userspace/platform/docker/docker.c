#include "platform/docker/docker.h"

#include "base/alloc.h"
#include "platform/docker/api.h"
#include "platform/docker/engine.h"
#include "platform/docker/names.h"
#include "platform/docker/restarts.h"
#include "platform/oci/oci.h"

struct docker_service {
    struct sandboxes *all;
    struct sandbox_observer observer;
    struct http_client *client;
    struct docker_engine **engines;
    size_t engine_count;
    json_t *kept; /* see targets/docker_restarts.h */
};

static bool names_engine(const json_t *spec, const struct docker_engine *engine)
{
    return json_has_text(spec, "docker_socket", docker_engine_socket(engine)) &&
           docker_is_id(json_text(spec, "container"));
}

static struct docker_engine *find_engine(const struct docker_service *service, const json_t *spec)
{
    for (size_t i = 0; i < service->engine_count; i++)
        if (names_engine(spec, service->engines[i]))
            return service->engines[i];
    return NULL;
}

static bool has_address(const struct dns_neighbours *neighbours, const struct address *address)
{
    for (size_t i = 0; i < neighbours->count; i++)
        if (memcmp(&neighbours->list[i], address, sizeof(*address)) == 0)
            return true;
    return false;
}

/* Docker hands a stopped container's address to the next one, which the old name must not open. */
static void close_reused_addresses(struct sandbox *sandbox, json_t *containers, const char *holder)
{
    struct dns_neighbours held = {0};

    docker_names_addresses(containers, sandbox->spec.container, holder, &held);
    for (size_t i = 0; i < held.count; i++) {
        struct learned_address *entry = learned_find(&sandbox->learned, &held.list[i]);

        /* Backwards: a removal moves the last pair, and frees the entry with its only one. */
        for (size_t pair = entry ? entry->pair_count : 0; pair-- > 0;) {
            struct dns_neighbours named = {0};

            docker_names_find(containers, sandbox->spec.container, entry->pairs[pair].name->text,
                              &named);
            if (has_address(&named, &held.list[i]))
                continue;
            learned_remove(&sandbox->learned, entry, &entry->pairs[pair]);
            if (sandbox->network.lookups)
                lookups_forget(sandbox->network.lookups);
        }
    }
}

static void on_container(void *context, struct docker_engine *engine, const char *id,
                         const json_t *details)
{
    const struct docker_service *service = context;
    const json_t *kept_spec = json_object_get(json_object_get(service->kept, id), "spec");
    json_t *containers = docker_engine_containers(engine), *each;
    const char *other;

    if (!details)
        oci_note_lockdown(id, false);
    if (names_engine(kept_spec, engine) &&
        docker_restarts_check(service->kept, service->all, id, details) < 0)
        docker_engine_refresh_later(engine, id);
    for (struct sandbox *sandbox = service->all->list; sandbox; sandbox = sandbox->next) {
        if (!sandbox->learned.addresses || !names_engine(sandbox->spec.json, engine))
            continue;
        if (strcmp(sandbox->spec.container, id) != 0)
            close_reused_addresses(sandbox, containers, id);
        else
            json_object_foreach(containers, other, each)
                close_reused_addresses(sandbox, containers, other);
    }
}

static bool is_needed(const struct docker_service *service, const struct docker_engine *engine)
{
    const char *id;
    json_t *entry;

    json_object_foreach(service->kept, id, entry)
        if (names_engine(json_object_get(entry, "spec"), engine))
            return true;
    for (const struct sandbox *sandbox = service->all->list; sandbox; sandbox = sandbox->next)
        if (names_engine(sandbox->spec.json, engine))
            return true;
    return false;
}

static void on_lost(void *context, struct docker_engine *engine)
{
    struct docker_service *service = context;

    if (is_needed(service, engine))
        return;
    for (size_t i = 0; i < service->engine_count; i++)
        if (service->engines[i] == engine)
            service->engines[i] = service->engines[--service->engine_count];
    docker_engine_close(engine);
}

static bool is_docker_spec(const json_t *spec)
{
    return json_text(spec, "docker_socket") && docker_is_id(json_text(spec, "container"));
}

static void follow(struct docker_service *service, const json_t *spec)
{
    const struct docker_engine_owner owner = {service, on_container, on_lost};
    struct docker_engine *engine = find_engine(service, spec);
    struct error error;

    if (!service->client && http_client_open(service->all->loop, &service->client, &error) < 0) {
        log_message("%s: no service names or restarts: %s", json_text(spec, "name"), error.text);
        return;
    }
    if (!engine) {
        engine = docker_engine_open(service->all->loop, service->client,
                                    json_text(spec, "docker_socket"), &owner);
        service->engines = xreallocarray(service->engines, service->engine_count + 1,
                                         sizeof(struct docker_engine *));
        service->engines[service->engine_count++] = engine;
    }
    docker_engine_refresh(engine, json_text(spec, "container"));
}

static void on_sandbox(void *context, const struct sandbox *sandbox, enum record_type type,
                       const json_t *by)
{
    struct docker_service *service = context;

    if (sandbox->spec.container && strcmp(sandbox->spec.kind, "container") == 0 &&
        (type == RECORD_LOCKDOWN || type == RECORD_UNLOCK || (type == RECORD_DETACH && by)))
        oci_note_lockdown(sandbox->spec.container, type == RECORD_LOCKDOWN);
    if (!is_docker_spec(sandbox->spec.json))
        return;
    if (type == RECORD_DETACH && by)
        docker_restarts_forget(service->kept, sandbox->spec.container);
    if (type != RECORD_DETACH && strcmp(sandbox->spec.kind, "docker") == 0)
        docker_restarts_keep(service->kept, sandbox);
    if (type == RECORD_ATTACH)
        follow(service, sandbox->spec.json);
}

static enum neighbourhood find_neighbours(void *context, const struct sandbox *sandbox,
                                          const char *name, struct dns_neighbours *found)
{
    const struct docker_engine *engine = find_engine(context, sandbox->spec.json);

    if (!engine)
        return NEIGHBOURHOOD_NONE;
    if (docker_engine_is_catching_up(engine, sandbox->spec.container))
        return NEIGHBOURHOOD_PENDING;
    if (!docker_names_apply(docker_engine_containers(engine), sandbox->spec.container))
        return NEIGHBOURHOOD_NONE;
    docker_names_find(docker_engine_containers(engine), sandbox->spec.container, name, found);
    return NEIGHBOURHOOD_KNOWN;
}

struct docker_service *docker_service_open(struct sandboxes *all)
{
    struct docker_service *service = xcalloc(1, sizeof(*service));
    const char *id;
    json_t *entry;

    service->all = all;
    service->kept = docker_restarts_load();
    service->observer = (struct sandbox_observer){service, on_sandbox, find_neighbours};
    all->observer = &service->observer;
    json_object_foreach(service->kept, id, entry)
        follow(service, json_object_get(entry, "spec"));
    for (const struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        on_sandbox(service, sandbox, RECORD_ATTACH, NULL);
    return service;
}

void docker_service_close(struct docker_service *service)
{
    if (!service)
        return;
    service->all->observer = NULL;
    for (size_t i = 0; i < service->engine_count; i++)
        docker_engine_close(service->engines[i]);
    http_client_close(service->client);
    json_decref(service->kept);
    free(service->engines);
    free(service);
}

void docker_service_detach(struct docker_service *service, const char *name, json_t *detached)
{
    if (!service)
        return;

    AUTO_JSON json_t *kept = json_copy(service->kept);
    const char *id;
    json_t *entry;

    json_object_foreach(kept, id, entry) {
        const json_t *spec = json_object_get(entry, "spec");

        if (name && !json_has_text(spec, "name", name))
            continue;
        json_array_append_new(detached, json_pack("{s:s}", "name", json_text(spec, "name")));
        docker_restarts_forget(service->kept, id);
    }
}
