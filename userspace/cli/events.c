#include <getopt.h>
#include <signal.h>
#include <string.h>

#include "base/duration.h"
#include "cli/event_view.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/trail.h"
#include "events/summary.h"
#include "events/text.h"

struct events_options {
    struct trail_query query;
    int64_t since;
    bool summary;
    bool as_json;
    bool colour;
};

static void options_clear(struct events_options *options)
{
    event_filter_clear(&options->query.filter);
}

static void print_event(const struct events_options *options, struct trail *trail,
                        const json_t *event)
{
    /* Only a request reads otherwise after the end, so no other event needs the look ahead. */
    const bool has_ended = json_text(event, "request_id") && trail_has_ended(trail, event);

    event_view_print(event, has_ended ? NULL : "egressctl", options->colour);
}

/* Prints the events that there are, or adds them to `groups`. Returns 1 if it took any, else 0. */
static int take_events(const struct events_options *options, struct trail *trail, json_t *groups,
                       struct error *error)
{
    bool has_any = false;
    int result;

    for (const char *line; (result = trail_next(trail, &line, error)) > 0;) {
        AUTO_JSON json_t *event = json_loads(line, 0, NULL);

        if (!event_is_since(event, options->since))
            continue;
        has_any = true;
        output_qualify(event, "sandbox");
        if (options->summary)
            summary_add(groups, event);
        else if (options->as_json)
            puts(line);
        else
            print_event(options, trail, event);
    }
    return result < 0 ? result : has_any;
}

static void note_no_match(const struct event_filter *filter)
{
    AUTO_FREE char *name = text_escape(filter->sandbox);

    if (filter->sandbox)
        log_message("no event so far is of a sandbox named '%s'%s", name,
                    filter->labels.count ? " with those labels" : "");
    else if (filter->labels.count)
        log_message("no event so far is of a sandbox with those labels");
}

static int show(const struct events_options *options)
{
    CLEANUP(trail_closep) struct trail *trail = NULL;
    AUTO_JSON json_t *groups = json_object();
    struct error error;
    int result = trail_open(&options->query, &trail, &error);

    if (result < 0)
        return request_failed(result, &error);

    signal(SIGPIPE, SIG_DFL);
    result = take_events(options, trail, groups, &error);
    if (result == 0 && !options->since && !options->query.has_after)
        note_no_match(&options->query.filter);
    while (result >= 0 && options->query.follows && trail_wait(trail))
        result = take_events(options, trail, groups, &error);
    if (result < 0)
        return request_failed(result, &error);
    return options->summary ? event_view_print_summary(groups, options->as_json) : EXIT_DONE;
}

static int parse_after(const char *text, struct events_options *options, struct error *error)
{
    options->query.after = strtoull(text, NULL, 10);
    options->query.has_after = true;
    if (!*text || text[strspn(text, "0123456789")] || options->query.after >= INT64_MAX)
        return error_set(error, -EINVAL, "--after takes the seq of an event, not '%s'", text);
    return 0;
}

static int events_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"follow", no_argument, NULL, 'f'},
        {"sandbox", required_argument, NULL, 'n'},
        {"since", required_argument, NULL, 's'},
        {"after", required_argument, NULL, 'a'},
        {"summary", no_argument, NULL, 'u'},
        {"json", no_argument, NULL, 'j'},
        {"label", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(options_clear) struct events_options options = {.colour = event_view_wants_colour()};
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":fh", known, NULL)) != -1;) {
        int result = 0;

        if (option == 'f')
            options.query.follows = true;
        else if (option == 'n')
            result = request_take_sandbox(&options.query.filter, optarg, &error);
        else if (option == 'l')
            result = sandbox_label_parse(&options.query.filter.labels, optarg, &error);
        else if (option == 's')
            result = duration_parse_moment(optarg, &options.since, &error);
        else if (option == 'a')
            result = parse_after(optarg, &options, &error);
        else if (option == 'u')
            options.summary = true;
        else if (option == 'j')
            options.as_json = true;
        else if (option == 'h')
            return command_help(&command_events);
        else
            return command_bad_option(&command_events, option, argv);
        if (result < 0)
            return command_misuse(&command_events, "%s", error.text);
    }
    if (optind < argc)
        return command_misuse(&command_events, "unexpected argument '%s'", argv[optind]);
    if (options.summary && options.query.follows)
        return command_misuse(&command_events, "--summary needs an end, so it cannot --follow");
    return show(&options);
}

const struct command command_events = {
    .name = "events",
    .summary = "Print the audit trail",
    .help = "Usage: egressctl events [OPTIONS]\n"
            "\n"
            "Prints the events so far, oldest first, from the rotated files too.\n"
            "\n"
            "Options:\n"
            "  -f, --follow    then wait for more\n"
            "  --sandbox NAME  only those of this sandbox, by name or id\n"
            "  --label K=V     only those of sandboxes with this label; repeats\n"
            "  --since T       only those since a duration ago (10m) or an RFC 3339 time\n"
            "  --after SEQ     only those after the event with this seq, to resume there\n"
            "  --summary       print each destination's count and the rule that would allow it\n"
            "  --json          print one JSON object a line, or the summary as an array\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  egressctl events --follow --since 10m --sandbox agent\n",
    .main = events_main,
};
