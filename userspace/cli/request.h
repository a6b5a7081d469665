/* What the commands that talk to the daemon share. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "cli/command.h"

/* Takes over `request`. Returns the result, or NULL once it has printed the failure. */
json_t *request_send(json_t *request);

/* The same for a request that has only a sandbox's name. */
json_t *request_send_named(const char *command, const char *name);

/* Prints the message, with what could be a terminal escape made harmless. Returns EXIT_FAILED. */
int request_failed(const struct error *error);

/*
 * Parses a command line of --json, --help and `operands` other words, which are then at
 * argv[optind]. Returns false, with the exit status, when the command should end.
 */
bool request_parse_plain(const struct command *command, int argc, char **argv, int operands,
                         bool *as_json, int *status);
