#include "platform/docker/sandboxes.h"

#include "api/client.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/process.h"
#include "platform/oci/oci.h"

static const struct field summary_fields[] = {
    FIELD("id", field_text, struct docker_sandbox, id, .is_required = true),
    FIELD("name", field_text, struct docker_sandbox, name, .is_required = true),
    FIELD("kind", field_text, struct docker_sandbox, kind),
    FIELD("container", field_text, struct docker_sandbox, container),
    FIELD("container_name", field_text, struct docker_sandbox, container_name),
    FIELD("workload_path", field_text, struct docker_sandbox, workload_path),
    FIELD("docker_socket", field_text, struct docker_sandbox, socket),
    FIELD("docker_name", field_text, struct docker_sandbox, docker_name),
    FIELD("docker_started", field_text, struct docker_sandbox, started),
    FIELD("stopped", field_flag, struct docker_sandbox, is_stopped),
    {0},
};

static void sandboxes_clear(struct docker_sandboxes *sandboxes)
{
    for (size_t i = 0; i < sandboxes->count; i++) {
        fields_clear(summary_fields, &sandboxes->items[i]);
        free(sandboxes->items[i].reported);
    }
    free(sandboxes->items);
    strings_clear(&sandboxes->podman_networks);
}

/* Both lists are in the daemon's order, so the search starts where the last one ended. */
static void carry_over(struct docker_sandbox *sandbox, struct docker_sandboxes *earlier,
                       size_t *next)
{
    sandbox->is_new = true;
    for (size_t i = 0; i < earlier->count; i++) {
        struct docker_sandbox *old = &earlier->items[(*next)++ % earlier->count];

        if (strcmp(old->id, sandbox->id) != 0)
            continue;
        sandbox->is_new = old->is_stopped != sandbox->is_stopped;
        sandbox->reported = TAKE_PTR(old->reported);
        if (!sandbox->docker_name)
            sandbox->docker_name = TAKE_PTR(old->docker_name);
        return;
    }
}

int docker_sandboxes_fetch(struct docker_sandboxes *sandboxes, struct error *error)
{
    CLEANUP(sandboxes_clear) struct docker_sandboxes list = {0};
    AUTO_JSON json_t *summaries = NULL;
    const json_t *summary;
    size_t index, next = 0;
    const int result = DAEMON_CALL(&summaries, error, "GET", "sandboxes?stopped=true");

    if (result < 0)
        return result;
    json_array_foreach(summaries, index, summary) {
        if (docker_is_id(json_text(summary, "podman_network")) &&
            !json_is_true(json_object_get(summary, "stopped")))
            strings_add(&list.podman_networks, json_text(summary, "podman_network"));
        if (!json_text(summary, "docker_socket") || !docker_is_id(json_text(summary, "container")))
            continue;
        APPEND(list.items, list.count, (struct docker_sandbox){0});
        if (fields_read(summary_fields, summary, &list.items[list.count - 1], error) < 0)
            return -EINVAL;
        carry_over(&list.items[list.count - 1], sandboxes, &next);
    }
    list = TAKE(*sandboxes, list);
    return 0;
}

static bool report_gap(struct docker_sandbox *sandbox, const struct docker_container *container,
                       const char *why)
{
    const struct api_gap gap = {container->started, (char *)why};
    struct error error;

    if (DAEMON_CALL(NULL, &error, "POST", "sandboxes/%s/gaps", sandbox->id, api_gap_fields, &gap) <
        0)
        return false;
    string_set(&sandbox->started, container->started);
    return true;
}

/* `attach` would refuse such a container, but one that runs is better enforced than not. */
static bool report_way_out(struct docker_sandbox *sandbox, const struct docker_container *container)
{
    struct error why;

    if (docker_container_check(container, &why) == 0)
        string_set(&sandbox->reported, NULL);
    else if (string_equal(sandbox->reported, why.text))
        return true;
    else if (report_gap(sandbox, container, why.text))
        string_set(&sandbox->reported, why.text);
    else
        return false;
    return true;
}

/* If the engine does not answer and the caller `may_wait`, it has no name. */
static struct api_relabel identify(const struct docker_container *container, bool may_wait)
{
    CLEANUP(container_facts_clear) struct container_facts facts = {0};
    const int result = docker_container_facts(container, &facts, &(struct error){0});

    if (result < 0 && result != -ENXIO && may_wait)
        return (struct api_relabel){0};
    return container_facts_identity(&facts);
}

/* A sandbox from an older release has no name yet, and gets its labels here too. */
static bool follow_name(struct docker_sandbox *sandbox, const struct docker_container *container)
{
    if (!container || strcmp(container->id, sandbox->container) != 0 ||
        string_equal(container->name, sandbox->container_name))
        return true;

    CLEANUP(container_identity_clear) struct api_relabel identity = identify(container, true);

    if (!identity.container_name ||
        DAEMON_CALL(NULL, &(struct error){0}, "POST", "sandboxes/%s/relabel", sandbox->id,
                    api_relabel_fields, &identity) < 0)
        return false;
    string_set(&sandbox->container_name, container->name);
    return true;
}

static int resume(struct docker_sandbox *sandbox, const struct docker_container *container,
                  struct error *error)
{
    CLEANUP(sandbox_config_clear) struct sandbox_config target = {0};
    AUTO_JSON json_t *summary = NULL;
    const uint64_t ticks = process_start_time(container->pid);
    const uint64_t born_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);

    if (!ticks)
        return error_set(error, -ESRCH, "its process has ended");
    if (oci_locate(container->id, container->pid, &target, error) < 0)
        return -ESRCH;
    docker_container_hosts(container, &target.hosts);

    CLEANUP(container_identity_clear)
    struct api_relabel identity = strcmp(container->id, sandbox->container) == 0
                                      ? (struct api_relabel){0}
                                      : identify(container, false);
    const struct api_resume request = {
        .identity = identity,
        .cgroup = target.cgroup,
        .netns = target.netns,
        .workload = target.workload,
        .container = target.container,
        .docker_name = sandbox->docker_name,
        .docker_started = container->started,
        .hosts = target.hosts,
        .gap_ms = (uint32_t)(clock_ns(CLOCK_BOOTTIME) / NS_PER_MS - born_ms),
    };
    const int result = DAEMON_CALL(&summary, error, "POST", "sandboxes/%s/resume", sandbox->id,
                                   api_resume_fields, &request);

    if (result < 0)
        return result;
    string_set(&sandbox->id, json_text(summary, "id") ?: "");
    if (strcmp(container->id, sandbox->container) != 0)
        string_set(&sandbox->container_name, identity.container_name);
    string_set(&sandbox->container, container->id);
    string_set(&sandbox->started, container->started);
    sandbox->is_stopped = false;
    return 0;
}

/* Each start is enforced or else reported, and `started` names the last of them. */
static bool follow_starts(struct docker_sandbox *sandbox, const struct docker_container *container)
{
    const bool is_own = strcmp(container->id, sandbox->container) == 0;
    const bool is_news = strcmp(container->started, sandbox->started ?: "") > 0;
    struct error error;

    if (!container->pid)
        return !is_news ||
               report_gap(sandbox, container, "it stopped again before it could be enforced");

    const bool is_enforced = is_own && !sandbox->is_stopped;
    const int result = is_enforced && string_equal(container->started, sandbox->started)
                           ? 0
                           : resume(sandbox, container, &error);

    if (result == 0 || (result == -EEXIST && is_enforced))
        return report_way_out(sandbox, container);
    if (is_news)
        report_gap(sandbox, container, error.text);
    return false;
}

/* For `attach --docker`, which holds for whichever container has the name. */
static bool follow_attached(struct docker_sandbox *sandbox, const struct docker_engine *engine,
                            const char *id, const struct docker_container *container)
{
    const bool is_own = strcmp(id, sandbox->container) == 0;

    if (is_own && !sandbox->docker_name)
        sandbox->docker_name = xstrdup(container ? container->name : sandbox->name);
    if (!is_own && (!container || !string_equal(container->name, sandbox->docker_name)))
        return true;

    const bool is_done = !container || follow_starts(sandbox, container);
    const struct docker_container *heir =
        is_own ? docker_engine_find_named(engine, sandbox->docker_name) : NULL;

    return (!heir || heir == container || follow_starts(sandbox, heir)) && is_done;
}

/*
 * The runtime can only guess its engine's socket, and any other engine denies the container too.
 * So a sandbox never ends here while it runs, or while its container's files are there.
 */
static bool end_workload(const struct docker_sandbox *sandbox)
{
    struct error error;

    if (sandbox->workload_path && access(sandbox->workload_path, F_OK) == 0)
        return true;
    if (!sandbox->is_stopped)
        return false;

    const int result = DAEMON_CALL(NULL, &error, "DELETE", "sandboxes/%s", sandbox->id);
    return result == 0 || result == -ENOENT;
}

bool docker_sandbox_follow(struct docker_sandbox *sandbox, const struct docker_engine *engine,
                           const char *id, const struct docker_container *container)
{
    if (strcmp(sandbox->socket, docker_engine_socket(engine)) != 0)
        return true;

    const bool is_done =
        string_equal(sandbox->kind, sandbox_kind_name(KIND_DOCKER))
            ? follow_attached(sandbox, engine, id, container)
            : container || strcmp(id, sandbox->container) != 0 || end_workload(sandbox);

    return follow_name(sandbox, container) && is_done;
}
