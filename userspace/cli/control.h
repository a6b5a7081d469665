/* What the commands that change a running sandbox share: their command line, and its request. */
#pragma once

#include "api/messages.h"
#include "cli/command.h"

/* The end of every control's options. */
#define CONTROL_OPTIONS_HELP                                                                       \
    "  --by NAME       who makes this change, for its event\n"                                     \
    "  --reason TEXT   why, for its event\n"                                                       \
    "  --json          print the result as JSON\n"                                                 \
    "  -h, --help      print this help\n"

struct control_syntax {
    const char *path;           /* as in an api_call: the first word goes into it */
    const struct field *fields; /* of an api_control, or NULL for no body */
    bool takes_rule;            /* the other words are a rule */
    bool takes_labels;          /* in place of the first word. The result is then always an array */
    enum {
        FOR_NEVER,
        FOR_OPTIONAL,
        FOR_REQUIRED
    } duration;

    /*
     * For what must not wait for the daemon: after this long the command does it in the kernel's
     * maps, as a revoke if it takes a rule and else as a lockdown. 0 for never.
     */
    int patience_ms;

    /* With --save, does the work in place of the request. Returns NULL once it has printed why. */
    json_t *(*save)(const char *subject, const char *file);

    /* Prints the result for people. */
    void (*print)(const json_t *result);
};

/* Parses the command line, asks the daemon and prints the result. Returns the exit status. */
int control_main(const struct command *command, const struct control_syntax *syntax, int argc,
                 char **argv);
