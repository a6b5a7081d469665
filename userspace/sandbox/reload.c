/* Swaps a sandbox's policy. */
#include "sandbox/generation.h"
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

int sandbox_reload(struct sandbox *sandbox, const json_t *changes, const char *packed,
                   const json_t *by, json_t **summary, struct error *error)
{
    CLEANUP(generation_clear) struct generation other = {0};
    AUTO_JSON json_t *allowed =
        json_pack("{s:O*, s:O*}", "sources", json_object_get(changes, "sources"), "mode",
                  json_object_get(changes, "mode"));
    const int result = generation_swap(sandbox, allowed, packed, &other, error);

    if (result < 0)
        return result;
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
