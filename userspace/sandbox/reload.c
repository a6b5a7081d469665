/* Swaps a sandbox's policy. */
#include "sandbox/decisions.h"
#include "sandbox/generation.h"
#include "sandbox/state.h"
#include "sandbox/target.h"
#include "util/alloc.h"

struct rule_texts {
    char **items;
    size_t count;
};

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static struct rule_texts sorted_rules(const struct policy *policy)
{
    const size_t count = policy_rule_count(policy);
    const struct rule_texts texts = {xcalloc(count, sizeof(char *)), count};

    for (size_t i = 0; i < count; i++)
        texts.items[i] = policy_rule_text(policy, i);
    qsort(texts.items, count, sizeof(char *), compare_texts);
    return texts;
}

static void rule_texts_clear(struct rule_texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->items[i]);
    free(texts->items);
}

static json_t *difference(const struct policy *from, const struct policy *to)
{
    CLEANUP(rule_texts_clear) struct rule_texts old = sorted_rules(from);
    CLEANUP(rule_texts_clear) struct rule_texts new = sorted_rules(to);
    json_t *added = json_array(), *removed = json_array();

    for (size_t o = 0, n = 0; o < old.count || n < new.count;) {
        int order = o < old.count ? -1 : 1;

        if (o < old.count && n < new.count)
            order = strcmp(old.items[o], new.items[n]);
        if (order < 0)
            json_array_append_new(removed, json_string(old.items[o]));
        else if (order > 0)
            json_array_append_new(added, json_string(new.items[n]));
        o += order <= 0;
        n += order >= 0;
    }
    return json_pack("{s:o, s:o}", "added", added, "removed", removed);
}

static int changed_spec(const struct sandbox *sandbox, const json_t *changes,
                        struct sandbox_spec *spec, struct error *error)
{
    static const char *const changeable[] = {"sources", "mode"};
    AUTO_JSON json_t *json = json_copy(sandbox->spec.json);

    for (size_t i = 0; i < ARRAY_SIZE(changeable); i++) {
        json_t *value = json_object_get(changes, changeable[i]);

        if (value)
            json_object_set(json, changeable[i], value);
    }
    return sandbox_spec_parse(json, spec, error);
}

int sandbox_reload(struct sandbox *sandbox, const json_t *changes, const char *packed,
                   const json_t *by, json_t **summary, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec spec = {0};
    CLEANUP(generation_clear) struct generation other = {0};
    int result = changed_spec(sandbox, changes, &spec, error);

    if (result == 0)
        result = generation_prepare(sandbox, packed, &other, error);
    if (result == 0)
        result = state_save(sandbox, &spec, other.ruleset, packed, error);
    if (result < 0)
        return result;

    /* What the old policy decided is logged under its digest. */
    decisions_drain(sandbox);
    sandbox_spec_clear(&sandbox->spec);
    sandbox->spec = TAKE(spec, (struct sandbox_spec){0});
    generation_commit(&other);
    free(TAKE_PTR(sandbox->damage));
    sandbox_log_change(sandbox, RECORD_RELOAD, by,
                       json_pack("{s:s, s:s}", "previous_policy",
                                 policy_digest(other.ruleset->policy), "mode",
                                 sandbox->spec.audit ? "audit" : "enforce"));

    const int cut = sandbox->target->cut(sandbox);

    *summary = sandbox_summary(sandbox);
    json_object_update_new(*summary, difference(other.ruleset->policy, sandbox->ruleset->policy));
    json_object_set_new(*summary, "cut", json_integer(cut > 0 ? cut : 0));
    eventlog_flush(sandbox->all->log);
    return 0;
}
