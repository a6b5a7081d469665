/* Which sandbox a Codex configuration selects, and whether that has a network. */
#pragma once

#include "cli/import/import.h"

enum codex_access {
    CODEX_ACCESS_UNSET, /* the file selects no sandbox, and the default has no network */
    CODEX_ACCESS_OFF,
    CODEX_ACCESS_ON,
};

struct codex_profile {
    enum codex_access access;
    json_t *network; /* the table of a named profile, with what it inherits, or NULL */
};

/* Applies the `profile` that `config` names to `config` itself. The caller clears `profile`. */
int codex_profile_select(struct import *import, json_t *config, struct codex_profile *profile,
                         struct error *error);
void codex_profile_clear(struct codex_profile *profile);

/* `permissions.network` from before there were profiles, unless it is a profile of that name. */
json_t *codex_profile_older_table(const json_t *config);
