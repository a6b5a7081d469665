/* Compares a request rule with other rules. Where that is hard to tell, none covers it. */
#pragma once

#include "policy/internal.h"

typedef bool cover_test(const struct rule *wider, const struct rule *rule);

/*
 * One of the part's own request rules with this action that matches every request that `rule` does,
 * and that passes the test, if there is one. Or NULL.
 */
const struct rule *cover_by_request_rule(const struct policy *part, const struct rule *rule,
                                         enum action action, cover_test *test);

/* The same among the rules that allow a name, or @internet, whatever the request. */
const struct rule *cover_by_plain_rule(const struct policy *part, const struct rule *rule,
                                       cover_test *test);

/* Whether a request rule that asks would let a lookup or a request out that the part does not. */
bool cover_ask_opens_more(const struct policy *part, const struct rule *rule, cover_test *test);

/* False only if no request can match both, leaving their names aside. */
bool cover_may_overlap(const struct request_pattern *a, const struct request_pattern *b);
