/* CiliumNetworkPolicy and CiliumClusterwideNetworkPolicy. */
#include "base/alloc.h"
#include "cli/import/manifests.h"

typedef void read_peer(struct import *import, enum import_verb verb, const json_t *peer,
                       const char *ports);

static void read_fqdn(struct import *import, enum import_verb verb, const json_t *peer,
                      const char *ports)
{
    const char *name = json_text(peer, "matchName"), *pattern = json_text(peer, "matchPattern");
    const char *text = name ? name : pattern;

    if (!text || json_object_size(peer) != 1 || *text == '.' || strpbrk(text, name ? "*?" : "?") ||
        !text[strspn(text, "0123456789./")] || strchr(text, ':')) {
        import_skip(import, verb, text ? text : "an item of toFQDNs", "Cilium takes no such name");
        return;
    }

    /* Cilium's * stays inside one label, as a policy's does beside another character. */
    const bool is_deep = strncmp(text, "**.", 3) == 0;
    const bool is_one_label = strncmp(text, "*.", 2) == 0 && text[2];
    AUTO_FREE char *destination = xasprintf("%s%s", is_one_label ? "?" : "", text + is_deep);

    import_rule(import, verb, destination, *ports ? ports : "tcp any udp any");
}

static void read_cidr(struct import *import, enum import_verb verb, const json_t *peer,
                      const char *ports)
{
    manifests_import_block(import, verb, json_string_value(peer), NULL, ports);
}

static void read_cidr_set(struct import *import, enum import_verb verb, const json_t *peer,
                          const char *ports)
{
    if (manifests_check_keys(import, verb, peer, (const char *[]){"cidr", "except", NULL}))
        manifests_import_block(import, verb, json_text(peer, "cidr"),
                               json_object_get(peer, "except"), ports);
}

static void read_entity(struct import *import, enum import_verb verb, const json_t *peer,
                        const char *ports)
{
    const char *entity = json_is_string(peer) ? json_string_value(peer) : "";
    const bool is_world = strcmp(entity, "world") == 0;

    if (strcmp(entity, "all") == 0) {
        manifests_import_everywhere(import, verb, ports);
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

static const struct peer_kind {
    const char *key;
    read_peer *read;
} peer_kinds[] = {
    {"toFQDNs", read_fqdn},
    {"toCIDR", read_cidr},
    {"toCIDRSet", read_cidr_set},
    {"toEntities", read_entity},
};

/* NULL if none can be imported. Rules on HTTP, DNS or TLS narrow their ports, so those are left. */
static char *read_ports(struct import *import, enum import_verb verb, const json_t *groups)
{
    char *ports = NULL;
    const json_t *group;
    size_t index;

    if (json_array_size(groups) == 0)
        return xstrdup("");
    json_array_foreach(groups, index, group) {
        const json_t *listed = json_object_get(group, "ports");

        if (json_object_get(group, "rules"))
            import_skip(import, verb, "ports with rules for HTTP or DNS",
                        "a rule would allow every request there");
        else if (!manifests_check_keys(import, verb, group, (const char *[]){"ports", NULL}))
            continue;
        else if (json_array_size(listed) == 0)
            import_skip(import, verb, "an item of toPorts", "it lists no port");
        else
            for (size_t i = 0; i < json_array_size(listed); i++)
                manifests_add_port(import, verb, json_array_get(listed, i), "ANY", &ports);
    }
    return ports;
}

static void read_rule(struct import *import, enum import_verb verb, const json_t *rule)
{
    static const char *const known[] = {"toFQDNs",    "toCIDR",  "toCIDRSet",
                                        "toEntities", "toPorts", NULL};

    if (!manifests_check_keys(import, verb, rule, known))
        return;
    for (const char *const *key = known; *key; key++)
        if (!manifests_check_list(import, verb, rule, *key))
            return;

    AUTO_FREE char *ports = read_ports(import, verb, json_object_get(rule, "toPorts"));

    for (size_t k = 0; ports && k < ARRAY_SIZE(peer_kinds); k++) {
        const json_t *peers = json_object_get(rule, peer_kinds[k].key);

        for (size_t i = 0; i < json_array_size(peers); i++)
            peer_kinds[k].read(import, verb, json_array_get(peers, i), ports);
    }

    /* Ports alone are for every destination, but an empty rule matches nothing. */
    if (ports && *ports && json_object_size(rule) == 1)
        manifests_import_everywhere(import, verb, ports);
}

static void read_section(struct import *import, enum import_verb verb, const json_t *entries,
                         const char *section)
{
    const json_t *entry;
    size_t index;

    json_array_foreach(entries, index, entry) {
        const json_t *spec = json_object_get(entry, "spec");
        const json_t *rules = json_object_get(spec, section);

        if (manifests_check_list(import, verb, spec, section))
            for (size_t i = 0; i < json_array_size(rules); i++)
                read_rule(import, verb, json_array_get(rules, i));
    }
}

static int read_cilium(struct import *import, struct error *error)
{
    AUTO_JSON json_t *all = NULL;
    AUTO_JSON json_t *chosen = NULL;
    const int result = manifests_read(import, "cilium.io/", &all, &chosen, error);

    if (result < 0)
        return result;

    /* Another policy's selector may match the same pods, so each denial in the file counts. */
    read_section(import, IMPORT_ALLOW, chosen, "egress");
    read_section(import, IMPORT_DENY, all, "egressDeny");
    manifests_note_lookups(import);
    return 0;
}

const struct import_format import_cilium = {
    .name = "cilium",
    .signature = "^[^#]*kind[\"' ]*:[ \t\"']*Cilium(Clusterwide)?NetworkPolicy",
    .takes_select = true,
    .read = read_cilium,
};
