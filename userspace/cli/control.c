#include "cli/control.h"

#include "base/alloc.h"
#include "cli/control_view.h"
#include "cli/created.h"
#include "cli/direct.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/sandbox_options.h"

struct control {
    const struct control_syntax *syntax;
    const char *subject;     /* the first word, or NULL with --label or --all */
    const char *save_to;     /* or NULL */
    struct api_control body; /* the labels are borrowed */
    struct direct_result direct;
    bool is_done; /* without the daemon */
    bool is_partial;
};

static void control_clear(struct control *control)
{
    free(control->body.rule);
    direct_result_clear(&control->direct);
}

static int take_words(struct control *control, char **words, int count, struct error *error)
{
    const struct control_syntax *syntax = control->syntax;
    const bool has_labels = control->body.labels.count, has_duration = control->body.seconds;

    if (has_labels && !syntax->takes_labels)
        return error_set(error, -EINVAL, "unknown option --label");
    if (control->body.is_for_all && !syntax->takes_labels)
        return error_set(error, -EINVAL, "unknown option --all");
    if (control->save_to && (!syntax->save || has_duration))
        return error_set(error, -EINVAL,
                         syntax->save ? "--save approves with no end, so it takes no --for"
                                      : "unknown option --save");
    if (has_duration ? syntax->duration == FOR_NEVER : syntax->duration == FOR_REQUIRED)
        return error_set(error, -EINVAL,
                         has_duration ? "unknown option --for" : "give --for DURATION");
    if (has_labels || control->body.is_for_all)
        return request_check_selection(count, &control->body.labels, control->body.is_for_all,
                                       error);
    if (count == 0 && strstr(syntax->path, "requests/"))
        return error_set(error, -EINVAL, "give a request's id; 'egressctl pending' shows them");
    if (count == 0)
        return error_set(error, -EINVAL, "name a sandbox; 'egressctl list' shows them");

    control->subject = words[0];
    if (syntax->takes_rule)
        return request_take_rule(&control->body.rule, words + 1, count - 1, error);
    return count > 1 ? error_set(error, -EINVAL, "unexpected argument '%s'", words[1]) : 0;
}

static bool act_directly(void *context)
{
    struct control *control = context;
    struct error error;
    const int result =
        control->syntax->takes_rule
            ? direct_revoke(control->subject, control->body.rule, &control->direct, &error)
            : direct_lockdown(control->subject, &control->body, &control->direct, &error);

    control->is_done = result == 0;
    return control->is_done;
}

/* What the daemon would have answered, had it found everything done already. */
static json_t *stand_in_replies(const struct control *control)
{
    json_t *replies = json_array();

    for (size_t i = 0; i < control->direct.count; i++) {
        const struct direct_sandbox *each = &control->direct.items[i];

        json_array_append_new(replies,
                              control->syntax->takes_rule
                                  ? json_pack("{s:s, s:s, s:b, s:i}", "name", each->name, "rule",
                                              control->body.rule, "revoked", false, "cut", 0)
                                  : json_pack("{s:s, s:s, s:b, s:b}", "name", each->name, "id",
                                              each->id, "locked", true, "changed", false));
    }
    return replies;
}

static json_t *report_left_out(const char *name)
{
    struct error error;
    const int code =
        error_set(&error, -ECONNREFUSED,
                  "%s is not locked down: it is stopped, so that needs the daemon", name);
    json_t *reply = output_describe_error(code, error.text);

    log_message("%s", error.text);
    json_object_set_new(reply, "name", json_string(name));
    return reply;
}

static void mark_direct_changes(const struct control *control, json_t *replies)
{
    const char *key = control->syntax->takes_rule ? "revoked" : "changed";
    json_t *reply;
    size_t index;

    json_array_foreach(replies, index, reply)
        for (size_t i = 0; i < control->direct.count; i++)
            if (control->direct.items[i].changed &&
                json_has_text(reply, "name", control->direct.items[i].name))
                json_object_set_new(reply, key, json_true());
}

/* Those that run come first, so that no engine holds up a lockdown. */
static int call_selected(const struct api_call *call, const struct labels *labels, json_t **replies,
                         struct error *error)
{
    int result = api_call(call, replies, error);

    if ((result < 0 && result != -ENOENT) || !created_register_labelled(labels))
        return result;

    AUTO_JSON json_t *first = TAKE_PTR(*replies);
    json_t *earlier, *reply;
    size_t i, k;

    result = api_call(call, replies, error);
    json_array_foreach(first, i, earlier)
        json_array_foreach(*replies, k, reply)
            if (json_has_text(reply, "id", json_text(earlier, "id")) &&
                json_is_true(json_object_get(earlier, "changed")))
                json_object_set_new(reply, "changed", json_true());
    return result;
}

/* Returns an array with a reply for each sandbox, or NULL once it has printed the failure. */
static json_t *perform(const struct command *command, struct control *control)
{
    const struct control_syntax *syntax = control->syntax;
    const struct api_call call = {
        .method = "POST",
        .path = control->subject ? syntax->path : command->name,
        .name = control->subject,
        .fields = control->subject ? syntax->fields : api_selection_fields,
        .body = &control->body,
        .if_slow = syntax->patience_ms ? act_directly : NULL,
        .patience_ms = syntax->patience_ms,
        .context = control,
    };
    json_t *replies = NULL;
    struct error error;
    const int result = control->subject
                           ? created_call(&call, &replies, &error)
                           : call_selected(&call, &control->body.labels, &replies, &error);

    if (control->is_done && api_is_unanswered(result)) {
        api_nudge();
        log_message("this is in force, and the daemon will record it when it runs again (%s)",
                    error.text);
        replies = stand_in_replies(control);
        control->is_partial = control->direct.left_out.count;
        for (size_t i = 0; i < control->direct.left_out.count; i++)
            json_array_append_new(replies, report_left_out(control->direct.left_out.items[i]));
    } else if (result < 0) {
        request_failed(result, &error);
    } else if (control->subject) {
        replies = json_pack("[o]", replies);
    }
    mark_direct_changes(control, replies);
    return replies;
}

int control_main(const struct command *command, const struct control_syntax *syntax, int argc,
                 char **argv)
{
    static const struct option known[] = {
        {"for", required_argument, NULL, OPTION_FOR},
        {"label", required_argument, NULL, OPTION_LABEL},
        {"all", no_argument, NULL, 'a'},
        {"save", required_argument, NULL, 's'},
        AUTHOR_LONG_OPTIONS,
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
    CLEANUP(control_clear) struct control control = {.syntax = syntax};
    bool as_json = false;
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'j')
            as_json = true;
        else if (option == 'a')
            control.body.is_for_all = true;
        else if (option == 's')
            control.save_to = optarg;
        else if (option == 'h')
            return command_help(command);
        else if (!sandbox_options_take(&options, command, option, argv))
            return EXIT_USAGE;
    }
    control.body.seconds = options.config.lease_seconds;
    control.body.labels = options.config.labels;
    if (take_words(&control, argv + optind, argc - optind, &error) < 0)
        return command_misuse(command, "%s", error.text);

    AUTO_JSON json_t *replies =
        control.save_to ? json_pack("[o]", syntax->save(control.subject, control.save_to))
                        : perform(command, &control);
    if (!replies)
        return EXIT_FAILED;

    control_view_warnings(replies);

    const int status = control.is_partial ? EXIT_FAILED : EXIT_DONE;
    if (as_json)
        return output_json(syntax->takes_labels ? replies : json_array_get(replies, 0)) ?: status;
    for (size_t i = 0; i < json_array_size(replies); i++) {
        json_t *reply = json_array_get(replies, i);

        output_qualify(reply, "name");
        if (!json_object_get(reply, "error"))
            syntax->print(reply);
    }
    return status;
}
