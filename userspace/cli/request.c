#include "cli/request.h"

#include <getopt.h>

#include "api/member.h"
#include "base/alloc.h"
#include "cli/created.h"
#include "cli/output.h"
#include "events/text.h"
#include "policy/grant.h"

int request_failed(int code, const struct error *error)
{
    AUTO_FREE char *message = text_escape(error->text);

    log_message("%s", message);
    output_error(code, error->text);
    return EXIT_FAILED;
}

json_t *request_send(const struct api_call *call)
{
    json_t *reply = NULL;
    struct error error;
    const int result = created_call(call, &reply, &error);

    if (result < 0)
        request_failed(result, &error);
    return reply;
}

void request_flush(void)
{
    struct error error;

    if (api_call(&(struct api_call){.method = "POST", "events/flush"}, NULL, &error) < 0)
        log_message("%s", error.text);
}

json_t *request_filtered(const char *path, const struct event_filter *filter)
{
    AUTO_FREE char *query = api_filter_query(filter->sandbox, &filter->labels);
    AUTO_FREE char *whole = xasprintf("%s%s%s", path,
                                      !*query             ? ""
                                      : strchr(path, '?') ? "&"
                                                          : "?",
                                      query);

    return REQUEST("GET", whole);
}

int request_check_selection(int names, const struct labels *labels, bool is_for_all,
                            struct error *error)
{
    if ((names > 0) + (labels->count > 0) + is_for_all > 1)
        return error_set(error, -EINVAL, "give a name, --label or --all, and only one of them");
    if (names != 1 && !labels->count && !is_for_all)
        return error_set(error, -EINVAL, "name one sandbox; 'egressctl list' shows them");
    return 0;
}

int request_take_sandbox(struct event_filter *filter, const char *word, struct error *error)
{
    free(TAKE(filter->sandbox, member_numeric_name(word)));
    return *word ? 0 : error_set(error, -EINVAL, "--sandbox needs a name or an id");
}

int request_take_rule(char **rule, char **words, int count, struct error *error)
{
    AUTO_FREE char *text = xstrdup("");

    if (count == 0)
        return error_set(error, -EINVAL,
                         "give a rule after the sandbox, like 'example.com tcp 443'");
    for (int i = 0; i < count; i++)
        free(TAKE(text, xasprintf("%s %s", text, words[i])));
    return grant_normalize(text, rule, error);
}

bool request_parse_plain(const struct command *command, int argc, char **argv,
                         struct plain_line *line)
{
    const char letters[] = {':', 'h', line->letter, '\0'};
    const struct option known[] = {
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {line->flag, no_argument, NULL, line->letter},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, letters, known, NULL)) != -1;) {
        if (option == 'j') {
            line->as_json = true;
        } else if (option == line->letter) {
            line->has_flag = true;
        } else {
            line->status =
                option == 'h' ? command_help(command) : command_bad_option(command, option, argv);
            return false;
        }
    }
    if (line->operands < 0 || argc - optind == line->operands)
        return true;
    line->status =
        argc - optind > line->operands
            ? command_misuse(command, "unexpected argument '%s'", argv[optind + line->operands])
            : command_misuse(command, "name a sandbox; 'egressctl list' shows them");
    return false;
}
