/* The commands. Each lives in the file of its name, and main.c has the table. */
#pragma once

#include <stdbool.h>

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2, /* a bad policy too */
};

struct command {
    const char *name;
    const char *summary; /* one line for the list of commands; NULL hides the command */
    const char *help;    /* usage, options and an example */

    /* argv[0] is the command's name. Returns the exit status. */
    int (*main)(int argc, char **argv);
};

/* Prints the help on standard output. Returns EXIT_DONE. */
int command_help(const struct command *command);

/* Prints the fault and where to find help on standard error. Returns EXIT_USAGE. */
int command_misuse(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same for the '?' or ':' of getopt_long(), whose option string must start with ':'. */
int command_bad_option(const struct command *command, int option, char **argv);

extern const struct command command_grant, command_revoke, command_renew, command_lockdown,
    command_unlock, command_pending, command_approve, command_reject;
extern const struct command command_run, command_attach, command_reload, command_detach,
    command_list, command_status, command_check, command_explain, command_import, command_learn,
    command_presets, command_events, command_report, command_daemon, command_supervisor,
    command_doctor, command_kube_agent, command_kube_request, command_unit_hook,
    command_oci_runtime, command_why, command_ca, command_sign_directory, command_watch;
