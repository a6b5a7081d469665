/*
 * The placeholders in a container's variables. They are chosen when it is created, and kept in a
 * note for its later processes: {"placeholders": {NAME: TEXT}, "git": TEXT}.
 */
#pragma once

#include "base/json.h"
#include "model/config.h"
#include "policy/policy.h"

struct placeholders_source {
    /* Makes that of one secret. Fails as secret_take() does. */
    int (*make)(void *context, const char *name, char **placeholder, struct error *error);
    /* Hears of each optional secret that is left out, with the failure. */
    void (*leave_out)(void *context, const char *name, int code, const struct error *error);
    void *context;
};

/* Fails if a required secret has no good value, or is beyond the ceiling. */
int placeholders_choose(const struct policy *policy, const struct placeholders_source *source,
                        json_t **note, struct error *error);

void placeholders_set(struct strings *environment, const json_t *note);
