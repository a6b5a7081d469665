#include <getopt.h>

#include "base/alloc.h"
#include "cli/created.h"
#include "cli/held_view.h"
#include "cli/output.h"
#include "cli/pending_view.h"
#include "cli/request.h"

/* NULL once it has printed the failure. */
static json_t *fetch(void *filter, bool as_json)
{
    json_t *requests = request_filtered("requests", filter);

    for (size_t i = 0; !as_json && i < json_array_size(requests); i++)
        output_qualify(json_array_get(requests, i), "sandbox");
    return requests;
}

static json_t *answer(void *filter, const json_t *request, bool approves)
{
    (void)filter;
    return REQUEST("POST", approves ? "requests/%s/approve" : "requests/%s/reject",
                   json_text(request, "id"));
}

static json_t *read_page(void *context, const json_t *request, json_int_t offset)
{
    AUTO_FREE char *path = xasprintf("requests/%%s/body?after=%lld", offset);

    (void)context;
    return REQUEST("GET", path, json_text(request, "id"));
}

static int show(const json_t *requests, const char *id, bool as_json, bool wants_body)
{
    const json_t *request;
    struct error error;
    size_t index;

    json_array_foreach(requests, index, request) {
        if (!json_has_text(request, "id", id))
            continue;
        if (wants_body)
            return held_view_print_body(request, read_page, NULL);
        if (as_json) {
            AUTO_JSON json_t *only = json_pack("[O]", request);

            return output_json(only);
        }
        pending_view_print_one(request, false, false);
        return EXIT_DONE;
    }
    return request_failed(error_set(&error, -ENOENT, "no request with the id '%.40s' waits", id),
                          &error);
}

/* A misspelt filter would read as if nothing waited. False once it has printed a failure. */
static bool note_no_match(const struct event_filter *filter)
{
    if (!filter->sandbox && !filter->labels.count)
        return true;

    AUTO_JSON json_t *sandboxes = request_filtered("sandboxes?stopped=true", filter);
    if (sandboxes && !json_array_size(sandboxes))
        log_message("no sandbox has %s", !filter->sandbox       ? "those labels"
                                         : filter->labels.count ? "that name and those labels"
                                                                : "that name");
    return sandboxes;
}

static int pending_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"follow", no_argument, NULL, 'f'},
        {"sandbox", required_argument, NULL, 'n'},
        {"label", required_argument, NULL, 'l'},
        {"body", no_argument, NULL, 'b'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(event_filter_clear) struct event_filter filter = {0};
    bool follows = false, wants_body = false, as_json = false;
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":hf", known, NULL)) != -1;) {
        int result = 0;

        if (option == 'f')
            follows = true;
        else if (option == 'n')
            result = request_take_sandbox(&filter, optarg, &error);
        else if (option == 'l')
            result = sandbox_label_parse(&filter.labels, optarg, &error);
        else if (option == 'b')
            wants_body = true;
        else if (option == 'j')
            as_json = true;
        else
            return option == 'h' ? command_help(&command_pending)
                                 : command_bad_option(&command_pending, option, argv);
        if (result < 0)
            return command_misuse(&command_pending, "%s", error.text);
    }

    const char *id = optind < argc && !follows ? argv[optind++] : NULL;

    if (optind < argc)
        return command_misuse(&command_pending, "unexpected argument '%s'", argv[optind]);
    if (wants_body && (!id || as_json))
        return command_misuse(&command_pending, "--body takes a request's id, and no other option");
    if (filter.sandbox)
        created_check_name(filter.sandbox);
    if (!note_no_match(&filter))
        return EXIT_FAILED;
    if (follows)
        return pending_view_follow(&(struct pending_source){fetch, answer, &filter}, as_json);

    AUTO_JSON json_t *requests = fetch(&filter, as_json);
    if (!requests)
        return EXIT_FAILED;
    if (id)
        return show(requests, id, as_json, wants_body);
    if (as_json)
        return output_json(requests);
    pending_view_print_all(requests);
    return EXIT_DONE;
}

const struct command command_pending = {
    .name = "pending",
    .summary = "List the requests that wait for an answer",
    .help = "Usage: egressctl pending [--sandbox NAME] [--label K=V] [--follow] [--json]\n"
            "       egressctl pending ID [--body | --json]\n"
            "\n"
            "Lists the requests that 'ask' rules have raised. 'approve' and 'reject' answer them.\n"
            "An HTTP request is shown as it would be sent, in brief; with its ID, at length.\n"
            "\n"
            "Options:\n"
            "  --sandbox NAME  only those of this sandbox, by name or id\n"
            "  --label K=V     only those of sandboxes with this label; repeats\n"
            "  -f, --follow    wait for more; on a terminal, ask about each\n"
            "  --body          print all of its body: escaped on a terminal, and else as it is\n"
            "  --json          print a JSON array, or with --follow one object a line\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  egressctl pending --follow\n",
    .main = pending_main,
};
