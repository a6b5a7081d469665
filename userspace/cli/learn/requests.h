/* From the requests of an inspected run to request rules. */
#pragma once

#include "cli/learn/learn.h"

/* Notes the request of an event whose name is plain. `requests` is an object that starts empty. */
void learn_note_request(json_t *requests, const json_t *event, unsigned flags,
                        enum learn_doubt doubt);

struct learn_request_rule {
    const char *verb;
    const char *url; /* with any `exact`, `branch` or `tool` after it */
    unsigned flags;
    enum learn_doubt doubt;
    json_t *programs;
};

typedef void learn_request_visitor(const struct learn_request_rule *rule, void *context);

/* Visits rules that together admit the requests, and warns of any that no rule can spell. */
void learn_visit_request_rules(json_t *requests, learn_request_visitor *visit, void *context);
