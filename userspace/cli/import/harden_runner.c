/* The allowed-endpoints of StepSecurity's Harden-Runner, in a GitHub Actions workflow. */
#include "base/alloc.h"
#include "cli/import/document.h"
#include "cli/import/hosts.h"
#include "cli/import/keys.h"

#define ACTION "step-security/harden-runner@"

static const struct host_dialect dialect = {
    .ports = "tcp 443", .takes_port = true, .denies_any_port = true, .wildcards = "*"};

static const struct key input_keys[] = {
    {"allowed-endpoints", KEY_TEXT},
    {"denied-endpoints", KEY_TEXT},

    /* A stored policy can add denials. */
    {"policy", KEY_RESTRICTS},
    {"use-policy-store", KEY_RESTRICTS},

    {"egress-policy", KEY_IGNORED},
    {"token", KEY_IGNORED},
    {"api-key", KEY_IGNORED},
    {"disable-telemetry", KEY_IGNORED},
    {"disable-sudo", KEY_IGNORED},
    {"disable-sudo-and-containers", KEY_IGNORED},
    {"disable-file-monitoring", KEY_IGNORED},
    {"exempt-files", KEY_IGNORED},
    {"deploy-on-self-hosted-vm", KEY_IGNORED},
    {0},
};

/* A job may have several such steps, each under its own condition. */
static void add_choices(json_t *choices, const char *job, const json_t *steps)
{
    for (size_t i = 0, found = 0; i < json_array_size(steps); i++) {
        const char *uses = json_text(json_array_get(steps, i), "uses");
        json_t *inputs = json_object_get(json_array_get(steps, i), "with");

        if (!uses || strncasecmp(uses, ACTION, strlen(ACTION)) != 0 ||
            !json_object_get(inputs, "allowed-endpoints"))
            continue;

        AUTO_FREE char *name = found++ ? xasprintf("%.100s/%zu", job, found) : xstrdup(job);

        json_object_set(choices, name, inputs);
    }
}

/* Why the agent would not open a wildcard, or NULL. `ports` has the port of each earlier one. */
static const char *wildcard_fault(const char *endpoint, json_t *ports)
{
    const char *colon = strchrnul(endpoint, ':');
    const char *port = *colon ? colon + 1 : "443";
    AUTO_FREE char *pattern = xasprintf("%.*s", (int)(colon - endpoint), endpoint);

    if (!strchr(pattern, '*'))
        return NULL;
    if (strchr(pattern, '*') != strrchr(pattern, '*'))
        return "Harden-Runner matches only one * in a name";
    if (!json_object_get(ports, pattern))
        json_object_set_new(ports, pattern, json_string(port));
    if (!json_has_text(ports, pattern, port))
        return "Harden-Runner opens only the first port that a wildcard is listed with";
    return NULL;
}

/* An expression has spaces in it, and what is inside, such as env.HOSTS, looks like a name. */
static void read_endpoints(struct import *import, enum import_verb verb, const char *endpoints)
{
    AUTO_FREE char *copy = xstrdup(endpoints ? endpoints : "");
    AUTO_JSON json_t *wildcard_ports = json_object();
    bool in_expression = false;
    char *rest = copy;

    for (const char *word; (word = hosts_take_word(&rest, ""));) {
        const char *open = strstr(word, "${{");
        const char *fault = verb == IMPORT_ALLOW ? wildcard_fault(word, wildcard_ports) : NULL;

        if (open)
            import_skip(import, verb, "${{ ... }}", "only GitHub knows its value");
        else if (!in_expression && fault)
            import_skip(import, verb, word, fault);
        else if (!in_expression)
            hosts_import(import, verb, word, &dialect);
        while (open && strstr(open + 1, "${{"))
            open = strstr(open + 1, "${{");
        in_expression = (open || in_expression) && !strstr(open ? open : word, "}}");
    }
}

static int read_harden_runner(struct import *import, struct error *error)
{
    AUTO_JSON json_t *documents = NULL;
    int result = document_read_yaml(import->text, &documents, error);

    if (result < 0)
        return result;

    const json_t *root = json_array_get(documents, 0);
    AUTO_JSON json_t *choices = json_object();
    json_t *jobs = json_object_get(root, "jobs"), *job, *inputs;
    const char *name;

    json_object_foreach(jobs, name, job)
        add_choices(choices, name, json_object_get(job, "steps"));

    /* A composite action, or steps copied out of a workflow. */
    add_choices(choices, "runs", json_object_get(json_object_get(root, "runs"), "steps"));
    add_choices(choices, "steps", json_is_array(root) ? root : json_object_get(root, "steps"));

    result = import_choose(import, choices, NULL, "jobs with allowed-endpoints", &inputs, error);
    if (result < 0)
        return result;
    keys_check_section(import, "with", inputs, input_keys);
    read_endpoints(import, IMPORT_ALLOW, json_text(inputs, "allowed-endpoints"));
    read_endpoints(import, IMPORT_DENY, json_text(inputs, "denied-endpoints"));
    return 0;
}

const struct import_format import_harden_runner = {
    .name = "harden-runner",
    .signature = "^[^#]*" ACTION,
    .takes_select = true,
    .read = read_harden_runner,
};
