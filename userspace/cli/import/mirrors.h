/* The mirrors of package managers. Each is asked, since it knows where its settings are. */
#pragma once

#include "cli/import/import.h"

/*
 * Runs the first of `programs` that is on the PATH. Both lists end in NULL. The caller frees
 * `output`.
 */
int mirrors_ask(struct import *import, const char *const *programs, const char *const *arguments,
                char **output, struct error *error);

/* Allows a URL's host and port, or nothing for a local one. No other part is ever printed. */
void mirrors_import_url(struct import *import, const char *url);

/* Reports a proxy, which only a person should allow. `url` may be NULL. */
void mirrors_note_proxy(struct import *import, const char *url);

/* Whether `settings` has `offline` on, which it reports. */
bool mirrors_is_offline(struct import *import, const json_t *settings);
