#include "cli/pending_view.h"

#include <poll.h>
#include <termios.h>

#include "cli/command.h"
#include "cli/held_view.h"
#include "cli/output.h"
#include "events/describe.h"

#define POLL_MS 100

/* Returns whether it has printed anything. */
static bool print_names(const json_t *requests)
{
    AUTO_JSON json_t *rows = json_pack("[[s, s, s, s]]", "ID", "SANDBOX", "EXPIRES", "RULE");
    const json_t *request;
    size_t index;

    json_array_foreach(requests, index, request) {
        AUTO_FREE char *title = output_title(request, "sandbox");

        if (!held_view_applies(request))
            json_array_append_new(
                rows, json_pack("[s, s, o, s]", json_text(request, "id"), title,
                                json_sprintf("%llds", json_number_at(request, "expires_in")),
                                json_text(request, "rule")));
    }

    const bool has_table = json_array_size(rows) > 1 || !json_array_size(requests);

    if (has_table)
        output_table(rows, "");
    return has_table;
}

void pending_view_print_all(const json_t *requests)
{
    bool has_printed = print_names(requests);
    const json_t *request;
    size_t index;

    json_array_foreach(requests, index, request) {
        if (!held_view_applies(request))
            continue;
        if (TAKE(has_printed, true))
            putchar('\n');
        held_view_print(request, true);
    }
}

/* False at the end of the input. */
static bool prompt(const struct pending_source *source, const json_t *request)
{
    char answer[64];

    /* What was typed before the question answers nothing. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    if (held_view_applies(request)) {
        AUTO_FREE char *target = describe_destination(request);

        /* Its first line may have left the screen. */
        printf("%s sends %s once. ", json_text(request, "id"), target);
    }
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

    AUTO_JSON json_t *result = source->answer(source->context, request, yes);
    if (result)
        puts(yes ? "approved" : "rejected");
    return true;
}

void pending_view_print_one(const json_t *request, bool as_json, bool is_brief)
{
    if (as_json)
        output_json(request);
    else if (held_view_applies(request))
        held_view_print(request, is_brief);
    else
        printf("%s  %s asks for %s\n", json_text(request, "id"), json_text(request, "sandbox"),
               json_text(request, "rule"));
}

/* Leaves in `known` only those that still wait. */
static void forget_ended(json_t **known, const json_t *requests)
{
    AUTO_JSON json_t *before = TAKE(*known, json_object());
    const json_t *request;
    size_t index;

    json_array_foreach(requests, index, request)
        json_object_set(*known, json_text(request, "id"),
                        json_object_get(before, json_text(request, "id")));
}

/* The next to ask about is of another sandbox than the last, if there is one: floods take turns. */
static const json_t *next_in_turn(const json_t *requests, const json_t *known, const json_t *turns)
{
    const json_t *request, *next = NULL;
    size_t index;

    json_array_foreach(requests, index, request)
        if (!json_object_get(known, json_text(request, "id")) &&
            (!next || json_number_at(turns, json_text(request, "sandbox_id")) <
                          json_number_at(turns, json_text(next, "sandbox_id"))))
            next = request;
    return next;
}

int pending_view_follow(const struct pending_source *source, bool as_json)
{
    const bool prompts = !as_json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    AUTO_JSON json_t *known = json_object(), *turns = json_object();

    for (json_int_t turn = 0;;) {
        AUTO_JSON json_t *requests = source->fetch(source->context, as_json);
        struct pollfd reader = {.fd = STDOUT_FILENO};
        const json_t *request;

        if (!requests)
            return EXIT_FAILED;
        forget_ended(&known, requests);

        /* After a prompt the list is out of date. */
        while ((request = next_in_turn(requests, known, turns))) {
            json_object_set_new(known, json_text(request, "id"), json_true());
            pending_view_print_one(request, as_json, true);
            if (!prompts)
                continue;
            json_object_set_new(turns, json_text(request, "sandbox_id"), json_integer(++turn));
            if (!prompt(source, request))
                return EXIT_DONE;
            break;
        }
        if (fflush(stdout) != 0 || poll(&reader, 1, POLL_MS) > 0)
            return EXIT_DONE;
    }
}
