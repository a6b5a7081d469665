/* A rule's options: their syntax, and the terms that they put on its ports. */
#pragma once

#include "policy/rule.h"

#define OPTIONS_TEXT_SIZE 160

/* Whether the word starts an option. */
bool options_has(const char *word);

/* Reads the rest of the option that `word` starts. */
int options_parse(struct scanner *scanner, const struct word *word, struct rule *rule);

/* In normal form, each after a space. */
void options_format(const struct rule *rule, char text[OPTIONS_TEXT_SIZE]);

/* The meter is 0 for a rule with no `upload`. */
struct cap options_cap(const struct rule *rule);

/* What stands for the rule's zone in the kernel, or 0 if it may be used from any. */
uint64_t options_zone(const struct rule *rule);

/* Appends the rule's ports, each with its terms. */
void options_append_spans(const struct rule *rule, struct portmap *map);
