/* What a person granted or approved for one host is needed, whatever the other events show. */
#include "cli/learn/grants.h"

#include "base/alloc.h"
#include "policy/syntax.h"

/* False for a rule that is not for one name or one address. */
static bool parse_for_one_host(const char *text, struct rule *rule)
{
    struct scanner scanner;

    scanner_start(&scanner, text);
    return rule_parse(&scanner, ACTION_ALLOW, rule) == 0 &&
           (rule_is_plain_name(rule) ||
            (rule->kind == RULE_PREFIX && rule->prefix.bits == ADDRESS_BITS));
}

static bool has_point(const struct rule *rule, uint32_t point)
{
    return rule->request ? point == PORT_POINT(IPPROTO_TCP, rule->request->port)
                         : portmap_find(&rule->ports, point) != NULL;
}

void learn_note_grant(json_t *grants, const json_t *event)
{
    const char *text = json_text(event, "grant");
    CLEANUP(rule_clear) struct rule rule = {0};

    if (!text || !parse_for_one_host(text, &rule))
        return;

    AUTO_FREE char *host = rule_destination(&rule);

    if (!json_object_get(grants, host))
        json_object_set_new(grants, host, json_object());
    if (json_has_text(event, "type", "revoke"))
        json_object_del(json_object_get(grants, host), text);
    if (json_has_text(event, "type", "grant") || json_is_true(json_object_get(event, "approved")))
        json_object_set_new(json_object_get(grants, host), text, json_false());
}

bool learn_use_grant(json_t *grants, const char *host, uint32_t point, unsigned *flags)
{
    const char *text;
    json_t *is_used;

    json_object_foreach(json_object_get(grants, host), text, is_used) {
        CLEANUP(rule_clear) struct rule rule = {0};

        if (!parse_for_one_host(text, &rule) || !has_point(&rule, point))
            continue;
        *flags = rule.flags & LEARN_FLAGS;
        json_object_set_new(json_object_get(grants, host), text, json_true());
        return true;
    }
    return false;
}

void learn_visit_unused_grants(json_t *grants, learn_grant_visitor *visit, void *context)
{
    const char *host, *text;
    json_t *texts, *is_used;

    json_object_foreach(grants, host, texts) {
        json_object_foreach(texts, text, is_used) {
            CLEANUP(rule_clear) struct rule rule = {0};

            /* Each request has an event, so a request rule that was needed is learned from those.
             */
            if (json_is_true(is_used) || !parse_for_one_host(text, &rule) || rule.request)
                continue;

            AUTO_FREE char *ports = syntax_format_ports(&rule.ports);

            visit(host, ports, rule.flags & LEARN_FLAGS, context);
        }
    }
}
