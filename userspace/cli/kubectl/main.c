/* kubectl-egressctl, which kubectl finds on the PATH and runs for `kubectl egressctl`. */
#include <sys/resource.h>

#include "cli/kubectl/command.h"
#include "cli/output.h"
#include "cli/request.h"

static const struct plugin_command *const commands[] = {
    &plugin_status, &plugin_events, &plugin_watch,    &plugin_pending, &plugin_approve,
    &plugin_reject, &plugin_grant,  &plugin_lockdown, &plugin_unlock,  &plugin_uninstall,
};

static void print_overview(FILE *out)
{
    fputs("Usage: kubectl egressctl COMMAND [OPTIONS]\n\n"
          "Shows and steers the pods that egressctl enforces, on all nodes.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nA pod is NAMESPACE/POD, or POD in the namespace of -n or of the context.\n"
          "'kubectl egressctl COMMAND --help' describes a command.\n",
          out);
}

static const struct plugin_command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (string_equal(commands[i]->name, name))
            return commands[i];
    return NULL;
}

static int misuse(const struct plugin_command *command, const struct error *error)
{
    request_failed(-EINVAL, error);
    fprintf(stderr, "Try 'kubectl egressctl %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
    return EXIT_USAGE;
}

/* Each node takes a descriptor. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int dispatch(struct cluster *cluster, int argc, char **argv)
{
    struct plugin_options *options = &cluster->options;
    struct error error;
    int result = plugin_options_parse(options, argc, argv, &error);
    const struct plugin_command *command = find_command(options->words[0]);

    if (options->as_json)
        output_errors_as_json();
    if (result < 0)
        return misuse(command, &error);
    if (options->wants_version) {
        puts("kubectl-egressctl " EGRESSCTL_VERSION);
        return EXIT_DONE;
    }
    if (!options->word_count || string_equal(options->words[0], "help")) {
        const bool is_asked = options->wants_help || options->word_count;

        print_overview(is_asked ? stdout : stderr);
        return is_asked ? EXIT_DONE : EXIT_USAGE;
    }
    if (!command) {
        error_set(&error, -EINVAL, "unknown command '%s'", options->words[0]);
        return misuse(NULL, &error);
    }
    if (options->wants_help) {
        fputs(command->help, stdout);
        return EXIT_DONE;
    }
    if (plugin_options_check(options, command->takes, &error) < 0 ||
        command->parse(options, options->words + 1, options->word_count - 1, &error) < 0)
        return misuse(command, &error);
    raise_file_limit();
    result = cluster_open(cluster, command->verb, &error);
    return result < 0 ? request_failed(result, &error) : command->run(cluster, command->verb);
}

int main(int argc, char **argv)
{
    /* The threads of `watch` use it until the process ends. */
    static struct cluster cluster;

    json_abort_without_memory();
    json_object_seed(0);

    const int status = dispatch(&cluster, argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        log_message("cannot write to standard output");
        return EXIT_FAILED;
    }
    return status;
}
