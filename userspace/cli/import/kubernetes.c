/* Kubernetes' NetworkPolicy. */
#include "cli/import/manifests.h"

static void read_peer(struct import *import, const json_t *peer, const char *ports)
{
    const json_t *block = json_object_get(peer, "ipBlock");

    if (manifests_check_keys(import, IMPORT_ALLOW, peer, (const char *[]){"ipBlock", NULL}) &&
        manifests_check_keys(import, IMPORT_ALLOW, block, (const char *[]){"cidr", "except", NULL}))
        manifests_import_block(import, IMPORT_ALLOW, json_text(block, "cidr"),
                               json_object_get(block, "except"), ports);
}

/* An empty list of peers or of ports means all, but one that is emptied here means none. */
static void read_rule(struct import *import, const json_t *rule)
{
    const json_t *peers = json_object_get(rule, "to"), *listed = json_object_get(rule, "ports");
    AUTO_FREE char *ports = NULL;

    if (!manifests_check_keys(import, IMPORT_ALLOW, rule, (const char *[]){"to", "ports", NULL}) ||
        !manifests_check_list(import, IMPORT_ALLOW, rule, "to") ||
        !manifests_check_list(import, IMPORT_ALLOW, rule, "ports"))
        return;
    for (size_t i = 0; i < json_array_size(listed); i++)
        manifests_add_port(import, IMPORT_ALLOW, json_array_get(listed, i), "TCP", &ports);
    if (!ports && json_array_size(listed) > 0)
        return;

    for (size_t i = 0; i < json_array_size(peers); i++)
        read_peer(import, json_array_get(peers, i), ports ? ports : "");
    if (json_array_size(peers) > 0)
        return;
    if (ports) {
        manifests_import_everywhere(import, IMPORT_ALLOW, ports);
    } else {
        import_class(import, IMPORT_ALLOW, "@internet", "");
        import_class(import, IMPORT_ALLOW, "@private", "");
    }
}

static bool has_egress_type(const json_t *spec)
{
    const json_t *types = json_object_get(spec, "policyTypes");

    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));

        if (type && strcmp(type, "Egress") == 0)
            return true;
    }
    return json_array_size(types) == 0;
}

static int read_kubernetes(struct import *import, struct error *error)
{
    AUTO_JSON json_t *all = NULL;
    AUTO_JSON json_t *chosen = NULL;
    const int result = manifests_read(import, "networking.k8s.io/", &all, &chosen, error);
    const json_t *entry;
    size_t index;

    json_array_foreach(chosen, index, entry) {
        const json_t *spec = json_object_get(entry, "spec");
        const json_t *rules = json_object_get(spec, "egress");

        if (!has_egress_type(spec))
            import_skip(import, IMPORT_ALLOW, json_text(entry, "name"),
                        "its policyTypes lack Egress, so its rules are not in force");
        else if (manifests_check_list(import, IMPORT_ALLOW, spec, "egress"))
            for (size_t i = 0; i < json_array_size(rules); i++)
                read_rule(import, json_array_get(rules, i));
    }
    manifests_note_lookups(import);
    return result;
}

const struct import_format import_kubernetes = {
    .name = "kubernetes",
    .signature = "^[^#]*kind[\"' ]*:[ \t\"']*NetworkPolicy",
    .takes_select = true,
    .read = read_kubernetes,
};
