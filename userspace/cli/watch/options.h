/* The command line of `watch`, which both egressctl and egressctl-watch read. */
#pragma once

#include <stdint.h>

#include "base/strings.h"
#include "cli/command.h"

#define WATCH_DEFAULT_SECONDS 600

/* Starts zeroed. */
struct watch_options {
    const char *name, *by; /* or NULL */
    char *save_file;       /* absolute, or NULL */
    struct labels labels;
    uint32_t seconds;
    bool is_remote; /* so a command on this host would be no help */
    int status;     /* to exit with, if parsing returned false */
};

bool watch_options_parse(struct watch_options *options, const struct command *command, int argc,
                         char **argv);
void watch_options_clear(struct watch_options *options);
