/* Creates a sandbox, and ends one. */
#include "kernel/cgroup.h"
#include "kernel/hooks.h"
#include "kernel/host.h"
#include "sandbox/connections.h"
#include "sandbox/coverage.h"
#include "sandbox/decisions.h"
#include "sandbox/generation.h"
#include "sandbox/guards.h"
#include "sandbox/network.h"
#include "sandbox/state.h"
#include "sandbox/watch.h"
#include "util/alloc.h"

#define ROOT_CGROUP_ID 1

static bool path_contains(const char *outer, const char *inner)
{
    const size_t length = strlen(outer);

    return strncmp(outer, inner, length) == 0 && (!inner[length] || inner[length] == '/');
}

/* The overlapping sandbox's name, for a message. */
static const char *overlapping_name(const struct sandboxes *all, const char *path)
{
    for (const struct sandbox *other = all->list; other; other = other->next) {
        AUTO_FREE char *its = cgroup_path(other->cgroup);

        if (its && (path_contains(its, path) || path_contains(path, its)))
            return other->spec.name;
    }
    return "of another instance";
}

static int check_target(const struct sandboxes *all, int cgroup, struct error *error)
{
    AUTO_FREE char *path = cgroup_path(cgroup);
    AUTO_FREE char *own = NULL;

    if (!path)
        return error_set(error, -ENOENT, "the cgroup is gone");
    if (cgroup_id(cgroup) == ROOT_CGROUP_ID)
        return error_set(error, -EPERM, "%s is the root cgroup: attach to the workload's own",
                         path);
    if (host_own_cgroup(&own, error) == 0 && path_contains(path, own))
        return error_set(error, -EPERM,
                         "%s holds the daemon itself: attach to the workload's own cgroup", path);

    const int above = hooks_cover(cgroup), below = above ? 0 : hooks_within(cgroup);
    if (above < 0 || below < 0)
        return error_errno(error, above < 0 ? above : below, "cannot list the BPF programs of %s",
                           path);
    if (above || below)
        return error_set(error, -EEXIST, "%s %s the sandbox %s, and sandboxes cannot nest", path,
                         above ? "is already in" : "contains", overlapping_name(all, path));
    return 0;
}

static int adopt_spec(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error)
{
    if (!spec->name)
        json_object_set_new(spec->json, "name",
                            json_sprintf("%s-%.8s", spec->owner ? "run" : "cgroup", sandbox->id));
    return sandbox_spec_parse(spec->json, &sandbox->spec, error);
}

static int start(struct sandbox *sandbox, const char *packed, struct error *error)
{
    CLEANUP(generation_clear) struct generation first = {0};
    int result = sandbox_claim_slot(sandbox, error);

    if (result == 0)
        result = watch_start(sandbox, error);
    if (result == 0)
        result = network_find(sandbox, error);
    if (result == 0)
        result = generation_prepare(sandbox, packed, &first, error);
    if (result == 0)
        result = state_save(sandbox, &sandbox->spec, first.ruleset, packed, error);
    if (result < 0)
        return result;

    /* The guards name the slot, so from here on the next daemon must find the same one. */
    sandbox->slot->old_listeners = !sandbox->spec.owner;
    sandbox->slot->cgroup_id = sandbox->cgroup_id;
    result = network_open(sandbox, error);
    if (result < 0)
        return result;

    generation_commit(&first);
    result = sandbox_enforce(sandbox, error);
    if (result < 0)
        hooks_detach(&sandbox->all->kernel, sandbox->cgroup);
    return result;
}

/* Deals with the sockets from before the attach. `run` has made its cgroup just now. */
static int settle_old_sockets(struct sandbox *sandbox, json_t *warnings)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};

    if (sandbox->spec.owner)
        return 0;

    int result = connections_list(sandbox, &sockets);
    if (result == 0 && sockets.count == 0)
        sandbox->slot->old_listeners = false;
    else if (result == 0)
        result = connections_cut(sandbox);
    if (result >= 0)
        return result;
    json_array_append_new(
        warnings,
        json_sprintf("open connections cannot be listed (%s): the denied ones will time out",
                     strerror(-result)));
    return 0;
}

int sandbox_attach(struct sandboxes *all, const json_t *json, const char *packed, const json_t *by,
                   json_t **summary, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec spec = {0};
    int result = sandbox_spec_parse(json, &spec, error);

    if (result < 0)
        return result;
    if (spec.name && sandboxes_find(all, spec.name))
        return error_set(error, -EEXIST, "a sandbox named %s exists already", spec.name);

    AUTO_CLOSE int cgroup = cgroup_open(spec.cgroup, error);
    result = cgroup < 0 ? cgroup : check_target(all, cgroup, error);
    if (result < 0)
        return result;

    struct sandbox *sandbox = sandbox_new(all, TAKE_FD(cgroup));
    result = adopt_spec(sandbox, &spec, error);
    if (result == 0)
        result = start(sandbox, packed, error);
    if (result < 0) {
        sandbox_remove(sandbox);
        return result;
    }
    sandbox_log_change(
        sandbox, RECORD_ATTACH, by,
        json_pack("{s:s, s:s}", "target", spec.cgroup, "mode", spec.audit ? "audit" : "enforce"));

    json_t *warnings = coverage_warnings(sandbox);
    const int cut = settle_old_sockets(sandbox, warnings);

    *summary = sandbox_summary(sandbox);
    json_object_update_new(*summary, json_pack("{s:i, s:o}", "cut", cut, "warnings", warnings));
    eventlog_flush(all->log);
    return 0;
}

int sandbox_detach(struct sandbox *sandbox, const json_t *by, json_t **summary, struct error *error)
{
    const bool had_guards = sandbox->network.veth_count || sandbox->network.netns < 0;
    int result = 0;

    if (cgroup_exists(sandbox->cgroup))
        result = sandbox->spec.owner ? cgroup_destroy(sandbox->cgroup)
                                     : hooks_detach(&sandbox->all->kernel, sandbox->cgroup);
    if (result < 0)
        return error_errno(error, result, "cannot release the cgroup %s", sandbox->spec.cgroup);

    decisions_drain(sandbox);
    network_close(sandbox);
    *summary = sandbox_summary(sandbox);
    sandbox_log_change(sandbox, RECORD_DETACH, by,
                       json_pack("{s:O}", "totals", json_object_get(*summary, "totals")));

    struct sandboxes *all = sandbox->all;
    sandbox_remove(sandbox);
    if (by && had_guards)
        guards_collect(all);
    return 0;
}
