/* Codex's config.toml, and the requirements.toml that an administrator manages. */
#include <fnmatch.h>

#include "base/alloc.h"
#include "cli/import/codex_hooks.h"
#include "cli/import/codex_profile.h"
#include "cli/import/document.h"
#include "cli/import/hosts.h"
#include "cli/import/keys.h"

static const struct host_dialect dialect = {
    .ports = "tcp any",
    .takes_port = true,
    .denies_any_port = true,
    .double_star = DOUBLE_STAR_SELF,
    .wildcards = "*?",
};

static const struct key network_keys[] = {
    {"enabled", KEY_BOOLEAN},
    {"mode", KEY_TEXT},
    {"domains", KEY_MAPPING},
    {"allowed_domains", KEY_LIST},
    {"denied_domains", KEY_LIST},
    {"allow_local_binding", KEY_BOOLEAN},
    {"policy", KEY_MAPPING},
    {"mitm", KEY_CHECKED_LATER},

    {"managed_allowed_domains_only", KEY_IGNORED},
    {"danger_full_access_denylist_only", KEY_IGNORED},
    {"proxy_url", KEY_IGNORED},
    {"socks_url", KEY_IGNORED},
    {"admin_url", KEY_IGNORED},
    {"http_port", KEY_IGNORED},
    {"socks_port", KEY_IGNORED},
    {"enable_socks5", KEY_IGNORED},
    {"enable_socks5_udp", KEY_IGNORED},
    {"allow_upstream_proxy", KEY_IGNORED},
    {"unix_sockets", KEY_IGNORED},
    {"allow_unix_sockets", KEY_IGNORED},
    {"dangerously_allow_all_unix_sockets", KEY_IGNORED},
    {"dangerously_allow_non_loopback_proxy", KEY_IGNORED},
    {"dangerously_allow_non_loopback_admin", KEY_IGNORED},
    {"credential_broker", KEY_IGNORED},
    {"credentials", KEY_IGNORED},
    {"header_injections", KEY_IGNORED},
    {0},
};

/* The oldest versions kept these in a table of their own. */
static const struct key policy_keys[] = {
    {"allowed_domains", KEY_LIST},
    {"denied_domains", KEY_LIST},
    {"allow_local_binding", KEY_BOOLEAN},
    {"allow_unix_sockets", KEY_IGNORED},
    {0},
};

/* Which Codex reads a table. All tables deny, and only those of the first kind in a file allow. */
enum table_kind {
    TABLE_MANAGED,
    TABLE_CURRENT,
    TABLE_OLDER,
};

struct table {
    const char *name;
    enum table_kind kind;
    json_t *keys; /* NULL if the file lacks it */
};

struct reading {
    struct import *import;
    struct host_dialect dialect; /* of the allowed domains */
    json_t *hooked;              /* for each host that has hooks, their list */
    json_t *listed;     /* those of them that are allowed: true by name, false by a pattern */
    const char *closed; /* why the table's allowed domains are left out, or NULL */
};

/* Errs towards a match. */
static void note_covered(const struct reading *reading, const char *pattern)
{
    const char *host, *apex = pattern + (strncmp(pattern, "**.", 3) == 0 ? 3 : 0);
    json_t *hooks;

    json_object_foreach(reading->hooked, host, hooks) {
        if (!import_spend(reading->import, IMPORT_STEP + strlen(pattern) * strlen(host),
                          "it has too many hooks and patterns to compare"))
            return;
        if (fnmatch(pattern, host, 0) == 0 || fnmatch(apex, host, 0) == 0)
            json_object_set_new(reading->listed, host, json_false());
    }
}

static void allow_domain(const struct reading *reading, const char *host)
{
    AUTO_FREE char *key = codex_hooks_key(host);

    if (reading->closed) {
        import_skip(reading->import, IMPORT_ALLOW, "the allowed domains", reading->closed);
        return;
    }
    if (strpbrk(key, "*?"))
        note_covered(reading, key);
    if (!json_object_get(reading->hooked, key))
        hosts_import(reading->import, IMPORT_ALLOW, host, &reading->dialect);
    else if (!json_object_get(reading->listed, key) && !strchr(host, ':'))
        json_object_set_new(reading->listed, key, json_true());
}

/* Allows add up, so beside a pattern's rule only a denial keeps the other requests from a host. */
static void import_hooks(const struct reading *reading, bool has_one_source)
{
    const char *host;
    json_t *hooks;

    json_object_foreach(reading->hooked, host, hooks) {
        const json_t *listed = json_object_get(reading->listed, host);

        if (json_is_true(listed) && has_one_source && !reading->dialect.refuses_tls &&
            !strpbrk(host, "*?")) {
            codex_hooks_import(reading->import, host, hooks, reading->dialect.methods);
            continue;
        }
        hosts_import(reading->import, IMPORT_DENY, host, &dialect);
        import_skip(reading->import, IMPORT_ALLOW, host,
                    "its hooks are imported only from one table, and if it is allowed by its own "
                    "name and by no pattern");
    }
}

static void read_domains(const struct reading *reading, const json_t *table)
{
    struct import *import = reading->import;
    const json_t *allowed = json_object_get(table, "allowed_domains");
    json_t *domains = json_object_get(table, "domains"), *permission;
    const char *host;

    for (size_t i = 0; i < json_array_size(allowed); i++) {
        host = json_string_value(json_array_get(allowed, i));
        if (host)
            allow_domain(reading, host);
        else
            import_skip(import, IMPORT_ALLOW, "an item of allowed_domains", "it is not a string");
    }
    hosts_import_all(import, IMPORT_DENY, json_object_get(table, "denied_domains"), &dialect);
    json_object_foreach(domains, host, permission) {
        if (!json_is_string(permission))
            import_skip(import, IMPORT_DENY, host, "a host with dots needs quotes in TOML");
        else if (json_has_text(domains, host, "allow"))
            allow_domain(reading, host);
        else
            hosts_import(import, IMPORT_DENY, host, &dialect);
    }
    if (json_is_true(json_object_get(table, "allow_local_binding")))
        import_skip(import, IMPORT_ALLOW, "allow_local_binding",
                    "add `private` to each name that needs a private address");
}

/* Why no allowed domain can be imported, or NULL. `tables` starts at the first that is there. */
static const char *why_closed(const struct table *tables, enum codex_access access)
{
    /* The current tables only limit a network that the sandbox has. The others can give it one. */
    if (access == CODEX_ACCESS_UNSET && tables->kind != TABLE_CURRENT &&
        json_is_true(json_object_get(tables->keys, "enabled")))
        access = CODEX_ACCESS_ON;
    if (access != CODEX_ACCESS_ON)
        return "the network is off; Codex needs `enabled = true` in the selected profile's "
               "network, or `network_access = true`";
    for (const struct table *table = tables; table->name; table++)
        if (json_object_get(table->keys, "mode") && !json_has_text(table->keys, "mode", "full") &&
            !json_has_text(table->keys, "mode", "limited"))
            return "`mode` is neither full nor limited";
    return NULL;
}

/* Older versions refuse HTTPS in limited mode unless `mitm` is on. Newer ones turn it on. */
static struct host_dialect allowed_dialect(const struct table *tables)
{
    struct host_dialect allowed = dialect;

    for (const struct table *table = tables; table->name; table++) {
        const json_t *mitm = json_object_get(table->keys, "mitm");
        const json_t *is_on = json_is_object(mitm) ? json_object_get(mitm, "enabled") : mitm;

        if (!json_has_text(table->keys, "mode", "limited"))
            continue;
        allowed.methods = CODEX_LIMITED_METHODS;
        allowed.refuses_tls |= is_on ? !json_is_true(is_on) : table->kind == TABLE_OLDER;
    }
    return allowed;
}

static void read_tables(struct import *import, const struct table *tables, enum codex_access access)
{
    AUTO_JSON json_t *hooked = json_object();
    AUTO_JSON json_t *listed = json_object();
    struct reading reading = {import, allowed_dialect(tables), hooked, listed,
                              why_closed(tables, access)};
    size_t hook_tables = 0;

    for (const struct table *table = tables; table->name; table++) {
        const json_t *mitm = json_object_get(table->keys, "mitm");

        keys_check_section(import, table->name, table->keys, network_keys);
        keys_check_section(import, "policy", json_object_get(table->keys, "policy"), policy_keys);
        codex_hooks_gather(import, mitm, hooked);
        hook_tables += json_object_size(json_object_get(mitm, "hooks")) > 0;
    }
    for (const struct table *table = tables; table->name; table++) {
        if (!reading.closed && table != tables &&
            (table->kind != tables->kind || table->kind == TABLE_OLDER))
            reading.closed = "they are in a second network table, and only the first is imported";
        read_domains(&reading, table->keys);
        read_domains(&reading, json_object_get(table->keys, "policy"));
    }
    import_hooks(&reading, hook_tables == 1);
}

static int read_codex(struct import *import, struct error *error)
{
    AUTO_JSON json_t *config = NULL;
    CLEANUP(codex_profile_clear) struct codex_profile profile = {0};
    int result = document_read_toml(import->text, &config, error);

    if (result == 0)
        result = codex_profile_select(import, config, &profile, error);
    if (result < 0)
        return result;

    json_t *feature = json_object_get(json_object_get(config, "features"), "network_proxy");
    const struct table tables[] = {
        {"experimental_network", TABLE_MANAGED, json_object_get(config, "experimental_network")},
        {"permissions.NAME.network", TABLE_CURRENT, profile.network},
        {"features.network_proxy", TABLE_CURRENT, json_is_boolean(feature) ? NULL : feature},
        {"permissions.network", TABLE_OLDER, codex_profile_older_table(config)},
        {"network", TABLE_OLDER, json_object_get(config, "network")},
        {"network_proxy", TABLE_OLDER, json_object_get(config, "network_proxy")},
        {0},
    };
    const struct table *first = tables;

    while (first->name && !first->keys)
        first++;
    if (!first->name && profile.access == CODEX_ACCESS_UNSET)
        return error_set(error, -ENOENT, "it has no network settings");
    if (first->name)
        read_tables(import, first, profile.access);
    if (profile.access == CODEX_ACCESS_ON && !import->rules && !import->skipped)
        import_skip(import, IMPORT_ALLOW, "the network", "it is on, but no domain is listed");
    return 0;
}

const struct import_format import_codex = {
    .name = "codex",
    .signature = "^[ \t]*(\\[[ \t]*(permissions|network|features|experimental_network|sandbox_work)"
                 "|(default_permissions|sandbox_mode)[ \t]*="
                 "|(permissions|features|experimental_network)\\.[^#]*=)",
    .takes_select = true,
    .read = read_codex,
};
