/*
 * The list after `branch` or `tool`, as a text such as "agent/x*,main". A * is any text, slashes
 * included, and what a rule could not hold is escaped as in a URL.
 */
#pragma once

#include "policy/scanner.h"

#define BRANCH_PREFIX "refs/heads/"
#define VERBS_NAMES_MAX 4096 /* bytes */

/* Reads a list into its normal form, which the caller frees. `keyword` came before it. */
int verbs_names_parse(struct scanner *scanner, const char *keyword, char **names);

/* The pattern for this name alone, with nothing that a shell would read. The caller frees it. */
char *verbs_names_escape(const char *name);

bool verbs_names_match(const char *names, const char *name, bool in_any_case);

/* Whether `wider` matches every name that `names` does. False where that is hard to tell. */
bool verbs_names_cover(const char *wider, const char *names);

/* The branch that a ref is to every server, or NULL. */
const char *verbs_names_branch(const char *ref);

/* Whether the name is one that git refuses, and another server might resolve to any branch. */
bool verbs_names_is_odd_ref(const char *ref);
