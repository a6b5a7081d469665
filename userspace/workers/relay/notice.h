/* A decision of the relay's in words: its event, and what the client is told. */
#pragma once

#include "api/relay_messages.h"
#include "policy/content.h"
#include "workers/relay/gate.h"

/* Owns its texts, of which any may be NULL. */
struct notice {
    struct relay_event event;
    char *rule_text, *rule_origin, *suggestion, *obstacle_rule;

    /* These are borrowed. */
    const char *detail, *verb, *secrets, *request_id;
    const struct request_content *content;
};

/* `request` is NULL for a connection. */
void notice_send(const struct notice *notice, const struct site *site,
                 const struct gate_request *request);
void notice_explain(const struct notice *notice, const struct site *site,
                    const struct gate_request *request, struct refusal *refusal);
void notice_clear(struct notice *notice);
