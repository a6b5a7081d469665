#include "cli/kubectl/command.h"
#include "cli/kubectl/watch_source.h"
#include "cli/request.h"
#include "cli/watch/screen.h"

static int run(const struct cluster *cluster, const char *verb)
{
    static struct watch_options options = {.is_remote = true};
    const struct node_request *request = &cluster->options.request;
    struct source *source;
    struct error error;
    const int result = watch_source_open(cluster, &source, &error);

    (void)verb;
    options.name = request->pod;
    options.labels = request->labels;
    options.seconds = request->seconds ?: WATCH_DEFAULT_SECONDS;
    return result < 0 ? request_failed(result, &error) : screen_run(&options, source);
}

const struct plugin_command plugin_watch = {
    "watch",
    "See what pods do, live, and answer them with one key",
    "Usage: kubectl egressctl watch [POD] [OPTIONS]\n"
    "\n"
    "Shows the pods, their traffic, their requests and denials, and what waits for an answer.\n"
    "One key approves, rejects, grants or locks down; '?' lists the keys.\n"
    "\n"
    "Options:\n" LABEL_HELP
    "  --for DURATION              how long the keys 't' and 'g' allow for (10m)\n" AUTHOR_HELP
        COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl watch -n agents\n",
    "view",
    TAKES_NAMESPACE | TAKES_LABELS | TAKES_FOR | TAKES_AUTHOR,
    plugin_parse_pod,
    run,
};
