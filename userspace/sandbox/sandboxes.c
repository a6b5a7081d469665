#include "sandbox/sandboxes.h"

#include "base/alloc.h"
#include "base/netns.h"
#include "base/paths.h"
#include "datapath/cgroup.h"
#include "datapath/hooks.h"
#include "datapath/host.h"
#include "sandbox/enforcement/watch.h"
#include "sandbox/intake/intake.h"
#include "sandbox/restore.h"

static int start(struct sandboxes *all, struct error *error)
{
    all->epoch = kernel_new_id(&all->kernel);
    all->tables =
        (struct tables){.kernel = &all->kernel, .garbage = garbage_open(&all->kernel, all->loop)};

    int result = locals_follow(&all->kernel, all->loop, NETNS_OWN, HOST_SCOPE, all->epoch,
                               &all->host_addresses);
    if (result < 0)
        return error_errno(error, result, "cannot read the host's addresses");
    result = watch_open(all, error);
    if (result == 0)
        result = lookup_service_open(all->loop, &all->resolver, error);
    if (result == 0)
        result = intake_open(all, error);
    if (result == 0)
        result = restore_all(all, error);
    usage_start(all);
    return result;
}

int sandboxes_open(struct event_base *loop, struct eventlog *log,
                   const struct sandbox_limits *limits, struct sandboxes **out, struct error *error)
{
    AUTO_FREE char *cgroups = NULL;
    int result = host_check_privilege(error);

    if (result == 0)
        result = host_cgroup_mount(&cgroups, error);
    if (result < 0)
        return result;

    struct sandboxes *all = xcalloc(1, sizeof(*all));
    all->loop = loop;
    all->log = log;
    all->limits = *limits;
    result = kernel_open(&all->kernel, paths_get()->pins, error);
    if (result == 0)
        result = start(all, error);
    if (result < 0)
        sandboxes_close(all);
    else
        *out = all;
    return result;
}

void sandboxes_close(struct sandboxes *all)
{
    if (!all)
        return;
    all->tables.closing = true;
    while (all->list)
        sandbox_free(all->list);
    intake_close(all);
    if (all->resolver)
        lookup_service_close(all->resolver);
    watch_close(all);
    if (all->guard_collector)
        event_free(all->guard_collector);
    if (all->tenancy_check)
        event_free(all->tenancy_check);
    if (all->trace_sweeper)
        event_free(all->trace_sweeper);
    locals_close(all->host_addresses, false);
    garbage_close(all->tables.garbage);
    kernel_close(&all->kernel);
    free(all);
}

void sandboxes_set_limits(struct sandboxes *all, const struct sandbox_limits *limits)
{
    all->limits = *limits;
    for (struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        sandbox_apply_limits(sandbox);
}

void sandboxes_poll(struct sandboxes *all)
{
    watch_poll(all);
}

void sandboxes_flush(struct sandboxes *all)
{
    for (struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        intake_drain(sandbox);
    eventlog_flush(all->log);
}

struct sandbox *sandboxes_find(const struct sandboxes *all, const char *name)
{
    for (struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        if (strcmp(sandbox->spec.name, name) == 0 || strcmp(sandbox->id, name) == 0)
            return sandbox;
    return NULL;
}

struct sandbox *sandboxes_next(const struct sandboxes *all, const struct sandbox *previous)
{
    return previous ? previous->next : all->list;
}

bool sandboxes_contain_process(const struct sandboxes *all, pid_t pid)
{
    AUTO_FREE char *path = NULL;
    struct error error;

    (void)all;
    if (pid <= 0)
        return true;

    /* Every sandbox is inside the mounted hierarchy. */
    const int result = host_process_cgroup(pid, &path, &error);
    if (result < 0)
        return result != -EXDEV;

    AUTO_CLOSE const int cgroup = cgroup_open(path, &error);
    return cgroup < 0 || hooks_cover(cgroup) != 0;
}
