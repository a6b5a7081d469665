/* Swaps a sandbox's policy. */
#include "sandbox/enforcement/target.h"
#include "sandbox/generation.h"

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
    AUTO_FREE char *difference = policy_difference(other.ruleset->policy, sandbox->ruleset->policy);

    *summary = sandbox_summary(sandbox);
    json_object_set_new(*summary, "difference", json_string_nocheck(difference));
    json_object_set_new(*summary, "cut", json_integer(cut > 0 ? cut : 0));
    eventlog_flush(sandbox->all->log);
    return 0;
}
