/* For code that writes policies: has the language itself check and spell each rule. */
#pragma once

#include "base/error.h"

/* `text` and `normal` are what follows the word `allow`. The caller frees `normal`. */
int policy_normalize_allow(const char *text, char **normal, struct error *error);
