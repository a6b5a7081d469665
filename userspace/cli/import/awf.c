/* gh-aw-firewall: its file of domains, or its configuration in JSON or YAML. */
#include "cli/import/document.h"
#include "cli/import/hosts.h"
#include "cli/import/keys.h"
#include "policy/text.h"

static const struct host_dialect dialect = {
    .ports = "tcp 80,443",
    .takes_url = true,
    .takes_dot = true,
    .bare_has_below = true,
    .refuses_catch_all = true,
    .denies_any_port = true,
    .double_star = DOUBLE_STAR_BELOW,
    .wildcards = "*",
};

static const struct key network_keys[] = {
    {"allowDomains", KEY_LIST},
    {"blockDomains", KEY_LIST},
    {"dnsServers", KEY_IGNORED},
    {"upstreamProxy", KEY_IGNORED},
    {"isolation", KEY_IGNORED},
    {"topologyAttach", KEY_IGNORED},
    {0},
};

static const struct key security_keys[] = {
    {"enableDlp", KEY_RESTRICTS},
    {"sslBump", KEY_IGNORED},
    {"legacySecurity", KEY_IGNORED},
    {"securityMode", KEY_IGNORED},
    {"enableHostAccess", KEY_IGNORED},
    {"allowHostPorts", KEY_IGNORED},
    {"allowHostServicePorts", KEY_IGNORED},
    {"difcProxy", KEY_IGNORED},
    {0},
};

static void read_domains(struct import *import)
{
    char *text = import->text;

    for (char *line; (line = policy_text_take_line(&text));) {
        line[strcspn(line, "#")] = '\0';
        for (const char *entry; (entry = strsep(&line, ","));)
            hosts_import(import, IMPORT_ALLOW, entry, &dialect);
    }
}

static int read_awf(struct import *import, struct error *error)
{
    if (!import_has_signature(&import_awf, import->text)) {
        read_domains(import);
        return 0;
    }

    AUTO_JSON json_t *documents = NULL;
    const int result = document_read_yaml(import->text, &documents, error);

    if (result < 0)
        return result;

    const json_t *config = json_array_get(documents, 0);
    const json_t *network = json_object_get(config, "network");

    if (!json_is_object(network) || json_array_size(documents) > 1)
        return error_set(error, -ENOENT, "it is not one document with a `network`");
    keys_check_section(import, "network", network, network_keys);
    keys_check_section(import, "security", json_object_get(config, "security"), security_keys);
    hosts_import_all(import, IMPORT_ALLOW, json_object_get(network, "allowDomains"), &dialect);
    hosts_import_all(import, IMPORT_DENY, json_object_get(network, "blockDomains"), &dialect);
    return 0;
}

const struct import_format import_awf = {
    .name = "awf",
    .signature = "^[^#]*(allow|block)Domains[\"' ]*:",
    .read = read_awf,
};
