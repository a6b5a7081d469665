#include "cli/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "cli/output.h"

int command_help(const struct command *command)
{
    fputs(command->help, stdout);
    return EXIT_DONE;
}

int command_misuse(const struct command *command, const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "egressctl %s: %s\nTry 'egressctl %s --help'.\n", command->name, error.text,
            command->name);
    output_error(-EINVAL, error.text);
    return EXIT_USAGE;
}

int command_bad_option(const struct command *command, int option, char **argv)
{
    const char *word = argv[optind - 1];

    if (option == ':')
        return command_misuse(command, "%s needs a value", word);
    if (optopt > ' ' && optopt <= '~' && !(word[0] == '-' && word[1] == '-'))
        return command_misuse(command, "unknown option -%c", optopt);
    return command_misuse(command, "unknown option %s", word);
}
