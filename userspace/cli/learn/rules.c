/* From the destinations that a workload used to the text of a policy. */
#include "base/alloc.h"
#include "cli/learn/learn.h"
#include "policy/normalize.h"
#include "policy/options.h"
#include "policy/policy.h"
#include "policy/presets.h"

#define RULE_WIDTH 44

static const struct doubt_text {
    const char *name;
    const char *heading;
} doubts[LEARN_DOUBT_COUNT] = {
    [LEARN_PRIVATE] = {"private", "On this host or a private network. Uncomment what you confirm."},
    [LEARN_FORBIDDEN] = {"forbidden",
                         "A deny or ask rule, a zone or the ceiling holds these back."},
    [LEARN_DENIED] = {"denied", "Denied, so the workload did without them."},
    [LEARN_QUIC] = {"quic", "QUIC, whose name cannot be checked. Clients fall back to TCP."},
    [LEARN_NO_REQUEST] = {"no-request",
                          "Inspected, with no request seen. Each would allow them all."},
    [LEARN_UNUSED] = {"unused", "Looked up, with no connection after."},
};

/* A site's request rules stand where its name would. */
static const char *without_scheme(const char *destination)
{
    const char *mark = strstr(destination, "://");

    return mark ? mark + strlen("://") : destination;
}

static int compare_uses(const void *left, const void *right)
{
    const struct learn_use *a = left, *b = right;
    const int order = strcmp(without_scheme(a->destination), without_scheme(b->destination));

    if (a->doubt != b->doubt)
        return a->doubt < b->doubt ? -1 : 1;
    return order ? order : (a->flags > b->flags) - (a->flags < b->flags);
}

/* NULL if the events hold what no rule can say. */
static char *rule_of(const struct learn_use *use)
{
    AUTO_FREE char *normal = NULL;
    struct error error;
    char options[OPTIONS_TEXT_SIZE];
    const char *port, *verb;
    json_t *unused;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    json_object_foreach(use->verbs, verb, unused)
        fprintf(out, "%s%s", ftell(out) ? "," : "", verb);
    fprintf(out, "%s%s", ftell(out) ? " " : "", use->destination);
    json_object_foreach(use->ports, port, unused)
        fprintf(out, " %s", port);
    options_format(&(struct rule){.flags = use->flags}, options);
    fputs(options, out);

    AUTO_FREE char *text = text_stream_close(&stream);
    if (policy_normalize_allow(text, &normal, &error) < 0) {
        log_message("left out %s: %s", use->destination, error.text);
        return NULL;
    }
    return xasprintf("allow %s", normal);
}

/* A preset fits when the workload needs each of its rules, so it never opens more. */
static void apply_preset(const char *name, json_t *sure, json_t *rules)
{
    const struct policy_sources sources = {.policies = &name, .policy_count = 1};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    AUTO_JSON json_t *programs = json_object();

    if (policy_load(&sources, "/", stderr, &policy) < 0)
        return;
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        AUTO_FREE char *rule = policy_rule_text(policy, i);

        if (json_object_update(programs, json_object_get(sure, rule)) < 0)
            return;
    }
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        AUTO_FREE char *rule = policy_rule_text(policy, i);

        json_object_del(sure, rule);
    }

    AUTO_FREE char *statement = xasprintf("use %s", name);

    json_object_set(rules, statement, programs);
}

/* `group` maps each rule to the set of its programs. */
static void append_group(json_t *rules, json_t *group, enum learn_doubt doubt)
{
    const char *rule, *program;
    json_t *programs, *unused;

    json_object_foreach(group, rule, programs) {
        json_t *list = json_array();

        json_object_foreach(programs, program, unused)
            json_array_append_new(list, json_string(program));
        json_array_append_new(rules, json_pack("{ss so ss*}", "rule", rule, "programs", list,
                                               "doubt", doubts[doubt].name));
    }
}

json_t *learn_rules(const struct learn *learn)
{
    AUTO_FREE struct learn_use *uses = xcalloc(learn->use_count, sizeof(*uses));
    json_t *rules = json_array();
    AUTO_JSON json_t *sure = json_object();
    size_t next = 0;

    for (size_t i = 0; i < learn->use_count; i++)
        uses[i] = learn->uses[i];
    qsort(uses, learn->use_count, sizeof(*uses), compare_uses);

    for (enum learn_doubt doubt = LEARN_SURE; doubt < LEARN_DOUBT_COUNT; doubt++) {
        AUTO_JSON json_t *group = json_object();
        AUTO_JSON json_t *fitting = json_object();

        for (; next < learn->use_count && uses[next].doubt == doubt; next++) {
            const bool is_empty =
                !json_object_size(uses[next].ports) && !json_object_size(uses[next].verbs);
            AUTO_FREE char *rule = is_empty ? NULL : rule_of(&uses[next]);

            /* What was denied at first, and passed after a grant, is in no doubt. */
            if (rule && !json_object_get(sure, rule))
                json_object_set(group, rule, uses[next].programs);
        }
        if (doubt == LEARN_SURE)
            json_object_update(sure, group);
        for (const struct preset *preset = presets; doubt == LEARN_SURE && preset->name; preset++)
            apply_preset(preset->name, group, fitting);
        append_group(rules, fitting, doubt);
        append_group(rules, group, doubt);
    }
    return rules;
}

static void print_rule(const json_t *rule, FILE *out)
{
    const json_t *programs = json_object_get(rule, "programs");
    const char *mark = json_text(rule, "doubt") ? "# " : "";

    if (json_array_size(programs) == 0 && *mark) {
        fprintf(out, "%s%s\n", mark, json_text(rule, "rule"));
        return;
    }
    fprintf(out, "%s%-*s #", mark, RULE_WIDTH - (int)strlen(mark), json_text(rule, "rule"));
    for (size_t i = 0; i < json_array_size(programs); i++)
        fprintf(out, "%s %s", i ? "," : "", json_string_value(json_array_get(programs, i)));
    fputs(json_array_size(programs) ? "\n" : " program unknown\n", out);
}

void learn_print(const json_t *rules, FILE *out)
{
    fputs("# Learned from what a workload did. Read it before you enforce it.\n", out);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        const json_t *previous = i ? json_array_get(rules, i - 1) : NULL;

        for (enum learn_doubt doubt = LEARN_SURE + 1; doubt < LEARN_DOUBT_COUNT; doubt++)
            if (json_has_text(rule, "doubt", doubts[doubt].name) &&
                !json_has_text(previous, "doubt", doubts[doubt].name))
                fprintf(out, "\n# %s\n", doubts[doubt].heading);
        print_rule(rule, out);
    }
}
