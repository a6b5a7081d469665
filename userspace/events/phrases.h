/*
 * The parts of a decision's line that a workload or a server chose. Each is quoted where it could
 * pass for the words around it. The caller escapes the whole line.
 */
#pragma once

#include <stdio.h>

#include "address.h"
#include "base/json.h"
#include "verdict.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyz0123456789-_."
#define PATH_SAFE SHELL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZ/@"

bool event_has_reason(const json_t *event, enum reason reason);
bool event_address(const json_t *event, struct address *address);

void phrase_destination(FILE *out, const json_t *event);

/* ", status 302 to URL", or nothing. */
void phrase_reply(FILE *out, const json_t *event);

/* The text that follows a reason, or nothing. */
void phrase_detail(FILE *out, const json_t *event);
