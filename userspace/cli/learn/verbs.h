/* From requests that were `fetch`, `push`, `query` or `call` to rules with those verbs. */
#pragma once

#include "base/strings.h"
#include "cli/learn/learn.h"

/* One of the four, as a static text, or NULL if the event is to be learned by its method. */
const char *learn_verb_of(const json_t *event);

/* Notes such an event under its repository or endpoint. `path` has no query. */
void learn_note_verb(json_t *paths, const json_t *event, const char *path);

/* Takes from one path's note, which may be NULL, what another has. Whether anything is left. */
bool learn_subtract_verb(json_t *note, const json_t *other);

/* Adds a group's URLs, each with its `branch` or `tool`. Returns how many paths get no rule. */
size_t learn_verb_urls(const json_t *group, struct strings *urls);
