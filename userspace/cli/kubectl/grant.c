#include "cli/control_view.h"
#include "cli/kubectl/command.h"
#include "cli/request.h"

static int parse(struct plugin_options *options, char **words, int count, struct error *error)
{
    if (!count)
        return error_set(error, -EINVAL, "name a pod");
    return plugin_options_take_pod(options, words[0], error)
               ?: request_take_rule(&options->request.rule, words + 1, count - 1, error);
}

static int run(const struct cluster *cluster, const char *verb)
{
    AUTO_JSON json_t *reply = plugin_ask_pod(cluster, verb, &cluster->options.request);

    return reply ? plugin_print_reply(cluster, reply, "name", control_view_grant) : EXIT_FAILED;
}

const struct plugin_command plugin_grant = {
    "grant",
    "Add a rule to a running pod, for a while or until it ends",
    "Usage: kubectl egressctl grant POD RULE [--for DURATION] [OPTIONS]\n"
    "\n"
    "Adds an allow rule: RULE is the text after the word 'allow'. It yields to 'deny' rules\n"
    "and to the ceiling.\n"
    "\n"
    "Options:\n" FOR_HELP AUTHOR_HELP JSON_HELP COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl grant agents/coder 'github.com tcp 22' --for 10m\n",
    "grant",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_FOR | TAKES_AUTHOR,
    parse,
    run,
};
