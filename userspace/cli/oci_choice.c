#include "cli/oci_choice.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/paths.h"
#include "policy/presets.h"

#define POLICY_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct choice {
    const char *key;
    struct setting setting;
};

/* The operator takes back a value of the image's with an empty one. */
static struct choice label_choice(const struct container_facts *facts, const char *key)
{
    const struct setting setting = container_facts_label(facts, key);

    return (struct choice){key, setting.overrides_image && !*setting.value ? (struct setting){0}
                                                                           : setting};
}

static struct choice variable_choice(const struct container_facts *facts)
{
    const struct setting setting = container_facts_variable(facts, POLICY_VARIABLE);

    return (struct choice){POLICY_VARIABLE,
                           setting.value && *setting.value ? setting : (struct setting){0}};
}

static int check_keys(const struct container_facts *facts, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach(facts->labels, key, value)
        if (container_label_is_ours(key) && strcmp(key, POLICY_LABEL) != 0 &&
            strcmp(key, CEILING_LABEL) != 0 && strcmp(key, LEASE_LABEL) != 0 &&
            container_facts_label(facts, key).by == SET_BY_OPERATOR)
            return error_set(error, -EINVAL,
                             "there is no label '%.80s'; a container chooses with " POLICY_LABEL
                             ", " CEILING_LABEL " and " LEASE_LABEL,
                             key);
    return 0;
}

/* Whoever starts a container need not be one who may have root read a file. */
static int check_name(struct choice choice, struct error *error)
{
    const char *name = choice.setting.value;

    if (!*name || name[strspn(name, POLICY_NAME_CHARACTERS)])
        return error_set(error, -EINVAL,
                         "%s is the name of one preset or installed policy, not '%.80s'",
                         choice.key, name);
    return 0;
}

static bool names_policy(struct choice choice)
{
    AUTO_FREE char *path = xasprintf("%s/%s.policy", paths_get()->policies, choice.setting.value);

    return check_name(choice, &(struct error){0}) == 0 &&
           (preset_find(choice.setting.value) || access(path, F_OK) == 0);
}

static void note_shared(struct sandbox_config *config, struct choice choice)
{
    AUTO_FREE char *earlier = config->notice;

    config->notice = xasprintf(
        "%s%sthe image has %s=%.80s too, so that only narrows the runtime entry; give %s an empty "
        "value to drop it",
        earlier ?: "", earlier ? "; " : "", choice.key, choice.setting.value, choice.key);
}

static void add_ceiling(struct policy_sources *sources, const char *name)
{
    for (size_t i = 0; i < sources->ceiling_count; i++)
        if (strcmp(sources->ceilings[i], name) == 0)
            return;
    APPEND(sources->ceilings, sources->ceiling_count, name);
}

/*
 * To follow it would let an image widen. To ignore it would let an image, by naming the operator's
 * own choice, get the entry's policy in its place. So the container gets what both allow.
 */
static void narrow_if_shared(struct choice choice, struct sandbox_options *options)
{
    if (choice.setting.by != SET_BY_EITHER || !names_policy(choice))
        return;
    add_ceiling(&options->sources, choice.setting.value);
    note_shared(&options->config, choice);
}

/* The entry's --deny and --ask hold back whatever a container picks. */
static void replace_policy(struct policy_sources *sources, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < sources->rule_count; i++)
        if (sources->rules[i].action != ACTION_ALLOW)
            sources->rules[kept++] = sources->rules[i];
    sources->rule_count = kept;
    sources->policy_count = 0;
    APPEND(sources->policies, sources->policy_count, name);
}

static int choose_policy(struct choice label, struct choice variable,
                         struct sandbox_options *options, struct error *error)
{
    const struct choice chosen = label.setting.by == SET_BY_OPERATOR ? label : variable;
    const bool may_choose = options->sources.ceiling_count;

    if (chosen.setting.by != SET_BY_OPERATOR) {
        if (may_choose) {
            narrow_if_shared(label, options);
            narrow_if_shared(variable, options);
        }
        return 0;
    }
    if (!may_choose)
        return error_set(
            error, -EPERM,
            "the container sets %s, and only a runtime entry with --ceiling lets a container pick its policy",
            chosen.key);
    if (variable.setting.by == SET_BY_OPERATOR &&
        strcmp(variable.setting.value, chosen.setting.value) != 0)
        return error_set(error, -EINVAL,
                         POLICY_LABEL " is '%.80s' and " POLICY_VARIABLE " is '%.80s'; give one",
                         label.setting.value, variable.setting.value);
    if (check_name(chosen, error) < 0)
        return -EINVAL;
    replace_policy(&options->sources, chosen.setting.value);
    return 0;
}

static int choose_ceiling(struct choice choice, struct sandbox_options *options,
                          struct error *error)
{
    narrow_if_shared(choice, options);
    if (choice.setting.by != SET_BY_OPERATOR)
        return 0;
    if (check_name(choice, error) < 0)
        return -EINVAL;
    add_ceiling(&options->sources, choice.setting.value);
    return 0;
}

static int choose_lease(struct choice choice, struct sandbox_config *config, struct error *error)
{
    const bool is_operators = choice.setting.by == SET_BY_OPERATOR;
    struct error cause;
    uint64_t ns;

    if (!is_operators && choice.setting.by != SET_BY_EITHER)
        return 0;
    if (duration_parse(choice.setting.value, &ns, &cause) < 0)
        return is_operators ? error_set(error, -EINVAL, LEASE_LABEL ": %s", cause.text) : 0;

    const uint32_t seconds = (uint32_t)((ns + NS_PER_SECOND - 1) / NS_PER_SECOND);

    if (config->lease_seconds && config->lease_seconds <= seconds)
        return 0;
    config->lease_seconds = seconds;
    if (!is_operators)
        note_shared(config, choice);
    return 0;
}

int oci_choice_apply(const struct container_facts *facts, struct sandbox_options *options,
                     struct error *error)
{
    /* The policy comes first, since a container's own ceiling gives it no right to pick one. */
    return check_keys(facts, error)
               ?: choose_policy(label_choice(facts, POLICY_LABEL), variable_choice(facts), options, error)
               ?: choose_ceiling(label_choice(facts, CEILING_LABEL), options, error)
               ?: choose_lease(label_choice(facts, LEASE_LABEL), &options->config, error);
}
