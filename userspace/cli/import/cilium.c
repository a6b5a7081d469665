/* CiliumNetworkPolicy and CiliumClusterwideNetworkPolicy. */
#include "base/alloc.h"
#include "cli/import/blocks.h"
#include "cli/import/cilium_http.h"
#include "cli/import/cilium_names.h"
#include "cli/import/manifests.h"

static const struct key spec_keys[] = {
    {"endpointSelector", KEY_MAPPING},
    {"nodeSelector", KEY_MAPPING},
    {"egress", KEY_LIST},
    {"egressDeny", KEY_LIST},
    {"ingress", KEY_IGNORED},
    {"ingressDeny", KEY_IGNORED},
    {"enableDefaultDeny", KEY_IGNORED},
    {"description", KEY_IGNORED},
    {"labels", KEY_IGNORED},
    {"log", KEY_IGNORED},
    {0},
};

static const struct key rule_keys[] = {
    {"toFQDNs", KEY_LIST},    {"toCIDR", KEY_LIST},  {"toCIDRSet", KEY_LIST},
    {"toEntities", KEY_LIST}, {"toPorts", KEY_LIST}, {0},
};

static const struct key port_group_keys[] = {{"ports", KEY_LIST}, {0}};

static void read_entity(struct import *import, enum import_verb verb, const json_t *peer,
                        const char *ports)
{
    const char *entity = json_is_string(peer) ? json_string_value(peer) : "";
    const bool is_world = strcmp(entity, "world") == 0;

    if (strcmp(entity, "all") == 0) {
        blocks_import_everywhere(import, verb, ports);
    } else if (strcmp(entity, "host") == 0) {
        import_class(import, verb, "@host", ports);
    } else if (is_world || strcmp(entity, "world-ipv4") == 0 || strcmp(entity, "world-ipv6") == 0) {
        if (is_world || strchr(entity, '4'))
            import_rule(import, verb, "0.0.0.0/0", ports);
        if (is_world || strchr(entity, '6'))
            import_rule(import, verb, "::/0", ports);
    } else {
        AUTO_FREE char *entry = xasprintf("the entity %s", entity);

        import_skip(import, verb, entry, "only the cluster knows its addresses");
    }
}

/* Whether an item of `toPorts` becomes request rules, which are for names alone. */
static bool is_for_requests(enum import_verb verb, const json_t *rule, const json_t *group)
{
    return verb == IMPORT_ALLOW && json_array_size(json_object_get(rule, "toFQDNs")) > 0 &&
           json_object_get(json_object_get(group, "rules"), "http");
}

/* NULL if none can be imported. Rules on HTTP, DNS or TLS narrow their ports, so those are left. */
static char *read_ports(struct import *import, enum import_verb verb, const json_t *rule)
{
    const json_t *groups = json_object_get(rule, "toPorts");
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    const json_t *group;
    size_t index;

    json_array_foreach(groups, index, group) {
        const json_t *listed = json_object_get(group, "ports");

        if (is_for_requests(verb, rule, group))
            continue;
        if (json_object_get(group, "rules"))
            import_skip(import, verb, "ports with rules for HTTP or DNS",
                        "only HTTP rules beside toFQDNs are imported");
        else if (!keys_check_item(import, verb, group, port_group_keys))
            continue;
        else if (json_array_size(listed) == 0)
            import_skip(import, verb, "an item of toPorts", "it lists no port");
        else
            manifests_print_ports(import, verb, listed, "ANY", out);
    }

    AUTO_FREE char *ports = text_stream_close(&stream);

    return *ports || json_array_size(groups) == 0 ? TAKE_PTR(ports) : NULL;
}

static const json_t *dns_rules_of(const json_t *group)
{
    return json_object_get(json_object_get(group, "rules"), "dns");
}

/* Such a rule is for lookups, which egressctl's own resolver answers. */
static bool is_only_dns(const json_t *rule)
{
    const json_t *groups = json_object_get(rule, "toPorts");

    for (size_t i = 0; i < json_array_size(groups); i++)
        if (json_array_size(dns_rules_of(json_array_get(groups, i))) == 0)
            return false;
    return json_array_size(groups) > 0;
}

static void read_lookups(struct import *import, const json_t *rules, struct cilium_lookups *lookups)
{
    for (size_t r = 0; r < json_array_size(rules); r++) {
        const json_t *groups = json_object_get(json_array_get(rules, r), "toPorts");

        for (size_t g = 0; g < json_array_size(groups); g++)
            cilium_lookups_add(import, lookups, dns_rules_of(json_array_get(groups, g)));
    }
}

/* `ports` is NULL if no port is open to all that is sent there. */
static void read_names(struct import *import, enum import_verb verb, const json_t *rule,
                       const char *ports, const struct cilium_lookups *lookups)
{
    const json_t *peer, *group;
    size_t p, g;

    json_array_foreach(json_object_get(rule, "toFQDNs"), p, peer) {
        CLEANUP(strings_clear) struct strings names = {0};

        cilium_read_name(import, verb, peer, lookups, &names);
        for (size_t i = 0; ports && i < names.count; i++)
            import_rule(import, verb, names.items[i], *ports ? ports : "tcp any udp any");
        json_array_foreach(json_object_get(rule, "toPorts"), g, group) {
            if (!import_spend(import, json_array_size(json_object_get(group, "ports")) + 1,
                              "it has too many names and ports in one rule"))
                return;
            if (is_for_requests(verb, rule, group))
                cilium_http_import(import, group, &names);
        }
    }
}

static void read_addresses(struct import *import, enum import_verb verb, const json_t *rule,
                           const char *ports)
{
    const json_t *peer;
    size_t index;

    json_array_foreach(json_object_get(rule, "toCIDR"), index, peer)
        blocks_import(import, verb, json_string_value(peer), NULL, ports);
    json_array_foreach(json_object_get(rule, "toCIDRSet"), index, peer)
        blocks_import_item(import, verb, peer, ports);
    json_array_foreach(json_object_get(rule, "toEntities"), index, peer)
        read_entity(import, verb, peer, ports);
}

static size_t count_peer_kinds(const json_t *rule)
{
    size_t count = 0;

    for (const struct key *key = rule_keys; key->name; key++)
        if (strcmp(key->name, "toPorts") != 0)
            count += json_array_size(json_object_get(rule, key->name)) > 0;
    return count;
}

static void read_rule(struct import *import, enum import_verb verb, const json_t *rule,
                      const struct cilium_lookups *lookups)
{
    if ((verb == IMPORT_ALLOW && is_only_dns(rule)) ||
        !keys_check_item(import, verb, rule, rule_keys))
        return;
    if (verb == IMPORT_ALLOW && count_peer_kinds(rule) > 1) {
        import_skip(import, verb, "a rule with several kinds of destination", "Cilium refuses it");
        return;
    }

    AUTO_FREE char *ports = read_ports(import, verb, rule);

    read_names(import, verb, rule, ports, lookups);
    if (!ports)
        return;
    read_addresses(import, verb, rule, ports);

    /*
     * Ports alone are for every destination, but an empty rule matches nothing. An empty list of
     * destinations is read whichever way allows less.
     */
    if (*ports &&
        (verb == IMPORT_ALLOW ? json_object_size(rule) == 1 : count_peer_kinds(rule) == 0))
        blocks_import_everywhere(import, verb, ports);
}

static void read_rules(struct import *import, enum import_verb verb, const json_t *rules,
                       const struct cilium_lookups *lookups)
{
    for (size_t i = 0; i < json_array_size(rules); i++)
        read_rule(import, verb, json_array_get(rules, i), lookups);
}

static int read_cilium(struct import *import, struct error *error)
{
    CLEANUP(manifests_clear) struct manifests manifests = {0};
    CLEANUP(cilium_lookups_clear) struct cilium_lookups lookups = {0};
    const int result = manifests_read(import, "cilium.io/", spec_keys, &manifests, error);
    const struct manifest *all = manifests.all;

    if (result < 0)
        return result;
    for (size_t i = 0; i < manifests.count; i++)
        if (all[i].applies)
            read_lookups(import, json_object_get(all[i].spec, "egress"), &lookups);
    for (size_t i = 0; i < manifests.count; i++)
        if (all[i].is_chosen)
            read_rules(import, IMPORT_ALLOW, json_object_get(all[i].spec, "egress"), &lookups);

    /* Another policy's selector may match the same pods, so each denial in the file counts. */
    for (size_t i = 0; i < manifests.count; i++)
        read_rules(import, IMPORT_DENY, json_object_get(all[i].spec, "egressDeny"), &lookups);
    blocks_add_lookups(import, cilium_lookups_have_all(&lookups));
    return 0;
}

const struct import_format import_cilium = {
    .name = "cilium",
    .signature = "^[^#]*kind[\"' ]*:[ \t\"']*Cilium(Clusterwide)?NetworkPolicy",
    .takes_select = true,
    .read = read_cilium,
};
