/* From the paths that a workload asked for to a few patterns. */
#pragma once

#include "base/json.h"
#include "base/strings.h"

/*
 * Adds patterns for the set `paths`, each of which starts with a slash. A wildcard stands only for
 * a directory in which several names were used, and sooner if `is_read`. A path with a character
 * that a rule or a server could read in another way is left out, unless a wildcard covers it.
 */
void learn_patterns(json_t *paths, bool is_read, struct strings *patterns);

/* The path as a rule spells it when none of its characters is a wildcard. The caller frees it. */
char *learn_escape_path(const char *path);
