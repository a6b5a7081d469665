/* Cilium learns addresses from lookups, so `toFQDNs` opens only what `rules.dns` allows too. */
#pragma once

#include "base/strings.h"
#include "cli/import/import.h"

/* What the pods may look up: two sets, which start as NULL. */
struct cilium_lookups {
    json_t *names;
    json_t *patterns;
};

/* Adds the {"matchName"} and {"matchPattern"} of one `rules.dns`. */
void cilium_lookups_add(struct import *import, struct cilium_lookups *lookups, const json_t *list);
bool cilium_lookups_have_all(const struct cilium_lookups *lookups);
void cilium_lookups_clear(struct cilium_lookups *lookups);

/* Adds to `names` an item of `toFQDNs` as a policy spells it. An allow is cut down to `lookups`. */
void cilium_read_name(struct import *import, enum import_verb verb, const json_t *item,
                      const struct cilium_lookups *lookups, struct strings *names);
