/* Cilium's `rules.http`, whose regular expressions must each match a whole method or path. */
#pragma once

#include "base/strings.h"
#include "cli/import/import.h"

/* Allows to each of `names`, a policy's names and patterns, what an item of `toPorts` does. */
void cilium_http_import(struct import *import, const json_t *group, const struct strings *names);
