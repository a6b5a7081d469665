/* The address blocks of Kubernetes' and Cilium's network policies. */
#pragma once

#include "cli/import/import.h"

/* A block less the list `except`, which may be NULL. */
void blocks_import(struct import *import, enum import_verb verb, const char *cidr,
                   const json_t *except, const char *ports);

/* The same for a {"cidr", "except"}. */
void blocks_import_item(struct import *import, enum import_verb verb, const json_t *item,
                        const char *ports);

void blocks_import_everywhere(struct import *import, enum import_verb verb, const char *ports);

/*
 * Address rules allow no lookup. If there are any, this allows every lookup where the source
 * `resolves_all`, and otherwise says what is left undone.
 */
void blocks_add_lookups(struct import *import, bool resolves_all);
