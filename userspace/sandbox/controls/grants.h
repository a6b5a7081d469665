/* Rules added to a running sandbox. The spec's "grants" is an array of {"rule", "until",
 * "request_id"}. */
#pragma once

#include "sandbox/controls/controls.h"

/* A packed policy with the grants of `spec` added. The caller frees it. */
char *grants_pack(const char *packed, const json_t *spec);

/* `rule` is in normal form. A grant of the same rule is replaced. `request_id` may be NULL. */
int grants_add(struct sandbox *sandbox, const char *rule, uint64_t until_ns, const char *request_id,
               struct error *error);

/* The grant whose member `key` is `value`, or NULL. */
const json_t *grants_find(const struct sandbox *sandbox, const char *key, const char *value);

/* [{"rule", "expires_in", "request_id"}] */
json_t *grants_describe(const struct sandbox *sandbox);

/* Returns when to call it again, or FOREVER. */
uint64_t grants_expire(struct sandbox *sandbox, uint64_t now);

int grants_answer_grant(const struct control_call *call);
int grants_answer_revoke(const struct control_call *call);
