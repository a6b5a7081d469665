/* The syntax of a rule's options. */
#pragma once

#include "policy/rule.h"

#define OPTIONS_TEXT_SIZE 160

/* Whether the word starts an option. */
bool options_has(const char *word);

/* Reads the rest of the option that `word` starts. */
int options_parse(struct scanner *scanner, const struct word *word, struct rule *rule);

/* Gives a rule those options of a `use` that apply to it. Its own zone, or a lower cap, stays. */
void options_inherit(struct rule *rule, const struct rule *use);

/* In normal form, each after a space. */
void options_format(const struct rule *rule, char text[OPTIONS_TEXT_SIZE]);
