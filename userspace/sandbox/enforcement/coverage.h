/* What enforces a sandbox, and what does not. */
#pragma once

#include "sandbox/sandbox.h"

/* An array of names. */
json_t *coverage_layers(const struct sandbox *sandbox);

/* An array of {"what", "why"}. */
json_t *coverage_gaps(const struct sandbox *sandbox);

/* The gaps that whoever attaches should hear of, as sentences. */
json_t *coverage_warnings(const struct sandbox *sandbox);

/* For any kind of target: adds to an array of gaps, and turns one into sentences. */
void coverage_add_gap(json_t *gaps, const char *what, const char *why);
json_t *coverage_as_warnings(const json_t *gaps);
