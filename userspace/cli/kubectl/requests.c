/* `pending`, `approve` and `reject`. */
#include "base/alloc.h"
#include "cli/control_view.h"
#include "cli/held_view.h"
#include "cli/kubectl/command.h"
#include "cli/output.h"
#include "cli/pending_view.h"

#define STEP_MS 1000

static int open_fleet(const struct cluster *cluster, struct fleet *fleet, struct error *error)
{
    const struct node_request *given = &cluster->options.request;

    *fleet = (struct fleet){.cluster = cluster,
                            "view",
                            {.pod = given->pod,
                             .labels = given->labels,
                             .follows = given->follows,
                             .wants_requests = true},
                            given->follows ? REACH_AGENTS : REACH_PODS};
    return fleet_open(fleet, error);
}

static json_t *gather(const struct fleet *fleet, bool as_json)
{
    json_t *all = json_array(), *request;
    size_t index;

    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        json_array_foreach(node->requests, index, request)
            json_array_append_new(all, as_json ? json_incref(request)
                                               : node_item_for_people(request, "sandbox"));
    return all;
}

static json_t *find_so_far(const struct fleet *fleet, const char *id)
{
    json_t *request;
    size_t index;

    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        json_array_foreach(node->requests, index, request)
            if (json_has_text(request, "id", id))
                return json_incref(request);
    return NULL;
}

/* An answer does not wait for other nodes than its own. NULL once it has printed the failure. */
static json_t *find(const struct cluster *cluster, struct fleet *fleet)
{
    const char *id = cluster->options.request.request_id;
    AUTO_FREE char *scope = cluster_describe_scope(cluster);
    json_t *request = NULL;
    struct error error;
    int result = open_fleet(cluster, fleet, &error);

    for (bool is_busy = result == 0; is_busy && !request;) {
        is_busy = fleet_step(fleet, STEP_MS);
        request = find_so_far(fleet, id);
    }
    if (request)
        return request;
    if (result == 0)
        result =
            error_set(&error, -ENOENT, "no request with the id '%.40s' waits in %s", id, scope);
    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        if (node->fault)
            result =
                error_set(&error, -EAGAIN, "no node that answered has the request '%.40s'", id);
    plugin_failed(fleet, result, &error);
    return NULL;
}

/* NULL once it has printed the failure. */
static json_t *ask_about(struct fleet *fleet, const json_t *request, const char *verb,
                         struct node_request question)
{
    const struct node *node = node_get(&fleet->nodes, json_text(request, "node"));
    json_t *reply = NULL;
    struct error error;

    question.request_id = (char *)json_text(request, "id");
    question.sandbox_id = (char *)json_text(request, "sandbox_id");

    const int result =
        fleet_ask_one(fleet->cluster, node->name, node->agent, verb, &question, &reply, &error);

    if (result < 0)
        plugin_failed(fleet, result, &error);
    return reply;
}

static json_t *read_page(void *fleet, const json_t *request, json_int_t offset)
{
    json_t *page = ask_about(fleet, request, "view",
                             (struct node_request){.wants_body = true, .after = (uint64_t)offset});

    if (page && !json_text(page, "body"))
        json_object_set_new(page, "body", json_string(""));
    if (json_number_at(page, "next") <= offset)
        json_object_del(page, "next");
    return page;
}

static json_t *fetch(void *fleet, bool as_json)
{
    fleet_step(fleet, 0);
    plugin_report_lines(fleet);
    return gather(fleet, as_json);
}

static json_t *answer(void *fleet, const json_t *request, bool approves)
{
    return ask_about(fleet, request, approves ? "approve" : "reject", (struct node_request){0});
}

static int show_one(const struct cluster *cluster)
{
    CLEANUP(fleet_clear) struct fleet fleet = {0};
    AUTO_JSON json_t *request = find(cluster, &fleet);

    if (!request)
        return EXIT_FAILED;
    if (cluster->options.request.wants_body)
        return held_view_print_body(request, read_page, &fleet);

    AUTO_JSON json_t *shown = node_item_for_people(request, "sandbox"),
                     *only = json_pack("[O]", request);

    if (cluster->options.as_json)
        return output_json(only);
    pending_view_print_one(shown, false, false);
    return EXIT_DONE;
}

static int run_pending(const struct cluster *cluster, const char *verb)
{
    const struct plugin_options *options = &cluster->options;
    CLEANUP(fleet_clear) struct fleet fleet = {0};
    struct error error;

    (void)verb;
    if (options->request.request_id)
        return show_one(cluster);

    const int result = open_fleet(cluster, &fleet, &error);

    if (result < 0)
        return plugin_failed(&fleet, result, &error);
    if (options->request.follows)
        return pending_view_follow(&(struct pending_source){fetch, answer, &fleet},
                                   options->as_json);
    fleet_finish(&fleet);

    AUTO_JSON json_t *requests = gather(&fleet, options->as_json);
    const bool is_failing = fleet_report(&fleet, options->as_json ? requests : NULL);

    if (options->as_json)
        output_json(requests);
    else
        pending_view_print_all(requests);
    return is_failing ? EXIT_FAILED : EXIT_DONE;
}

static int run_answer(const struct cluster *cluster, const char *verb)
{
    CLEANUP(fleet_clear) struct fleet fleet = {0};
    AUTO_JSON json_t *request = find(cluster, &fleet);
    AUTO_JSON json_t *reply =
        request ? ask_about(&fleet, request, verb, cluster->options.request) : NULL;

    return reply ? plugin_print_reply(cluster, reply, "sandbox", control_view_answer) : EXIT_FAILED;
}

static int parse_id(struct plugin_options *options, char **words, int count, struct error *error)
{
    if (!count)
        return error_set(error, -EINVAL,
                         "give a request's id; 'kubectl egressctl pending' shows them");
    string_set(&options->request.request_id, words[0]);
    return plugin_parse_none(options, words + 1, count - 1, error);
}

static int parse_pending(struct plugin_options *options, char **words, int count,
                         struct error *error)
{
    if (options->request.wants_body && (!count || options->as_json))
        return error_set(error, -EINVAL, "--body takes a request's id, and no --json");
    return count && !options->request.follows ? parse_id(options, words, count, error)
                                              : plugin_parse_none(options, words, count, error);
}

const struct plugin_command plugin_pending = {
    "pending",
    "List the requests that wait for an answer",
    "Usage: kubectl egressctl pending [OPTIONS]\n"
    "       kubectl egressctl pending ID [--body | --json]\n"
    "\n"
    "Lists the requests that 'ask' rules have raised, or shows one at length.\n"
    "\n"
    "Options:\n"
    "  -f, --follow                wait for more; on a terminal, ask about each\n"
    "  --sandbox POD               only those of this pod\n" LABEL_HELP
    "  --body                      print all of an HTTP request's body\n" JSON_HELP
        COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl pending -A\n",
    "view",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_LABELS | TAKES_SANDBOX | TAKES_FOLLOW | TAKES_BODY,
    parse_pending,
    run_pending,
};

const struct plugin_command plugin_approve = {
    "approve",
    "Allow what a pod asked for",
    "Usage: kubectl egressctl approve ID [--for DURATION] [OPTIONS]\n"
    "\n"
    "Grants the name that a pod asked for, or lets one HTTP request go. With --for, an HTTP\n"
    "request's verb and path are granted too.\n"
    "\n"
    "Options:\n" FOR_HELP AUTHOR_HELP JSON_HELP COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl approve -n agents 5f0c19a2e7d4 --for 1h\n",
    "approve",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_FOR | TAKES_AUTHOR,
    parse_id,
    run_answer,
};

const struct plugin_command plugin_reject = {
    "reject",
    "Refuse what a pod asked for",
    "Usage: kubectl egressctl reject ID [OPTIONS]\n"
    "\n"
    "Denies the name until the request would have expired. An HTTP request gets a 403.\n"
    "\n"
    "Options:\n" AUTHOR_HELP JSON_HELP COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl reject -n agents 5f0c19a2e7d4\n",
    "reject",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_AUTHOR,
    parse_id,
    run_answer,
};
