#include "policy/hosts.h"

#include "base/alloc.h"
#include "policy/internal.h"

struct spelling {
    const char *name;
    bool is_found, is_held_back;
};

static void note_spelling(const struct rule *rule, void *context)
{
    struct spelling *spelling = context;

    if (!rule_spells_name(rule, spelling->name))
        return;
    spelling->is_found = true;
    spelling->is_held_back |= rule->action != ACTION_ALLOW;
}

static struct spelling find_spelling(const struct policy *policy, const char *name)
{
    struct spelling spelling = {.name = name};

    for (const struct policy *part = policy; part; part = policy_next_part(policy, part))
        name_index_visit(&part->names, &part->sites.implied_names, name, note_spelling, &spelling);
    return spelling;
}

bool policy_spells_name(const struct policy *policy, const char *name)
{
    return find_spelling(policy, name).is_found;
}

size_t policy_trim_hosts(const struct policy *policy, struct hosts *hosts)
{
    CLEANUP(hosts_clear) struct hosts all = TAKE(*hosts, (struct hosts){0});
    size_t loopback = 0, others = 0, dropped = 0;

    for (size_t i = 0; i < all.count; i++) {
        struct hosts_entry *entry = &all.items[i];
        const bool is_loopback = address_is_loopback(&entry->address);
        const bool has_room =
            is_loopback ? loopback++ < POLICY_MAX_LOOPBACK_HOSTS : others++ < POLICY_MAX_HOSTS;

        if (has_room || policy_spells_name(policy, entry->name))
            APPEND(hosts->items, hosts->count, TAKE(*entry, (struct hosts_entry){0}));
        else
            dropped += !is_loopback;
    }
    return dropped;
}

static void add_loopback(struct hosts *hosts, const char *name)
{
    hosts_add(hosts, name, "127.0.0.1");
    hosts_add(hosts, name, "::1");
}

void policy_add_localhost(const struct policy *policy, struct hosts *hosts)
{
    add_loopback(hosts, "localhost");
    for (const struct policy *part = policy; part; part = part->grants)
        for (size_t i = 0; i < part->below_localhost.count; i++)
            add_loopback(hosts, part->rules[part->below_localhost.rules[i]].name);
}

static bool is_same(const struct portmap *a, const struct portmap *b)
{
    return a->count == b->count &&
           (!a->count || memcmp(a->spans, b->spans, a->count * sizeof(*a->spans)) == 0);
}

static struct portmap allowed_ports(const struct policy *policy, const struct policy_target *target)
{
    CLEANUP(portmap_clear) struct portmap all = policy_ports(policy, target);
    struct portmap allowed = {0};

    portmap_add_allowed(&allowed, &all);
    return allowed;
}

/* Whether a rule that holds this name back means its local address. A blocklist's does not. */
static bool closes_local_address(const struct policy *policy, const struct policy_target *target)
{
    return (!address_is_loopback(target->address) || strcmp(target->name, "localhost") == 0) &&
           find_spelling(policy, target->name).is_held_back;
}

struct portmap policy_hosts_ports(const struct policy *policy, const struct policy_target *target,
                                  bool is_local)
{
    if (!is_local || closes_local_address(policy, target))
        return policy_answer_ports(policy, target);

    const struct policy_target address = {.address = target->address, .is_host = target->is_host};
    CLEANUP(portmap_clear) struct portmap nameless = allowed_ports(policy, &address);
    CLEANUP(portmap_clear) struct portmap named = allowed_ports(policy, target);

    return is_same(&named, &nameless) ? (struct portmap){0} : TAKE(named, (struct portmap){0});
}
