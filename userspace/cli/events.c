#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "cli/request.h"
#include "daemon/client.h"
#include "events/describe.h"
#include "events/reader.h"
#include "events/text.h"
#include "util/duration.h"
#include "util/paths.h"

struct events_options {
    const char *sandbox;
    int64_t since;
    bool follow;
    bool as_json;
};

static bool is_wanted(const struct events_options *options, const json_t *event)
{
    const char *time = json_text(event, "time");
    int64_t ns;

    if (!time || duration_parse_rfc3339(time, &ns) < 0 || ns < options->since)
        return false;
    return !options->sandbox || json_has_text(event, "sandbox", options->sandbox) ||
           json_has_text(event, "sandbox_id", options->sandbox);
}

static void print_line(const struct events_options *options, const char *line)
{
    AUTO_JSON json_t *event = json_loads(line, 0, NULL);

    if (!is_wanted(options, event))
        return;
    if (options->as_json) {
        puts(line);
        return;
    }

    AUTO_FREE char *sandbox = text_escape(json_text(event, "sandbox"));
    AUTO_FREE char *description = describe_event(event);

    printf("%.19sZ %s%s%s\n", json_text(event, "time"), sandbox, *sandbox ? ": " : "", description);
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
    struct error error;

    /* Whoever may read the file gets what is in it, also when the daemon cannot add to it. */
    if (geteuid() == 0)
        json_decref(request_send(json_pack("{s:s}", "command", "flush")));

    int result = eventreader_open(paths_get()->events, 0, &reader, &error);
    if (result == 0 && options->follow)
        result = eventreader_watch(reader, EVENTREADER_PROMPT, &error);
    if (result == -EACCES)
        client_check_root(&error);
    if (result < 0)
        return request_failed(&error);

    signal(SIGPIPE, SIG_DFL);
    do {
        for (const char *line; (line = eventreader_next(reader));)
            print_line(options, line);
    } while (options->follow && await_more(reader));
    return EXIT_DONE;
}

static int events_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"follow", no_argument, NULL, 'f'},      {"sandbox", required_argument, NULL, 'n'},
        {"since", required_argument, NULL, 's'}, {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},        {0},
    };
    struct events_options options = {0};
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":fh", known, NULL)) != -1;) {
        if (option == 'f')
            options.follow = true;
        else if (option == 'n')
            options.sandbox = optarg;
        else if (option == 'j')
            options.as_json = true;
        else if (option == 'h')
            return command_help(&command_events);
        else if (option != 's')
            return command_bad_option(&command_events, option, argv);
        else if (duration_parse_moment(optarg, &options.since, &error) < 0)
            return command_misuse(&command_events, "%s", error.text);
    }
    if (optind < argc)
        return command_misuse(&command_events, "unexpected argument '%s'", argv[optind]);
    return show(&options);
}

const struct command command_events = {
    .name = "events",
    .summary = "Print the audit trail",
    .help = "Usage: egressctl events [OPTIONS]\n"
            "\n"
            "Prints the events so far, oldest first.\n"
            "\n"
            "Options:\n"
            "  -f, --follow    then wait for more\n"
            "  --sandbox NAME  only those of this sandbox, by name or id\n"
            "  --since T       only those since a duration ago (10m) or an RFC 3339 time\n"
            "  --json          print one JSON object a line\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl events --follow --since 10m --sandbox agent\n",
    .main = events_main,
};
