/* A request's body as JSON that every server's parser reads alike. */
#pragma once

#include "base/json.h"
#include "workers/relay/bodies/body.h"

/* Whether it has one Content-Type, which is `type` with no parameter but a charset of UTF-8. */
bool json_body_has_type(const struct body *body, const char *type);

/*
 * The one object that the body holds, or NULL with a static `*fault`. `flags` are Jansson's.
 *
 * What is valid but beyond Jansson comes out changed: a NUL or a lone surrogate as U+0001, and a
 * number that would overflow with fewer digits. So refuse control characters in a text that counts.
 */
json_t *json_body_load(const struct body *body, size_t flags, const char **fault);

/* Whether each member of `object` is among `names`, which end with a NULL. */
bool json_body_has_only(const json_t *object, const char *const *names);

/* A refusal's lines as a JSON string, with no line break at its end. */
json_t *json_body_message(const char *text);

/* Takes `json`. */
void json_body_reply(struct own_reply *reply, unsigned status, json_t *json);
