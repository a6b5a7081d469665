#include <sys/stat.h>

#include "base/alloc.h"
#include "cli/created.h"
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

/* Returns `result`, with lists of rules in place of its difference. */
static json_t *split_difference(json_t *result)
{
    json_t *added = json_array(), *removed = json_array();

    take_rules(result, '+', added);
    take_rules(result, '-', removed);
    json_object_update_new(result, json_pack("{s:o, s:o}", "added", added, "removed", removed));
    json_object_del(result, "difference");
    return result;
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

/* The options gain the sandbox's stored sources, and then point into `stored`. */
static int load_rules(struct api_reload *request, struct sandbox_options *options,
                      const struct sandbox_sources *stored, struct error *error)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;

    sandbox_options_take_sources(options, stored);
    sandbox_options_sources(options, &request->sources);
    request->replaces_ceiling = can_read_ceiling(&stored->ceilings);
    if (!request->replaces_ceiling)
        options->sources.ceiling_count = 0;

    const int result = sandbox_options_review(options, &policy, error);
    if (result == 0)
        request->policy.packed = policy_pack(policy);
    return result;
}

/* Leaves what the command line gave, for the next sandbox. */
static void forget_stored(struct policy_sources *sources, const struct policy_sources *given)
{
    sources->policy_count = given->policy_count;
    sources->rule_count = given->rule_count;
    sources->inspect_count = given->inspect_count;
    sources->secret_count = given->secret_count;
    sources->ceiling_count = given->ceiling_count;
}

/* Its paths are the member's word, and root would open them with more rights than the member has.
 */
static bool is_someone_elses(const json_t *summary)
{
    return json_number_at(summary, "member_uid") != getuid();
}

static int add_rules(struct api_reload *request, struct sandbox_options *options,
                     const json_t *summary, struct error *error)
{
    CLEANUP(sources_clear) struct sandbox_sources stored = {0};
    const struct policy_sources given = options->sources;
    const bool has_rules = given.policy_count + given.rule_count > 0;
    const bool is_foreign = is_someone_elses(summary);

    if (!is_foreign && fields_read(sandbox_sources_fields, json_object_get(summary, "sources"),
                                   &stored, error) < 0)
        return -EPROTO;
    if (!has_rules && is_foreign && !options->mode)
        return error_set(
            error, -EACCES,
            "its files are a member's, which root does not read: give --policy, or let the member reload it");
    if (!has_rules && (is_foreign || stored.is_text))
        return given.inspect_count + given.secret_count == 0
                   ? 0
                   : error_set(
                         error, -EINVAL,
                         "its rules came as text, so --inspect and --secret need --policy or --allow too");

    const int result = load_rules(request, options, &stored, error);
    forget_stored(&options->sources, &given);
    return result;
}

static int send_reload(const json_t *summary, struct api_reload *request, const char *mode,
                       json_t **reply, struct error *error)
{
    string_set(&request->mode, mode);
    return api_call(&(struct api_call){.method = "POST",
                                       "sandboxes/%s/reload",
                                       json_text(summary, "id"),
                                       api_reload_fields,
                                       request},
                    reply, error);
}

static int reload_one(const char *name, struct sandbox_options *options, bool as_json)
{
    CLEANUP(reload_clear) struct api_reload request = {0};
    AUTO_JSON json_t *summary = REQUEST("GET", "sandboxes/%s?brief=true", name);
    AUTO_JSON json_t *reply = NULL;
    struct error error;

    if (!summary)
        return EXIT_FAILED;

    int result = add_rules(&request, options, summary, &error);
    if (result < 0) {
        const int status = result == -EINVAL ? command_misuse(&command_reload, "%s", error.text)
                                             : (int)sandbox_options_failed(result, &error);

        log_message("%s keeps its policy", json_text(summary, "name"));
        return status;
    }
    result = send_reload(summary, &request, options->mode, &reply, &error);
    if (result < 0)
        return request_failed(result, &error);
    if (as_json)
        return output_json(split_difference(reply));
    print_result(reply);
    return EXIT_DONE;
}

/* Prints the failure, and returns it with the sandbox's name and id. */
static json_t *report_not_reloaded(const json_t *summary, int code, const struct error *error)
{
    AUTO_FREE char *message = text_escape(error->text);
    json_t *reply =
        json_pack("{s:s, s:s}", "name", json_text(summary, "name"), "id", json_text(summary, "id"));

    log_message("%s: not reloaded: %s", json_text(summary, "name"), message);
    json_object_update_new(reply, output_describe_error(code, error->text));
    return reply;
}

static json_t *reload_in_turn(const json_t *summary, struct sandbox_options *options)
{
    CLEANUP(reload_clear) struct api_reload request = {0};
    json_t *reply = NULL;
    struct error error;
    int result = add_rules(&request, options, summary, &error);

    /* Sandboxes share files, and a question that comes again and again gets a yes in the end. */
    if (result == -EPERM && options->answer == REVIEW_ASK && isatty(STDERR_FILENO))
        options->answer = REVIEW_FAIL;
    if (result == 0)
        result = send_reload(summary, &request, options->mode, &reply, &error);
    return result == 0 ? reply : report_not_reloaded(summary, result, &error);
}

/* A member chooses their own labels, and must not draw root's rules to their sandbox by them. */
static void drop_foreign(json_t *sandboxes)
{
    size_t dropped = 0;

    for (size_t i = json_array_size(sandboxes); i-- > 0;)
        if (is_someone_elses(json_array_get(sandboxes, i)))
            dropped += json_array_remove(sandboxes, i) == 0;
    if (dropped)
        log_message("left out %zu of members' sandboxes, which root reloads only one at a time",
                    dropped);
}

static bool is_in_doubt(const json_t *summary, const struct labels *wanted)
{
    CLEANUP(sandbox_config_clear) struct sandbox_config config = {0};
    const char *key;
    json_t *value;

    json_object_foreach(json_object_get(summary, "labels"), key, value)
        labels_set(&config.labels, key, json_string_value(value) ?: "");
    string_set(&config.omitted_labels, json_text(summary, "omitted_labels"));
    string_set(&config.image_labels, json_text(summary, "image_labels"));
    return sandbox_config_may_have_labels(&config, wanted) &&
           !sandbox_config_has_labels(&config, wanted);
}

/* An image that copies a label must neither get the new rules by it, nor keep the old ones unseen.
 */
static json_t *report_in_doubt(const struct labels *wanted)
{
    AUTO_JSON json_t *all = wanted->count ? REQUEST("GET", "sandboxes?stopped=true") : json_array();
    json_t *replies = all ? json_array() : NULL;
    const json_t *summary;
    struct error error;
    size_t index;
    const int code =
        error_set(&error, -EPERM, "its image may have set the label; reload it by its name");

    json_array_foreach(all, index, summary)
        if (!is_someone_elses(summary) && is_in_doubt(summary, wanted))
            json_array_append_new(replies, report_not_reloaded(summary, code, &error));
    return replies;
}

static int reload_many(struct sandbox_options *options, bool as_json)
{
    created_register_labelled(&options->config.labels);

    const struct event_filter filter = {.labels = options->config.labels};
    AUTO_JSON json_t *sandboxes = request_filtered("sandboxes?stopped=true", &filter);
    AUTO_JSON json_t *replies = sandboxes ? report_in_doubt(&filter.labels) : NULL;
    int status = json_array_size(replies) ? EXIT_FAILED : EXIT_DONE;
    struct error error;

    if (!replies)
        return EXIT_FAILED;
    drop_foreign(sandboxes);
    if (!json_array_size(sandboxes) && !json_array_size(replies))
        return request_failed(
            error_set(&error, -ENOENT,
                      filter.labels.count ? "no sandbox has those labels" : "there is no sandbox"),
            &error);
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        AUTO_JSON json_t *reply = reload_in_turn(json_array_get(sandboxes, i), options);

        if (json_object_get(reply, "error"))
            status = EXIT_FAILED;
        else if (as_json)
            split_difference(reply);
        else
            print_result(reply);
        fflush(stdout);
        json_array_append(replies, reply);
    }
    if (as_json)
        output_json(replies);
    return status;
}

/* A pipe would be empty for the second sandbox, and so deny it everything. */
static int check_readable_again(const struct policy_sources *sources, struct error *error)
{
    struct stat status;

    for (size_t i = 0; i < sources->policy_count; i++)
        if (policy_is_path(sources->policies[i]) && stat(sources->policies[i], &status) == 0 &&
            (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISCHR(status.st_mode)))
            return error_set(error, -EINVAL,
                             "%s is read once for each sandbox, so it must be a file",
                             sources->policies[i]);
    return 0;
}

static int reload_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"policy", required_argument, NULL, OPTION_POLICY},
        RULE_LONG_OPTIONS,
        {"inspect", required_argument, NULL, OPTION_INSPECT},
        {"secret", required_argument, NULL, OPTION_SECRET},
        {"mode", required_argument, NULL, OPTION_MODE},
        {"label", required_argument, NULL, OPTION_LABEL},
        {"all", no_argument, NULL, 'a'},
        {"yes", no_argument, NULL, OPTION_YES},
        AUTHOR_LONG_OPTIONS,
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
    bool as_json = false, is_for_all = false;
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'j')
            as_json = true;
        else if (option == 'a')
            is_for_all = true;
        else if (option == 'h')
            return command_help(&command_reload);
        else if (!sandbox_options_take(&options, &command_reload, option, argv))
            return EXIT_USAGE;
    }
    if (request_check_selection(argc - optind, &options.config.labels, is_for_all, &error) < 0 ||
        (optind == argc && check_readable_again(&options.sources, &error) < 0))
        return command_misuse(&command_reload, "%s", error.text);
    return optind < argc ? reload_one(argv[optind], &options, as_json)
                         : reload_many(&options, as_json);
}

const struct command command_reload = {
    .name = "reload",
    .summary = "Swap a sandbox's policy",
    .help = "Usage: egressctl reload NAME|--label K=V|--all [OPTIONS]\n"
            "\n"
            "Swaps the policy atomically and prints the difference. Connections that are no\n"
            "longer allowed are cut, and no others. On any error the old policy stays.\n"
            "\n"
            "--policy, --allow, --deny and --ask together replace the whole policy. With none,\n"
            "the same files are read again. A ceiling always stays, and is read again too.\n"
            "--inspect or --secret alone replaces only what that option gave before.\n"
            "\n"
            "Several sandboxes are reloaded in turn, and one that fails stops no other.\n"
            "\n"
            "Options:\n" RULE_OPTIONS_HELP INSPECT_OPTION_HELP SECRET_OPTION_HELP
            "  --policy POLICY         a file, a preset or an installed policy; repeats\n"
            "  --label K=V             every sandbox with this label; repeats\n"
            "  --all                   every sandbox\n"
            "  --mode enforce|audit    change the mode\n" AUTHOR_OPTIONS_HELP YES_OPTION_HELP
            "  --json                  print the result as JSON\n"
            "  -h, --help              print this help\n"
            "\n"
            "Example:\n"
            "  egressctl reload agent --policy pypi --allow github.com\n",
    .main = reload_main,
};
