#include <getopt.h>
#include <poll.h>
#include <termios.h>

#include "cli/output.h"
#include "cli/request.h"

#define POLL_MS 100

static void print_table(const json_t *requests)
{
    AUTO_JSON json_t *rows = json_pack("[[s, s, s, s]]", "ID", "SANDBOX", "EXPIRES", "RULE");
    const json_t *request;
    size_t index;

    json_array_foreach(requests, index, request)
        json_array_append_new(
            rows, json_pack("[s, s, o, s]", json_text(request, "id"), json_text(request, "sandbox"),
                            json_sprintf("%llds", json_number_at(request, "expires_in")),
                            json_text(request, "rule")));
    output_table(rows, "");
}

/* False at the end of the input. */
static bool prompt(const json_t *request)
{
    char answer[64];

    /* What was typed before the question answers nothing. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("Approve? [y]es, [n]o, or Enter to leave it: ", stdout);
    fflush(stdout);

    const ssize_t size = read(STDIN_FILENO, answer, sizeof(answer) - 1);
    if (size <= 0)
        return false;
    answer[size] = '\0';
    answer[strcspn(answer, "\r\n")] = '\0';

    const bool yes = strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
    if (!yes && strcasecmp(answer, "n") != 0 && strcasecmp(answer, "no") != 0)
        return true;

    AUTO_JSON json_t *result = REQUEST("POST", yes ? "requests/%s/approve" : "requests/%s/reject",
                                       json_text(request, "id"));
    if (result)
        puts(yes ? "approved" : "rejected");
    return true;
}

static bool announce(const json_t *request, bool as_json)
{
    if (as_json) {
        output_json(request);
        return true;
    }
    printf("%s  %s asks for %s\n", json_text(request, "id"), json_text(request, "sandbox"),
           json_text(request, "rule"));
    return !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || prompt(request);
}

static int follow(bool as_json)
{
    AUTO_JSON json_t *known = json_object();

    for (;;) {
        AUTO_JSON json_t *requests = REQUEST("GET", "requests");
        AUTO_JSON json_t *before = TAKE(known, json_object());
        struct pollfd reader = {.fd = STDOUT_FILENO};
        json_t *request;
        size_t index;

        if (!requests)
            return EXIT_FAILED;
        json_array_foreach(requests, index, request) {
            const char *id = json_text(request, "id");

            json_object_set_new(known, id, json_true());
            if (!json_object_get(before, id) && !announce(request, as_json))
                return EXIT_DONE;
        }
        if (fflush(stdout) != 0 || poll(&reader, 1, POLL_MS) > 0)
            return EXIT_DONE;
    }
}

static int pending_main(int argc, char **argv)
{
    struct plain_line line = {.flag = "follow", .letter = 'f'};

    if (!request_parse_plain(&command_pending, argc, argv, &line))
        return line.status;
    if (line.has_flag)
        return follow(line.as_json);

    AUTO_JSON json_t *requests = REQUEST("GET", "requests");
    if (!requests)
        return EXIT_FAILED;
    if (line.as_json)
        return output_json(requests);
    print_table(requests);
    return EXIT_DONE;
}

const struct command command_pending = {
    .name = "pending",
    .summary = "List the requests that wait for an answer",
    .help = "Usage: egressctl pending [--follow] [--json]\n"
            "\n"
            "Lists the requests that 'ask' rules have raised. 'approve' and 'reject' answer them.\n"
            "\n"
            "Options:\n"
            "  -f, --follow  wait for more; on a terminal, ask about each\n"
            "  --json        print a JSON array, or with --follow one object a line\n"
            "  -h, --help    print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl pending --follow\n",
    .main = pending_main,
};
