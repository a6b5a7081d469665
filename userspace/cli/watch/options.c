#include "cli/watch/options.h"

#include "base/path.h"
#include "cli/sandbox_options.h"

static int take_name(struct watch_options *options, const struct command *command, char **words)
{
    options->name = words[0];
    if (words[0] && words[1])
        return command_misuse(command, "unexpected argument '%s'", words[1]);
    if (words[0] && !*words[0])
        return command_misuse(command, "the name is empty");
    if (words[0] && options->labels.count)
        return command_misuse(command, "give a name or --label, and not both");
    return EXIT_DONE;
}

bool watch_options_parse(struct watch_options *options, const struct command *command, int argc,
                         char **argv)
{
    static const struct option known[] = {
        {"for", required_argument, NULL, OPTION_FOR},
        {"label", required_argument, NULL, OPTION_LABEL},
        {"save", required_argument, NULL, 's'},
        {"by", required_argument, NULL, 'b'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options common = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'h')
            options->status = command_help(command);
        else if ((option == 's' || option == 'b') && !*optarg)
            options->status = command_bad_option(command, ':', argv);
        else if (option == 's')
            free(TAKE(options->save_file, path_absolute(optarg)));
        else if (option == 'b')
            options->by = optarg;
        else if (!sandbox_options_take(&common, command, option, argv))
            options->status = EXIT_USAGE;
        if (option == 'h' || options->status != EXIT_DONE)
            return false;
    }
    options->labels = labels_copy(&common.config.labels);
    options->seconds = common.config.lease_seconds ?: WATCH_DEFAULT_SECONDS;
    options->status = take_name(options, command, argv + optind);
    return options->status == EXIT_DONE;
}

void watch_options_clear(struct watch_options *options)
{
    free(options->save_file);
    labels_clear(&options->labels);
}
