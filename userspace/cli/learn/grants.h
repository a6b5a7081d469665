/* `grants` maps each host to the rules that were granted for it, and those to whether they were
 * used. */
#pragma once

#include "base/json.h"
#include "policy/rule.h"

/* The options that a learned rule can have. */
#define LEARN_FLAGS (RULE_FLAG_PRIVATE | RULE_FLAGS_WIRE)

/* Takes any event. */
void learn_note_grant(json_t *grants, const json_t *event);

/* If a grant has this port of the host, marks it as used and gives its options. */
bool learn_use_grant(json_t *grants, const char *host, uint32_t point, unsigned *flags);

typedef void learn_grant_visitor(const char *host, const char *ports, unsigned flags,
                                 void *context);

void learn_visit_unused_grants(json_t *grants, learn_grant_visitor *visit, void *context);
