#include "cli/sandbox_options.h"

#include <string.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/inet.h"
#include "base/paths.h"
#include "cli/request.h"
#include "events/text.h"
#include "sandbox/spec.h"

/* The members of "sources" that hold the rules. An absent one is empty. */
static const char *const rule_keys[] = {
    [ACTION_ALLOW] = "allows", [ACTION_DENY] = "denies", [ACTION_ASK] = "asks"};

static int set_once(json_t *object, const char *key, const char *value, struct error *error)
{
    const char *earlier = json_text(object, key);

    if (earlier && strcmp(earlier, value) != 0)
        return error_set(error, -EINVAL, "'%s' is given twice, as '%s' and as '%s'", key, earlier,
                         value);
    json_object_set_new(object, key, json_string(value));
    return 0;
}

static int take_label(json_t *spec, const char *label, struct error *error)
{
    const char *equals = strchr(label, '=');
    if (!equals || equals == label)
        return error_set(error, -EINVAL, "--label takes KEY=VALUE, not '%s'", label);

    AUTO_FREE char *key = xasprintf("%.*s", (int)(equals - label), label);
    if (!json_object_get(spec, "labels"))
        json_object_set_new(spec, "labels", json_object());
    return set_once(json_object_get(spec, "labels"), key, equals + 1, error);
}

static int take_duration(json_t *spec, const char *text, struct error *error)
{
    uint64_t ns = 0;

    if (json_object_get(spec, "for"))
        return error_set(error, -EINVAL, "--for is given twice");
    if (duration_parse(text, &ns, error) < 0)
        return -EINVAL;
    json_object_set_new(spec, "for", json_integer((json_int_t)(ns / NS_PER_SECOND)));
    return 0;
}

static int take_value(struct sandbox_options *options, int option, const char *value,
                      struct error *error)
{
    struct policy_sources *sources = &options->sources;
    struct destination resolver;

    if (!text_is_utf8(value))
        return error_set(error, -EINVAL, "'%s' is not UTF-8", value);

    switch (option) {
    case OPTION_POLICY:
        APPEND(sources->policies, sources->policy_count, value);
        return 0;
    case OPTION_ALLOW:
    case OPTION_DENY:
    case OPTION_ASK:
        APPEND(sources->rules, sources->rule_count,
               (struct policy_option){rule_option_action(option), value});
        return 0;
    case OPTION_CEILING:
        if (sources->ceiling_count > 0)
            return error_set(error, -EINVAL,
                             "--ceiling takes one policy; join several with 'use' or 'include'");
        APPEND(sources->ceilings, sources->ceiling_count, value);
        return 0;
    case OPTION_FOR:
        return take_duration(options->spec, value, error);
    case OPTION_NAME:
        return set_once(options->spec, "name", value, error);
    case OPTION_MODE:
        if (strcmp(value, "enforce") != 0 && strcmp(value, "audit") != 0)
            return error_set(error, -EINVAL, "--mode is enforce or audit, not '%s'", value);
        return set_once(options->spec, "mode", value, error);
    case OPTION_RESOLVER:
        if (inet_parse_endpoint(value, &resolver.address, &resolver.port) < 0)
            return error_set(
                error, -EINVAL,
                "--resolver takes an address, as in 192.0.2.53, 192.0.2.53:5353 or [2001:db8::53]:5353, not '%s'",
                value);
        return set_once(options->spec, "resolver", value, error);
    default:
        return take_label(options->spec, value, error);
    }
}

/* What the daemon would refuse for any target is bad usage. */
static int check_spec(const json_t *spec, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec parsed = {0};
    AUTO_JSON json_t *whole = json_deep_copy(spec);

    json_object_set_new(whole, "cgroup", json_string("/"));
    return sandbox_spec_parse(whole, &parsed, error);
}

bool sandbox_options_take(struct sandbox_options *options, const struct command *command,
                          int option, char **argv)
{
    struct error error;

    if (!rule_option_action(option) && (option < OPTION_POLICY || option >= OPTION_FIRST_FREE)) {
        command_bad_option(command, option, argv);
        return false;
    }
    if (!options->spec)
        options->spec = json_object();
    if (option == OPTION_YES) {
        options->answer = REVIEW_YES;
        return true;
    }
    if (take_value(options, option, optarg, &error) == 0 && check_spec(options->spec, &error) == 0)
        return true;

    AUTO_FREE char *message = text_escape(error.text);
    command_misuse(command, "%s", message);
    return false;
}

int sandbox_options_load_policy(const struct sandbox_options *options, struct policy_texts *files,
                                struct policy **policy)
{
    struct policy_sources sources = options->sources;

    sources.read = files;
    return policy_load(&sources, paths_get()->policies, stderr, policy);
}

enum exit_status sandbox_options_load_reviewed(const struct sandbox_options *options,
                                               struct policy **policy)
{
    CLEANUP(policy_texts_clear) struct policy_texts files = {0};
    struct error error;

    if (sandbox_options_load_policy(options, &files, policy) < 0)
        return EXIT_USAGE;
    if (client_check_root(&error) < 0 || review_files(&files, options->answer, &error) < 0)
        return request_failed(&error);
    return EXIT_DONE;
}

static json_t *absolute_policies(const char **names, size_t count)
{
    json_t *policies = json_array();

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = policy_is_path(names[i]) ? path_absolute(names[i]) : NULL;

        json_array_append_new(policies, text_to_json(path ? path : names[i]));
    }
    return policies;
}

json_t *sandbox_options_sources(const struct sandbox_options *options)
{
    const struct policy_sources *sources = &options->sources;
    json_t *stored = json_pack(
        "{s:o, s:o}", "policies", absolute_policies(sources->policies, sources->policy_count),
        "ceilings", absolute_policies(sources->ceilings, sources->ceiling_count));

    for (enum action action = ACTION_ALLOW; action < ARRAY_SIZE(rule_keys); action++)
        json_object_set_new(stored, rule_keys[action], json_array());
    for (size_t i = 0; i < sources->rule_count; i++)
        json_array_append_new(json_object_get(stored, rule_keys[sources->rules[i].action]),
                              json_string(sources->rules[i].text));
    return stored;
}

static void take_texts(const json_t *array, const char ***texts, size_t *count)
{
    const json_t *item;
    size_t index;

    json_array_foreach(array, index, item)
        if (json_is_string(item))
            APPEND(*texts, *count, json_string_value(item));
}

static void take_rules(struct policy_sources *sources, const json_t *stored, enum action action)
{
    const json_t *item;
    size_t index;

    json_array_foreach(json_object_get(stored, rule_keys[action]), index, item)
        if (json_is_string(item))
            APPEND(sources->rules, sources->rule_count,
                   (struct policy_option){action, json_string_value(item)});
}

void sandbox_options_take_sources(struct sandbox_options *options, const json_t *stored)
{
    struct policy_sources *sources = &options->sources;

    take_texts(json_object_get(stored, "ceilings"), &sources->ceilings, &sources->ceiling_count);
    if (sources->policy_count + sources->rule_count > 0)
        return;
    take_texts(json_object_get(stored, "policies"), &sources->policies, &sources->policy_count);
    for (enum action action = ACTION_ALLOW; action < ARRAY_SIZE(rule_keys); action++)
        take_rules(sources, stored, action);
}

json_t *sandbox_options_request(const struct sandbox_options *options, const struct policy *policy,
                                const json_t *target)
{
    AUTO_FREE char *packed = policy_pack(policy);
    json_t *spec = options->spec ? json_copy(options->spec) : json_object();

    json_object_update(spec, (json_t *)target);
    json_object_set_new(spec, "sources", sandbox_options_sources(options));
    return json_pack("{s:s, s:o, s:s}", "command", "attach", "spec", spec, "policy", packed);
}

void sandbox_options_clear(struct sandbox_options *options)
{
    free((void *)options->sources.policies);
    free(options->sources.rules);
    free((void *)options->sources.ceilings);
    json_decref(options->spec);
    *options = (struct sandbox_options){0};
}

static void add_arguments(json_t *arguments, const char *option, const json_t *values)
{
    const json_t *value;
    size_t index;

    json_array_foreach(values, index, value)
        json_array_append_new(arguments, json_sprintf("--%s=%s", option, json_string_value(value)));
}

json_t *sandbox_options_arguments(const struct sandbox_options *options)
{
    AUTO_JSON json_t *sources = sandbox_options_sources(options);
    json_t *arguments = json_array(), *value;
    const char *key;

    add_arguments(arguments, "policy", json_object_get(sources, "policies"));
    for (enum action action = ACTION_ALLOW; action < ARRAY_SIZE(rule_keys); action++)
        add_arguments(arguments, policy_verb(action), json_object_get(sources, rule_keys[action]));
    add_arguments(arguments, "ceiling", json_object_get(sources, "ceilings"));
    json_object_foreach(options->spec, key, value)
        if (json_is_string(value))
            json_array_append_new(arguments,
                                  json_sprintf("--%s=%s", key, json_string_value(value)));
    if (json_object_get(options->spec, "for"))
        json_array_append_new(arguments,
                              json_sprintf("--for=%llds", json_number_at(options->spec, "for")));
    json_object_foreach(json_object_get(options->spec, "labels"), key, value)
        json_array_append_new(arguments,
                              json_sprintf("--label=%s=%s", key, json_string_value(value)));
    return arguments;
}
