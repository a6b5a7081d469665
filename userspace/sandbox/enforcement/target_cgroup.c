/* A sandbox that is a cgroup, with all the cgroups below it. */
#include "datapath/cgroup.h"
#include "datapath/hooks.h"
#include "datapath/host.h"
#include "sandbox/enforcement/connections.h"
#include "sandbox/enforcement/coverage.h"
#include "sandbox/enforcement/network.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/enforcement/watch.h"

#define ROOT_CGROUP_ID 1

static bool path_contains(const char *outer, const char *inner)
{
    const size_t length = strlen(outer);

    return strncmp(outer, inner, length) == 0 && (!inner[length] || inner[length] == '/');
}

/* The overlapping sandbox's name, for a message. */
static const char *overlapping_name(const struct sandbox *sandbox, const char *path)
{
    for (const struct sandbox *other = sandbox->all->list; other; other = other->next) {
        AUTO_FREE char *its = cgroup_path(other->cgroup);

        if (other != sandbox && its && (path_contains(its, path) || path_contains(path, its)))
            return other->spec.name;
    }
    return "of another instance";
}

static int check_target(const struct sandbox *sandbox, struct error *error)
{
    const int cgroup = sandbox->cgroup;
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
                         above ? "is already in" : "contains", overlapping_name(sandbox, path));
    return 0;
}

static int adopt(struct sandbox *sandbox, struct error *error)
{
    sandbox->cgroup = cgroup_open(sandbox->spec.cgroup, error);
    if (sandbox->cgroup < 0)
        return sandbox->cgroup;
    sandbox->target_id = cgroup_id(sandbox->cgroup);

    const int result = check_target(sandbox, error);
    return result < 0 ? result : network_find(sandbox, error);
}

static int revive(struct sandbox *sandbox, struct error *error)
{
    sandbox->cgroup = cgroup_open_id(sandbox->target_id);
    if (sandbox->cgroup < 0 && sandbox->cgroup != -ESTALE && sandbox->cgroup != -ENOENT)
        return error_errno(error, sandbox->cgroup, "cannot open the cgroup of a running sandbox");
    return 0;
}

static json_t *locate(const struct sandbox *sandbox)
{
    AUTO_FREE char *path = cgroup_path(sandbox->cgroup);

    return json_pack("{s:s}", "cgroup", path ? path : "/");
}

static bool exists(const struct sandbox *sandbox)
{
    return cgroup_exists(sandbox->cgroup);
}

static int enforce(struct sandbox *sandbox, struct error *error)
{
    int result = hooks_attach(&sandbox->all->kernel, sandbox->cgroup, sandbox->ref);

    if (result == 0 && json_is_true(json_object_get(sandbox->spec.json, "brokered")))
        result = hooks_attach_unix(&sandbox->all->kernel, sandbox->cgroup);
    if (result < 0)
        return error_errno(error, result, "cannot attach the BPF programs to %s",
                           sandbox->spec.cgroup);
    return 0;
}

/* The command of a `run` never runs unfiltered: it ends with its sandbox. */
static int release(struct sandbox *sandbox, struct error *error)
{
    int result = 0;

    if (exists(sandbox))
        result = sandbox->spec.owner ? cgroup_destroy(sandbox->cgroup)
                                     : hooks_detach(&sandbox->all->kernel, sandbox->cgroup);
    if (result < 0)
        return error_errno(error, result, "cannot release the cgroup %s", sandbox->spec.cgroup);
    return 0;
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

static void settle(struct sandbox *sandbox, json_t *result)
{
    json_t *warnings = coverage_warnings(sandbox);
    const int cut = settle_old_sockets(sandbox, warnings);

    json_object_update_new(result, json_pack("{s:i, s:o}", "cut", cut, "warnings", warnings));
}

const struct target target_cgroup = {
    .adopt = adopt,
    .revive = revive,
    .locate = locate,
    .exists = exists,
    .watch = watch_start,
    .open = network_open,
    .close = network_close,
    .enforce = enforce,
    .release = release,
    .cut = connections_cut,
    .layers = coverage_layers,
    .gaps = coverage_gaps,
    .settle = settle,
};
