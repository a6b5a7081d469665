/* Kubernetes' NetworkPolicy. */
#include "base/alloc.h"
#include "base/strings.h"
#include "cli/import/blocks.h"
#include "cli/import/manifests.h"

static const struct key spec_keys[] = {
    {"podSelector", KEY_MAPPING},
    {"policyTypes", KEY_LIST},
    {"egress", KEY_LIST},
    {"ingress", KEY_IGNORED},
    {0},
};
static const struct key rule_keys[] = {{"to", KEY_LIST}, {"ports", KEY_LIST}, {0}};
static const struct key peer_keys[] = {{"ipBlock", KEY_MAPPING}, {0}};

/* Whether `selector` is empty, or asks for nothing but this label. */
static bool selects(const json_t *selector, const char *label, const char *value)
{
    const json_t *labels = json_object_get(selector, "matchLabels");

    return json_is_object(selector) &&
           (json_object_size(selector) == 0 ||
            (json_object_size(selector) == 1 && json_object_size(labels) == 1 &&
             json_has_text(labels, label, value)));
}

static bool includes_cluster_dns(const json_t *peer)
{
    const json_t *pods = json_object_get(peer, "podSelector");

    return json_object_size(peer) == (pods ? 2 : 1) &&
           selects(json_object_get(peer, "namespaceSelector"), "kubernetes.io/metadata.name",
                   "kube-system") &&
           (!pods || selects(pods, "k8s-app", "kube-dns"));
}

static bool is_only_dns(const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (!json_has_text(json_array_get(ports, i), "port", "53"))
            return false;
    return json_array_size(ports) > 0;
}

/*
 * An empty list of peers or of ports means all, but one that is emptied here means none. Returns
 * whether the rule lets the pods ask the cluster's DNS.
 */
static bool read_rule(struct import *import, const json_t *rule)
{
    const json_t *peers = json_object_get(rule, "to"), *listed = json_object_get(rule, "ports");
    struct text_stream stream;

    if (!keys_check_item(import, IMPORT_ALLOW, rule, rule_keys))
        return false;
    manifests_print_ports(import, IMPORT_ALLOW, listed, "TCP", text_stream_open(&stream));

    AUTO_FREE char *ports = text_stream_close(&stream);
    const bool has_dns_port = !*ports || strstr(ports, "udp 53-") || strstr(ports, "udp any");
    const bool is_for_dns = has_dns_port && is_only_dns(listed);
    bool reaches_dns = json_array_size(peers) == 0;

    if (!*ports && json_array_size(listed) > 0)
        return false;
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);

        reaches_dns |= includes_cluster_dns(peer);
        if (!(is_for_dns && includes_cluster_dns(peer)) &&
            keys_check_item(import, IMPORT_ALLOW, peer, peer_keys))
            blocks_import_item(import, IMPORT_ALLOW, json_object_get(peer, "ipBlock"), ports);
    }
    if (json_array_size(peers) == 0 && !*ports) {
        import_class(import, IMPORT_ALLOW, "@internet", "");
        import_class(import, IMPORT_ALLOW, "@private", "");
    } else if (json_array_size(peers) == 0 && !is_for_dns) {
        blocks_import_everywhere(import, IMPORT_ALLOW, ports);
    }
    return reaches_dns && has_dns_port;
}

static bool has_egress_type(const json_t *spec)
{
    const json_t *types = json_object_get(spec, "policyTypes");

    for (size_t i = 0; i < json_array_size(types); i++)
        if (string_equal(json_string_value(json_array_get(types, i)), "Egress"))
            return true;
    return json_array_size(types) == 0;
}

static int read_kubernetes(struct import *import, struct error *error)
{
    CLEANUP(manifests_clear) struct manifests manifests = {0};
    const int result = manifests_read(import, "networking.k8s.io/", spec_keys, &manifests, error);
    bool resolves_all = false;

    if (result < 0)
        return result;
    for (size_t m = 0; m < manifests.count; m++) {
        const struct manifest *manifest = &manifests.all[m];
        const json_t *rules = json_object_get(manifest->spec, "egress");

        if (manifest->is_chosen && !has_egress_type(manifest->spec))
            import_skip(import, IMPORT_ALLOW, manifest->name,
                        "its policyTypes lack Egress, so its rules are not in force");
        else if (manifest->is_chosen)
            for (size_t i = 0; i < json_array_size(rules); i++)
                resolves_all |= read_rule(import, json_array_get(rules, i));
    }
    blocks_add_lookups(import, resolves_all);
    return 0;
}

const struct import_format import_kubernetes = {
    .name = "kubernetes",
    .signature = "^[^#]*kind[\"' ]*:[ \t\"']*NetworkPolicy",
    .takes_select = true,
    .read = read_kubernetes,
};
