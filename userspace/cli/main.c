#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/complete.h"
#include "cli/output.h"

static const struct command *const commands[] = {
    /* clang-format off */
    &command_run,
    &command_attach,
    &command_oci_runtime,
    &command_reload,
    &command_detach,
    &command_list,
    &command_status,
    &command_watch,
    &command_ca,
    &command_sign_directory,
    &command_grant,
    &command_revoke,
    &command_renew,
    &command_lockdown,
    &command_unlock,
    &command_pending,
    &command_approve,
    &command_reject,
    &command_check,
    &command_explain, &command_import,
    &command_learn,
    &command_presets,
    &command_events,
    &command_report,
    &command_why,
    &command_daemon,
    &command_supervisor,
    &command_doctor,
    &command_kube_agent,
    &command_kube_request,
    &command_unit_hook,
    /* clang-format on */
};

static void print_overview(FILE *out)
{
    fputs("Usage: egressctl COMMAND [OPTIONS]\n\n"
          "An egress firewall for AI agents: an allow-list that the kernel enforces.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (commands[i]->summary)
            fprintf(out, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExample:\n"
          "  egressctl run --policy pypi -- pip download requests\n\n"
          "'egressctl COMMAND --help' describes a command.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

/*
 * Before the command reads its options, since a fault may come earlier on the line. Like
 * getopt_long(), this takes an abbreviation.
 */
static bool asks_for_json(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++) {
        const size_t length = strcspn(*words, "=");

        if (length > strlen("--") && strncmp(*words, "--json", length) == 0)
            return true;
    }
    return false;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("egressctl " EGRESSCTL_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "complete") == 0)
        return complete_main(commands, ARRAY_SIZE(commands), argc - 2, argv + 2);

    const bool wants_help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
                            strcmp(argv[1], "help") == 0;
    if (wants_help && argc == 2) {
        print_overview(stdout);
        return EXIT_DONE;
    }

    const char *name = argv[wants_help ? 2 : 1];
    const struct command *command = find_command(name);
    if ((!command || strstr(command->help, "--json")) && asks_for_json(argv + 1))
        output_errors_as_json();
    if (!command) {
        struct error error;

        error_set(&error, 0, "unknown command '%s'; 'egressctl --help' lists the commands", name);
        log_message("%s", error.text);
        output_error(-EINVAL, error.text);
        return EXIT_USAGE;
    }
    return wants_help ? command_help(command) : command->main(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    json_abort_without_memory();

    const int status = dispatch(argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        log_message("cannot write to standard output");
        return EXIT_FAILED;
    }
    return status;
}
