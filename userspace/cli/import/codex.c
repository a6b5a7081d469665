/* Codex's config.toml. */
#include "cli/import/document.h"
#include "cli/import/hosts.h"

#define MAX_ANCESTORS 32

static const struct host_dialect dialect = {
    .ports = "tcp any", .double_has_self = true, .wildcards = "*?"};

/* Merges a profile into `merged` after those that it extends, whose keys it overrides. */
static int inherit(const json_t *profiles, const json_t *profile, int depth, json_t *merged,
                   struct error *error)
{
    const char *parent = json_text(profile, "extends");

    /* A colon starts the name of a built-in profile, and those list no domain. */
    if (parent && *parent != ':') {
        if (!json_object_get(profiles, parent) || depth == MAX_ANCESTORS)
            return error_set(error, -EINVAL,
                             "a profile extends '%s', which is not in this file or extends itself",
                             parent);

        const int result =
            inherit(profiles, json_object_get(profiles, parent), depth + 1, merged, error);
        if (result < 0)
            return result;
    }

    AUTO_JSON json_t *network = json_deep_copy(json_object_get(profile, "network"));

    json_object_update_recursive(merged, network);
    return 0;
}

static void read_network(struct import *import, json_t *network, bool may_allow)
{
    const json_t *older = json_object_get(network, "policy");
    const json_t *lists = older ? older : network;
    json_t *domains = json_object_get(network, "domains"), *permission;
    const char *host;

    if (!may_allow && (domains || json_object_get(lists, "allowed_domains"))) {
        import_skip(import, IMPORT_ALLOW, "the allowed domains of a second network table",
                    "only one table is imported");
    } else if (may_allow && json_is_false(json_object_get(network, "enabled"))) {
        import_skip(import, IMPORT_ALLOW, "enabled = false",
                    "its allowed domains are not in force");
        may_allow = false;
    } else if (may_allow && json_object_get(network, "mode") &&
               !json_has_text(network, "mode", "full")) {
        import_skip(import, IMPORT_ALLOW, "the allowed domains",
                    "`mode` limits their HTTP methods, and a rule would allow every method");
        may_allow = false;
    }
    if (may_allow)
        hosts_import_all(import, IMPORT_ALLOW, json_object_get(lists, "allowed_domains"), &dialect);
    hosts_import_all(import, IMPORT_DENY, json_object_get(lists, "denied_domains"), &dialect);
    json_object_foreach(domains, host, permission) {
        if (!json_is_string(permission))
            import_skip(import, IMPORT_DENY, host, "a host with dots needs quotes in TOML");
        else if (!json_has_text(domains, host, "allow"))
            hosts_import(import, IMPORT_DENY, host, &dialect);
        else if (may_allow)
            hosts_import(import, IMPORT_ALLOW, host, &dialect);
    }
    if (json_is_true(json_object_get(lists, "allow_local_binding")))
        import_skip(import, IMPORT_ALLOW, "allow_local_binding",
                    "add `private` to each name that needs a private address");
}

static int read_codex(struct import *import, struct error *error)
{
    AUTO_JSON json_t *config = NULL;
    int result = document_read_toml(import->text, &config, error);

    if (result < 0)
        return result;

    AUTO_JSON json_t *profiles = json_copy(json_object_get(config, "permissions"));
    AUTO_JSON json_t *chosen = NULL;

    json_object_del(profiles, "network");
    if (json_object_size(profiles) > 0 || import->select) {
        json_t *profile;

        chosen = json_object();
        result = import_choose(import, profiles, json_text(config, "default_permissions"),
                               "permission profiles", &profile, error);
        if (result == 0)
            result = inherit(profiles, profile, 0, chosen, error);
        if (result < 0)
            return result;
    }

    /* Codex has moved this table between versions. The first allows, and all of them deny. */
    json_t *const tables[] = {
        chosen,
        json_object_get(json_object_get(config, "features"), "network_proxy"),
        json_object_get(json_object_get(config, "permissions"), "network"),
        json_object_get(config, "network"),
        json_object_get(config, "network_proxy"),
    };
    size_t found = 0;

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (json_is_object(tables[i]))
            read_network(import, tables[i], found++ == 0);
    return found ? 0 : error_set(error, -ENOENT, "it has no network settings");
}

const struct import_format import_codex = {
    .name = "codex",
    .signature = "^[ \t]*(\\[[ \t]*(permissions|network|features)|default_permissions[ \t]*=)",
    .takes_select = true,
    .read = read_codex,
};
