/* The settings of Claude Code, and of its sandbox-runtime. */
#include "base/alloc.h"
#include "cli/import/document.h"
#include "cli/import/hosts.h"
#include "cli/import/keys.h"

#define FETCH_RULE "WebFetch(domain:"

static const struct host_dialect dialect = {.ports = "tcp any", .takes_port = true};

static const struct key network_keys[] = {
    {"allowedDomains", KEY_LIST},
    {"deniedDomains", KEY_LIST},

    /* Each hands requests to a proxy or a callback whose rules are not in the file. */
    {"httpProxyPort", KEY_RESTRICTS},
    {"socksProxyPort", KEY_RESTRICTS},
    {"mitmProxy", KEY_RESTRICTS},
    {"filterRequest", KEY_RESTRICTS},

    {"deniedDomainReasons", KEY_IGNORED},
    {"strictAllowlist", KEY_IGNORED},
    {"allowManagedDomainsOnly", KEY_IGNORED},
    {"allowUnixSockets", KEY_IGNORED},
    {"allowAllUnixSockets", KEY_IGNORED},
    {"allowLocalBinding", KEY_IGNORED},
    {"allowMachLookup", KEY_IGNORED},
    {"tlsTerminate", KEY_IGNORED},
    {"parentProxy", KEY_IGNORED},

    /* JSON has no comments, so people write them as keys. */
    {"//", KEY_IGNORED},
    {"$comment", KEY_IGNORED},
    {"_comment", KEY_IGNORED},
    {0},
};

/* Claude Code's sandbox takes domains from these rules too, but their subject is one tool. */
static void read_fetch_rules(struct import *import, enum import_verb verb, const json_t *rules)
{
    if (rules && !json_is_array(rules))
        import_skip(import, verb, "in permissions", "it is not a list");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *rule = json_string_value(json_array_get(rules, i));

        if (!rule || strncmp(rule, FETCH_RULE, strlen(FETCH_RULE)) != 0)
            continue;

        AUTO_FREE char *host = xstrdup(rule + strlen(FETCH_RULE));

        host[strcspn(host, ")")] = '\0';
        if (verb == IMPORT_DENY)
            hosts_import(import, verb, host, &dialect);
        else
            import_skip(import, verb, rule, "a rule would open it to every program");
    }
}

static int read_claude(struct import *import, struct error *error)
{
    AUTO_JSON json_t *settings = NULL;
    const int result = document_read_json(import->text, &settings, error);

    if (result < 0)
        return result;

    const json_t *outer = json_object_get(settings, "network");
    const json_t *inner = json_object_get(json_object_get(settings, "sandbox"), "network");
    const json_t *permissions = json_object_get(settings, "permissions");

    if (!json_is_object(inner) && !json_is_object(outer))
        return error_set(error, -ENOENT, "it has neither `network` nor `sandbox.network`");
    keys_check_section(import, "sandbox.network", inner, network_keys);
    keys_check_section(import, "network", outer, network_keys);
    hosts_import_all(import, IMPORT_ALLOW, json_object_get(inner ? inner : outer, "allowedDomains"),
                     &dialect);
    hosts_import_all(import, IMPORT_DENY, json_object_get(inner, "deniedDomains"), &dialect);
    hosts_import_all(import, IMPORT_DENY, json_object_get(outer, "deniedDomains"), &dialect);
    read_fetch_rules(import, IMPORT_ALLOW, json_object_get(permissions, "allow"));
    read_fetch_rules(import, IMPORT_DENY, json_object_get(permissions, "deny"));
    return 0;
}

const struct import_format import_claude = {
    .name = "claude",
    .signature = "^[^#]*\"((allowed|denied)Domains|sandbox|permissions)\"[ \t]*:",
    .read = read_claude,
};
