/* Codex's `mitm.hooks`. A host that has any gets only the requests that one of them matches. */
#pragma once

#include "cli/import/import.h"

#define CODEX_LIMITED_METHODS "GET,HEAD,OPTIONS"

/* Adds the hooks of one `mitm` table to `hooked`, which maps each host to a list of them. */
void codex_hooks_gather(struct import *import, const json_t *mitm, json_t *hooked);

/* A host as `hooked` spells it: in lower case, with no port or final dot. The caller frees it. */
char *codex_hooks_key(const char *host);

/* Allows what these hooks of one host match. */
void codex_hooks_import(struct import *import, const char *host, const json_t *hooks,
                        bool is_limited);
