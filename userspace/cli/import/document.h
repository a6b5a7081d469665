/* JSON, YAML and TOML, each read into Jansson's values. The caller owns each result. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Of YAML and TOML. Jansson has a limit of its own. */
#define DOCUMENT_MAX_DEPTH 64
#define DOCUMENT_TOO_DEEP "a value that is nested more than 64 deep"

int document_read_json(const char *text, json_t **value, struct error *error);
int document_read_toml(const char *text, json_t **value, struct error *error);

/*
 * An array of the documents. Every scalar but null is a string. Aliases share their values, and
 * are refused unless a walk that follows all of them stays in proportion to the text.
 */
int document_read_yaml(const char *text, json_t **documents, struct error *error);
