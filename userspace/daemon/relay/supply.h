/*
 * The values of a sandbox's secrets, which are in memory alone. The daemon reads them from their
 * sources, unless the sandbox has an owner, which reads them as its caller and hands them over.
 * The node's agent does the same for its pods.
 */
#pragma once

#include "api/secret_messages.h"
#include "daemon/sandbox.h"

/* For a sandbox that is yet to be made: one for each of its bindings, in their order. */
struct supply *supply_new(void);
void supply_free(struct supply *supply);

/* Adds the first value of a binding, off the loop. A failure is as secret_take()'s. */
int supply_add(struct supply *supply, const struct secret_binding *binding,
               const struct api_secrets *from_owner, const char **value, struct error *error);

/*
 * Keeps the values current, and calls `changed` when they change. Takes over `supply`. With none,
 * as after a restart, the values are pending until they have been read or handed over.
 */
void supply_open(struct sandbox *sandbox, struct supply *supply,
                 void (*changed)(const struct sandbox *sandbox));
void supply_close(struct sandbox *sandbox);

/* Whether a relay that is started a moment later would have more values. */
bool supply_is_worth_waiting(const struct sandbox *sandbox);

/* The owner's latest readings. */
int supply_take(struct sandbox *sandbox, const struct api_secrets *readings, struct error *error);

/* Takes a RELAY_MESSAGE_REFRESH. */
int supply_refresh(struct sandbox *sandbox, const struct message *message);

/* That of the binding with this index. It borrows from the sandbox. */
struct relay_secret supply_secret(const struct sandbox *sandbox, size_t index);
