#include "cli/control.h"

#include "base/alloc.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/sandbox_options.h"
#include "events/text.h"
#include "policy/grant.h"

/* A rule may come as one word or as several. */
static int take_rule(json_t *request, char **words, int count, struct error *error)
{
    AUTO_FREE char *text = xstrdup("");
    AUTO_FREE char *rule = NULL;

    if (count == 0)
        return error_set(error, -EINVAL,
                         "give a rule after the sandbox, like 'example.com tcp 443'");
    for (int i = 0; i < count; i++)
        free(TAKE(text, xasprintf("%s %s", text, words[i])));

    const int result = grant_normalize(text, &rule, error);
    if (result == 0)
        json_object_set_new(request, "rule", json_string(rule));
    return result;
}

static int take_words(const struct control_syntax *syntax, json_t *request, char **words, int count,
                      struct error *error)
{
    const bool has_labels = json_object_get(request, "labels");
    const bool has_duration = json_object_get(request, "for");

    if (has_labels && !syntax->takes_labels)
        return error_set(error, -EINVAL, "unknown option --label");
    if (has_duration ? syntax->duration == FOR_NEVER : syntax->duration == FOR_REQUIRED)
        return error_set(error, -EINVAL,
                         has_duration ? "unknown option --for" : "give --for DURATION");
    if (has_labels)
        return count ? error_set(error, -EINVAL, "give a name or --label, and not both") : 0;
    if (count == 0 && strcmp(syntax->subject, "id") == 0)
        return error_set(error, -EINVAL, "give a request's id; 'egressctl pending' shows them");
    if (count == 0)
        return error_set(error, -EINVAL, "name a sandbox; 'egressctl list' shows them");

    json_object_set_new(request, syntax->subject, text_to_json(words[0]));
    if (syntax->takes_rule)
        return take_rule(request, words + 1, count - 1, error);
    return count > 1 ? error_set(error, -EINVAL, "unexpected argument '%s'", words[1]) : 0;
}

int control_main(const struct command *command, const struct control_syntax *syntax, int argc,
                 char **argv)
{
    static const struct option known[] = {
        {"for", required_argument, NULL, OPTION_FOR},
        {"label", required_argument, NULL, OPTION_LABEL},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {.spec = json_object()};
    bool as_json = false;
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(command);
        else if (!sandbox_options_take(&options, command, option, argv))
            return EXIT_USAGE;
    }
    if (take_words(syntax, options.spec, argv + optind, argc - optind, &error) < 0)
        return command_misuse(command, "%s", error.text);
    json_object_set_new(options.spec, "command", json_string(command->name));

    AUTO_JSON json_t *result = request_send(json_incref(options.spec));
    if (!result)
        return EXIT_FAILED;
    if (as_json)
        return output_json(syntax->takes_labels ? json_object_get(result, "sandboxes") : result);
    syntax->print(result);
    return EXIT_DONE;
}

void control_print_expiry(const json_t *result)
{
    const long long seconds = json_number_at(result, "expires_in");

    if (json_object_get(result, "expires_in"))
        printf(" for %lld second%s", seconds, output_plural(seconds));
    putchar('\n');
}
