/* What the commands that change a running sandbox share: their command line, and its request. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

struct control_syntax {
    const char *subject; /* the request's member for the first word: "name" or "id" */
    bool takes_rule;     /* the other words are a rule */
    bool takes_labels;   /* in place of the first word */
    enum {
        FOR_NEVER,
        FOR_OPTIONAL,
        FOR_REQUIRED
    } duration;

    /* Prints the result for people. */
    void (*print)(const json_t *result);
};

/* Parses the command line, asks the daemon and prints the result. Returns the exit status. */
int control_main(const struct command *command, const struct control_syntax *syntax, int argc,
                 char **argv);

/* Ends a line with " for N seconds" if the result has "expires_in". */
void control_print_expiry(const json_t *result);
