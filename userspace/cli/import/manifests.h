/* What Kubernetes' and Cilium's network policies have in common. */
#pragma once

#include "cli/import/import.h"

/*
 * Reads the objects of an API `group` whose kind ends in NetworkPolicy. `all` gets each of their
 * specs, and `chosen` those that `select` names, or else all if they are for the same pods. Each
 * element is {"name", "spec"}. The caller owns both arrays.
 */
int manifests_read(struct import *import, const char *group, json_t **all, json_t **chosen,
                   struct error *error);

/*
 * Whether `object` is a mapping with no keys but `known`, which ends in NULL. Any other might
 * narrow a rule, so it is reported.
 */
bool manifests_check_keys(struct import *import, enum import_verb verb, const json_t *object,
                          const char *const *known);

/* Reports a member that is present and no list, and returns false. */
bool manifests_check_list(struct import *import, enum import_verb verb, const json_t *object,
                          const char *key);

/*
 * Appends a {"port", "endPort", "protocol"} to `ports`, which starts as NULL, or reports it.
 * `protocol` is the default: "TCP" or "ANY".
 */
void manifests_add_port(struct import *import, enum import_verb verb, const json_t *port,
                        const char *protocol, char **ports);

/* A block less the list `except`, which may be NULL. */
void manifests_import_block(struct import *import, enum import_verb verb, const char *cidr,
                            const json_t *except, const char *ports);

void manifests_import_everywhere(struct import *import, enum import_verb verb, const char *ports);

/* Says what address rules leave undone, if there are any. */
void manifests_note_lookups(struct import *import);
