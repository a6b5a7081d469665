/* The allowed-endpoints of StepSecurity's Harden-Runner, in a GitHub Actions workflow. */
#include "base/alloc.h"
#include "cli/import/document.h"
#include "cli/import/hosts.h"

#define ACTION "step-security/harden-runner"

static const struct host_dialect dialect = {.ports = "tcp 443", .takes_port = true};

static json_t *find_endpoints(const json_t *steps)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const char *uses = json_text(step, "uses");

        if (uses && strncasecmp(uses, ACTION, strlen(ACTION)) == 0)
            return json_object_get(json_object_get(step, "with"), "allowed-endpoints");
    }
    return NULL;
}

/* An expression has spaces in it, and what is inside, such as env.HOSTS, looks like a name. */
static void read_endpoints(struct import *import, const char *endpoints)
{
    AUTO_FREE char *copy = xstrdup(endpoints);
    bool in_expression = false;
    char *rest = copy;

    for (const char *word; (word = hosts_take_word(&rest, ""));) {
        const char *open = strstr(word, "${{");

        if (open)
            import_skip(import, IMPORT_ALLOW, "${{ ... }}", "only GitHub knows its value");
        else if (!in_expression)
            hosts_import(import, IMPORT_ALLOW, word, &dialect);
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
    AUTO_JSON json_t *lists = json_object();
    json_t *jobs = json_object_get(root, "jobs"), *job, *endpoints;
    const char *name;

    json_object_foreach(jobs, name, job)
        json_object_set(lists, name, find_endpoints(json_object_get(job, "steps")));

    /* A composite action, or steps copied out of a workflow. */
    json_object_set(lists, "runs",
                    find_endpoints(json_object_get(json_object_get(root, "runs"), "steps")));
    json_object_set(lists, "steps",
                    find_endpoints(json_is_array(root) ? root : json_object_get(root, "steps")));

    result = import_choose(import, lists, NULL, "jobs with allowed-endpoints", &endpoints, error);
    if (result < 0)
        return result;
    if (!json_is_string(endpoints))
        return error_set(error, -EINVAL, "its allowed-endpoints is not a string");
    read_endpoints(import, json_string_value(endpoints));
    return 0;
}

const struct import_format import_harden_runner = {
    .name = "harden-runner",
    .signature = "^[^#]*" ACTION "@",
    .takes_select = true,
    .read = read_harden_runner,
};
