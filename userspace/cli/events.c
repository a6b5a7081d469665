#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "api/client.h"
#include "base/duration.h"
#include "base/paths.h"
#include "cli/output.h"
#include "cli/request.h"
#include "events/describe.h"
#include "events/endings.h"
#include "events/reader.h"
#include "events/summary.h"
#include "events/text.h"

#define RED "\033[31m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

struct events_options {
    const char *sandbox;
    int64_t since;
    uint64_t after;
    bool has_after;
    bool follow;
    bool summary;
    bool as_json;
    bool colour;
};

static bool is_wanted(const struct events_options *options, const json_t *event)
{
    const char *time = json_text(event, "last_time") ?: json_text(event, "time");
    int64_t ns;

    if (!time || duration_parse_rfc3339(time, &ns) < 0 || ns < options->since)
        return false;

    /* A loss with no sandbox may have been any one's. */
    return !options->sandbox || !json_text(event, "sandbox") ||
           eventreader_is_about(event, options->sandbox);
}

static bool wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

    return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static const char *colour_of(const json_t *event)
{
    if (json_has_text(event, "verdict", "deny") || json_has_text(event, "type", "lost"))
        return RED;
    return json_text(event, "verdict") && !json_has_text(event, "verdict", "allow") ? YELLOW : "";
}

static void print_event(const struct events_options *options, struct endings *endings,
                        const json_t *event)
{
    /* Only a request reads otherwise after the end, so no other event needs the look ahead. */
    const bool has_ended = json_text(event, "request_id") && endings_follow(endings, event);
    AUTO_FREE char *sandbox = text_escape(json_text(event, "sandbox"));
    AUTO_FREE char *time = text_escape(json_text(event, "time"));
    AUTO_FREE char *description = has_ended ? describe_ended_event(event) : describe_event(event);
    const char *colour = options->colour ? colour_of(event) : "";

    printf("%.19sZ %s%s%s%s%s\n", time, sandbox, *sandbox ? ": " : "", colour, description,
           *colour ? PLAIN : "");
}

static int print_summary(const struct events_options *options, json_t *groups)
{
    AUTO_JSON json_t *rows = summary_rows(groups);
    if (options->as_json)
        return output_json(rows);

    AUTO_JSON json_t *table = json_pack("[[ssssss]]", "COUNT", "SANDBOX", "VERDICT", "DESTINATION",
                                        "REASON", "RULE THAT WOULD ALLOW IT");
    const json_t *row;
    size_t index;

    json_array_foreach(rows, index, row) {
        json_array_append_new(
            table, json_pack("[Isssss]", json_number_at(row, "count"),
                             json_text(row, "sandbox") ?: "-", json_text(row, "verdict") ?: "-",
                             json_text(row, "destination") ?: "-",
                             json_text(row, "incidental") ?: json_text(row, "reason") ?: "-",
                             json_text(row, "allow") ?: json_text(row, "remedy") ?: "-"));
    }
    output_table(table, "");
    return EXIT_DONE;
}

/* Prints the events that there are, or adds them to `groups`. Returns whether it took any. */
static bool take_events(const struct events_options *options, struct eventreader *reader,
                        struct endings *endings, json_t *groups)
{
    uint64_t previous = eventreader_seq(reader);
    bool has_any = false;

    for (const char *line; (line = eventreader_next(reader)); previous = eventreader_seq(reader)) {
        AUTO_JSON json_t *event = json_loads(line, 0, NULL);

        if ((previous || options->has_after) && eventreader_seq(reader) != previous + 1)
            log_message("events %" PRIu64 " to %" PRIu64 " are no longer in the files",
                        previous + 1, eventreader_seq(reader) - 1);
        if (!is_wanted(options, event))
            continue;
        has_any = true;
        if (options->summary)
            summary_add(groups, event);
        else if (options->as_json)
            puts(line);
        else
            print_event(options, endings, event);
    }
    return has_any;
}

/* False once the reader of standard output has gone. */
static bool await_more(const struct eventreader *reader)
{
    struct pollfd fds[] = {{.fd = eventreader_fd(reader), .events = POLLIN}, {.fd = STDOUT_FILENO}};

    return fflush(stdout) == 0 && TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 &&
           !fds[1].revents;
}

static int show(const struct events_options *options)
{
    CLEANUP(eventreader_closep) struct eventreader *reader = NULL;
    CLEANUP(endings_clear) struct endings endings = {.path = paths_get()->events};
    AUTO_JSON json_t *groups = json_object();
    struct error error;

    /* Whoever may read the file gets what is in it, also when the daemon cannot add to it. */
    if (geteuid() == 0)
        request_flush();

    int result = eventreader_open(paths_get()->events, options->after, &reader, &error);
    if (result == 0 && options->follow)
        result = eventreader_watch(reader, EVENTREADER_PROMPT, &error);
    if (result == -EACCES)
        api_check_root(&error);
    if (result < 0)
        return request_failed(result, &error);

    signal(SIGPIPE, SIG_DFL);
    if (!take_events(options, reader, &endings, groups) && options->sandbox && !options->since &&
        !options->has_after) {
        AUTO_FREE char *name = text_escape(options->sandbox);

        log_message("no event so far is of a sandbox named '%s'", name);
    }
    while (options->follow && await_more(reader))
        take_events(options, reader, &endings, groups);
    return options->summary ? print_summary(options, groups) : EXIT_DONE;
}

static int parse_after(const char *text, struct events_options *options, struct error *error)
{
    options->after = strtoull(text, NULL, 10);
    options->has_after = true;
    if (!*text || text[strspn(text, "0123456789")] || options->after >= INT64_MAX)
        return error_set(error, -EINVAL, "--after takes the seq of an event, not '%s'", text);
    return 0;
}

static int events_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"follow", no_argument, NULL, 'f'},      {"sandbox", required_argument, NULL, 'n'},
        {"since", required_argument, NULL, 's'}, {"after", required_argument, NULL, 'a'},
        {"summary", no_argument, NULL, 'u'},     {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},        {0},
    };
    struct events_options options = {.colour = wants_colour()};
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":fh", known, NULL)) != -1;) {
        int result = 0;

        if (option == 'f')
            options.follow = true;
        else if (option == 'n')
            options.sandbox = optarg;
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
    if (options.summary && options.follow)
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
            "  --since T       only those since a duration ago (10m) or an RFC 3339 time\n"
            "  --after SEQ     only those after the event with this seq, to resume there\n"
            "  --summary       print each destination's count and the rule that would allow it\n"
            "  --json          print one JSON object a line, or the summary as an array\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl events --follow --since 10m --sandbox agent\n",
    .main = events_main,
};
