/* The kernel neither shows a namespace's reference count nor reports a change, so this polls. */
#include "sandbox/enforcement/tenancy.h"

#include <glob.h>

#include "base/alloc.h"
#include "base/netns.h"
#include "datapath/cgroup.h"
#include "sandbox/enforcement/guards.h"
#include "sandbox/enforcement/network.h"

/* So that an idle daemon costs no more with a thousand sandboxes than with this many. */
#define CHECKS_AT_A_TIME 32

static const struct timeval interval = {.tv_sec = 1};

/* The namespaces that a process is in or that are mounted. Read at most once for each check. */
struct census {
    uint64_t *inodes;
    size_t count;
    bool is_taken;
};

static void count_mounts(struct census *census)
{
    static const char root[] = " net:[";
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    AUTO_FREE char *line = NULL;
    size_t size = 0;

    if (!mounts)
        return;
    while (getline(&line, &size, mounts) > 0) {
        const char *found = strstr(line, root);

        if (found)
            APPEND(census->inodes, census->count, strtoull(found + strlen(root), NULL, 10));
    }
    fclose(mounts);
}

static void count_processes(struct census *census)
{
    glob_t links = {0};

    if (glob("/proc/[0-9]*/ns/net", GLOB_NOSORT, NULL, &links) == 0)
        for (size_t i = 0; i < links.gl_pathc; i++)
            APPEND(census->inodes, census->count, netns_inode(links.gl_pathv[i]));
    globfree(&links);
}

static bool census_has(struct census *census, uint64_t inode)
{
    if (!census->is_taken) {
        count_mounts(census);
        count_processes(census);
        census->is_taken = true;
    }
    for (size_t i = 0; i < census->count; i++)
        if (census->inodes[i] == inode)
            return true;
    return false;
}

static bool has_member_in(const struct sandbox *sandbox, uint64_t inode)
{
    const pid_t member = cgroup_any_process(sandbox->cgroup);
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", member);

    return member && (inode == NETNS_INODE_UNKNOWN || netns_inode(path) == inode);
}

static void check(struct sandbox *sandbox, struct census *census)
{
    const uint64_t inode = sandbox->network.netns_inode;
    const bool in_reach = (sandbox->spec.netns && netns_inode(sandbox->spec.netns) == inode) ||
                          has_member_in(sandbox, inode);
    struct error error;

    if (sandbox->network.netns < 0) {
        if (in_reach && network_find(sandbox, &error) == 0 && network_open(sandbox, &error) < 0)
            log_message("%s: lookups will fail: %s", sandbox->spec.name, error.text);
    } else if (!in_reach && !census_has(census, inode)) {
        /* It may have a user that we cannot see, so its guards stay for as long as it does. */
        sandbox->network.guards_loopback = false;
        network_close(sandbox);
        log_message("%s: its network namespace is gone; the cgroup stays enforced",
                    sandbox->spec.name);
    }
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    struct sandboxes *all = context;
    struct census census = {0};
    const uint32_t first = all->tenancy_turn;
    bool any_released = false;
    uint32_t checked = 0;

    (void)fd, (void)what;
    for (uint32_t i = 0; i < MAX_SANDBOXES && checked < CHECKS_AT_A_TIME; i++) {
        const uint32_t index = (first + i) % MAX_SANDBOXES;
        struct sandbox *sandbox = all->by_slot[index];

        if (!sandbox || sandbox->cgroup < 0 || sandbox->slot->host_network)
            continue;
        check(sandbox, &census);
        any_released |= sandbox->network.netns < 0;
        all->tenancy_turn = index + 1;
        checked++;
    }
    if (checked)
        tenancy_watch(all);
    free(census.inodes);

    /* The kernel takes its time to remove a dead namespace's veths. */
    if (any_released)
        guards_collect(all);
}

void tenancy_watch(struct sandboxes *all)
{
    if (!all->tenancy_check)
        all->tenancy_check = evtimer_new(all->loop, on_check, all);
    if (!evtimer_pending(all->tenancy_check, NULL))
        evtimer_add(all->tenancy_check, &interval);
}
