#include "daemon/hosts.h"

#include "base/clock.h"
#include "base/inet.h"
#include "datapath/cgroup.h"
#include "policy/hosts.h"

/* A file's times can lag the clock by one tick of the kernel. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

static bool uses_host_file(const struct sandbox_config *config)
{
    return config->kind == KIND_CGROUP || config->kind == KIND_RUN || config->kind == KIND_UNIT;
}

/* Whether root, in the cgroup, was running when the file last changed. */
static bool changed_under_root(const char *path, const struct stat *status)
{
    struct error unused;
    AUTO_CLOSE const int cgroup = cgroup_open(path, &unused);
    const uint64_t since_ns = cgroup < 0 ? 0 : cgroup_root_since(cgroup);
    const uint64_t changed_ns = (uint64_t)status->st_ctim.tv_sec * NS_PER_SECOND +
                                (uint64_t)status->st_ctim.tv_nsec + FILE_TIME_LAG_NS;

    return since_ns && changed_ns + clock_ns(CLOCK_BOOTTIME) >= since_ns + clock_ns(CLOCK_REALTIME);
}

/* Returns NULL, or else why the entries do not count. */
static const char *read_host_file(const char *cgroup, const struct policy *policy,
                                  struct hosts *hosts, size_t *dropped)
{
    struct stat status;

    if (hosts_read(HOSTS_PATH, hosts, &status) < 0)
        return NULL;
    *dropped = policy_trim_hosts(policy, hosts);
    if (!hosts_file_is_roots(&status))
        return "users other than root can write that file";
    if (cgroup && changed_under_root(cgroup, &status))
        return "the workload has root, and the file has changed since it started; attach before it starts";
    return NULL;
}

static void warn_ignored(const struct sandbox *sandbox, const struct hosts *found, const char *why,
                         struct strings *warnings)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct hosts_entry *entry = &found->items[i];

        if (strcmp(entry->name, "localhost") == 0 ||
            !policy_spells_name(sandbox->policy->policy, entry->name) ||
            hosts_have(&sandbox->state.hosts, entry->name, &entry->address))
            continue;
        strings_addf(warnings, "'%s %s' in " HOSTS_PATH " does not count: %s",
                     inet_format(&entry->address).text, entry->name, why);
        return;
    }
}

static void adopt(struct sandbox *sandbox, struct hosts hosts)
{
    hosts_clear(&sandbox->state.hosts);
    sandbox->state.hosts = hosts;
    sandbox->state.has_hosts = true;
}

/* Returns how many entries were past the limit. */
static size_t take_host_file(struct sandbox *sandbox, struct strings *warnings)
{
    CLEANUP(hosts_clear) struct hosts found = {0};
    size_t dropped = 0;
    const char *why =
        OFF_LOOP(read_host_file(sandbox->config.cgroup, sandbox->policy->policy, &found, &dropped));

    if (sandbox->state.has_hosts)
        why = "the workload may have written it in an earlier start; a detach forgets those";
    else
        adopt(sandbox, why ? (struct hosts){0} : TAKE(found, (struct hosts){0}));
    if (why)
        warn_ignored(sandbox, &found, why, warnings);
    return dropped;
}

/* A container that runs with the same file, and so may have written it by now. */
static const struct sandbox *find_sharer(const struct sandbox *sandbox)
{
    for (const struct sandbox *other = sandboxes_first(); other; other = other->next)
        if (other->phase == SANDBOX_RUNNING && sandbox->config.hosts_file &&
            string_equal(other->config.hosts_file, sandbox->config.hosts_file))
            return other;
    return NULL;
}

void hosts_take(struct sandbox *sandbox, struct strings *warnings)
{
    CLEANUP(hosts_clear) struct hosts given = TAKE(sandbox->config.hosts, (struct hosts){0});
    const struct sandbox *sharer = find_sharer(sandbox);
    size_t dropped;

    if (sharer || given.count || !uses_host_file(&sandbox->config)) {
        adopt(sandbox, hosts_copy(sharer ? &sharer->state.hosts : &given));
        dropped = policy_trim_hosts(sandbox->policy->policy, &sandbox->state.hosts);
    } else {
        dropped = take_host_file(sandbox, warnings);
    }
    if (dropped)
        strings_addf(
            warnings,
            "the hosts file has more than %d entries; of the rest, only the names that a rule spells out count",
            POLICY_MAX_HOSTS);
}

/* The command of a `run` is never root, and can gain no privilege. */
void hosts_refresh(struct sandbox *sandbox, const struct policy *policy)
{
    CLEANUP(hosts_clear) struct hosts found = {0};
    size_t dropped;

    if (sandbox->config.owner && !OFF_LOOP(read_host_file(NULL, policy, &found, &dropped)))
        adopt(sandbox, TAKE(found, (struct hosts){0}));
}

struct policy_target hosts_target(const struct sandbox *sandbox, const char *name,
                                  const struct address *address)
{
    const struct learned_pair *pair =
        name ? learned_find_named(&sandbox->generation.learned, address, name) : NULL;

    return (struct policy_target){
        .name = name,
        .address = address,
        .is_host = slot_is_host_address(&sandbox->slot, address),
        .in_hosts =
            pair ? pair->in_hosts : name && hosts_have(&sandbox->state.hosts, name, address),
    };
}

const char *hosts_name_of(const struct sandbox *sandbox, const struct address *address,
                          uint8_t protocol, uint16_t port)
{
    const struct hosts *hosts = &sandbox->state.hosts;
    const bool is_local = slot_is_local_address(&sandbox->slot, address);
    struct policy_target target = hosts_target(sandbox, NULL, address);
    const char *first = NULL;

    target.in_hosts = true;
    for (size_t i = 0; i < hosts->count; i++) {
        if (!address_equal(&hosts->items[i].address, address))
            continue;
        target.name = hosts->items[i].name;
        if (policy_spells_name(sandbox_policy(sandbox), target.name) &&
            policy_decide(sandbox_policy(sandbox), &target, protocol, port).reason == REASON_ASK)
            return target.name;
        first = first ?: target.name;
    }
    /* A local address has names that no one uses. */
    return is_local ? NULL : first;
}
