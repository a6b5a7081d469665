#include "cli/explain_keys.h"

#include <netinet/in.h>

#include "base/json.h"
#include "cli/policy_report.h"
#include "policy/secrets.h"

struct keys {
    struct policy_secret secrets[POLICY_MAX_SECRETS];
    size_t count;
    bool is_signed;
    const char *obstacle; /* why the request gets none of them after all, or NULL */
};

static struct keys find_keys(const struct policy *policy, const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    struct keys keys = {0};

    if (!*query->name || !(result->decision.allowed || result->decision.reason == REASON_ASK))
        return keys;
    keys.count = policy_secrets_for(policy, query->name, keys.secrets);
    keys.is_signed = policy_signs(policy, query->name);
    if (!result->is_inspected || query->protocol != IPPROTO_TCP)
        keys.obstacle = "this port is not inspected";
    else if (query->wire == WIRE_HTTP || (query->wire != WIRE_TLS && query->port == HTTP_PORT))
        keys.obstacle = "this is not TLS";
    return keys;
}

void explain_keys_print(const struct policy *policy, const struct policy_explanation *result)
{
    const struct keys keys = find_keys(policy, result);

    if (keys.obstacle) {
        if (keys.count || keys.is_signed)
            printf("It gets no %s, since %s.\n", keys.count ? "secret" : "signature",
                   keys.obstacle);
        return;
    }
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_JSON json_t *rule = policy_report_rule(policy, keys.secrets[i].rule);

        printf("It gets the value of %s for its placeholder, by %s: %s\n", keys.secrets[i].name,
               json_text(rule, "origin"), json_text(rule, "text"));
    }
    if (keys.is_signed)
        puts("It is signed as Web Bot Auth.");
}

void explain_keys_add(json_t *report, const struct policy *policy,
                      const struct policy_explanation *result)
{
    const struct keys keys = find_keys(policy, result);

    if (keys.obstacle)
        return;
    if (keys.count)
        json_object_set_new(report, "secrets", json_array());
    for (size_t i = 0; i < keys.count; i++) {
        const struct policy_secret *secret = &keys.secrets[i];
        AUTO_FREE char *origin = policy_rule_origin(policy, secret->rule);

        json_array_append_new(json_object_get(report, "secrets"),
                              json_pack("{ss ss* sb ss}", "name", secret->name, "header",
                                        secret->header, "others", secret->admits_others, "rule",
                                        origin));
    }
    if (keys.is_signed)
        json_object_set_new(report, "signed", json_true());
}
