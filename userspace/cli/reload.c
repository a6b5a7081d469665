#include "base/alloc.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/sandbox_options.h"
#include "events/text.h"

/* Counts the rules with this sign in the result's difference, and adds them to `rules` if given. */
static size_t take_rules(const json_t *result, char sign, json_t *rules)
{
    const char *line = json_text(result, "difference");
    size_t count = 0;

    for (const char *end; line && (end = strchr(line, '\n')); line = end + 1) {
        if (line[0] != sign || line[1] != ' ')
            continue;
        count++;
        if (rules)
            json_array_append_new(rules, json_stringn(line + 2, (size_t)(end - line - 2)));
    }
    return count;
}

static int print_json(json_t *result)
{
    json_t *added = json_array(), *removed = json_array();

    take_rules(result, '+', added);
    take_rules(result, '-', removed);
    json_object_update_new(result, json_pack("{s:o, s:o}", "added", added, "removed", removed));
    json_object_del(result, "difference");
    return output_json(result);
}

static void print_result(const json_t *result)
{
    const char *difference = json_text(result, "difference");
    const long long cut = json_number_at(result, "cut");

    fputs(difference ? difference : "", stdout);
    printf("%s: reloaded in %s mode; %zu added, %zu removed, cut %lld open connection%s\n",
           json_text(result, "name"), json_text(result, "mode"), take_rules(result, '+', NULL),
           take_rules(result, '-', NULL), cut, output_plural(cut));
}

static void reload_clear(struct api_reload *request)
{
    fields_clear(api_reload_fields, request);
}

static void sources_clear(struct sandbox_sources *sources)
{
    fields_clear(sandbox_sources_fields, sources);
}

/* The daemon keeps a ceiling that the request does not replace. */
static bool can_read_ceiling(const struct strings *ceilings)
{
    for (size_t i = 0; i < ceilings->count; i++) {
        if (policy_is_path(ceilings->items[i]) && access(ceilings->items[i], R_OK) < 0) {
            AUTO_FREE char *path = text_escape(ceilings->items[i]);

            log_message("cannot read %s again, so the ceiling stays as it was", path);
            return false;
        }
    }
    return ceilings->count > 0;
}

static enum exit_status add_rules(struct api_reload *request, struct sandbox_options *options,
                                  const json_t *summary)
{
    CLEANUP(sources_clear) struct sandbox_sources stored = {0};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct error error;

    if (fields_read(sandbox_sources_fields, json_object_get(summary, "sources"), &stored, &error) <
        0)
        return request_failed(-EPROTO, &error);
    if (stored.is_text && options->sources.policy_count + options->sources.rule_count == 0)
        return options->sources.inspect_count + options->sources.secret_count == 0
                   ? EXIT_DONE
                   : command_misuse(
                         &command_reload,
                         "its rules came as text, so --inspect and --secret need --policy or --allow too");

    sandbox_options_take_sources(options, &stored);
    sandbox_options_sources(options, &request->sources);
    request->replaces_ceiling = can_read_ceiling(&stored.ceilings);
    if (!request->replaces_ceiling)
        options->sources.ceiling_count = 0;

    const enum exit_status status = sandbox_options_load_reviewed(options, &policy);
    if (status == EXIT_DONE)
        request->policy.packed = policy_pack(policy);
    return status;
}

static int reload(const char *name, struct sandbox_options *options, bool as_json)
{
    CLEANUP(reload_clear) struct api_reload request = {0};
    AUTO_JSON json_t *summary = REQUEST("GET", "sandboxes/%s?brief=true", name);

    if (!summary)
        return EXIT_FAILED;

    const enum exit_status status = add_rules(&request, options, summary);
    if (status != EXIT_DONE) {
        log_message("%s keeps its policy", json_text(summary, "name"));
        return status;
    }
    string_set(&request.mode, options->mode);

    AUTO_JSON json_t *result = REQUEST("POST", "sandboxes/%s/reload", json_text(summary, "id"),
                                       api_reload_fields, &request);
    if (!result)
        return EXIT_FAILED;
    if (as_json)
        return print_json(result);
    print_result(result);
    return EXIT_DONE;
}

static int reload_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"policy", required_argument, NULL, OPTION_POLICY},
        RULE_LONG_OPTIONS,
        {"inspect", required_argument, NULL, OPTION_INSPECT},
        {"secret", required_argument, NULL, OPTION_SECRET},
        {"mode", required_argument, NULL, OPTION_MODE},
        {"yes", no_argument, NULL, OPTION_YES},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
    bool as_json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_reload);
        else if (!sandbox_options_take(&options, &command_reload, option, argv))
            return EXIT_USAGE;
    }
    if (argc - optind != 1)
        return command_misuse(&command_reload, "name one sandbox; 'egressctl list' shows them");
    return reload(argv[optind], &options, as_json);
}

const struct command command_reload = {
    .name = "reload",
    .summary = "Swap a sandbox's policy",
    .help = "Usage: egressctl reload NAME [OPTIONS]\n"
            "\n"
            "Swaps the policy atomically and prints the difference. Connections that are no\n"
            "longer allowed are cut, and no others. On any error the old policy stays.\n"
            "\n"
            "--policy, --allow, --deny and --ask together replace the whole policy. With none,\n"
            "the same files are read again. A ceiling always stays, and is read again too.\n"
            "--inspect or --secret alone replaces only what that option gave before.\n"
            "\n"
            "Options:\n" RULE_OPTIONS_HELP INSPECT_OPTION_HELP SECRET_OPTION_HELP
            "  --policy POLICY         a file, a preset or an installed policy; repeats\n"
            "  --mode enforce|audit    change the mode\n" YES_OPTION_HELP
            "  --json                  print the result as JSON\n"
            "  -h, --help              print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl reload agent --policy pypi --allow github.com\n",
    .main = reload_main,
};
