#include "cli/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

int command_help(const struct command *command)
{
    fputs(command->help, stdout);
    return EXIT_DONE;
}

int command_misuse(const struct command *command, const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "egressctl %s: ", command->name);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nTry 'egressctl %s --help'.\n", command->name);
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
