#include <getopt.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/program.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/request.h"

#define DEFAULT_VALIDITY "90d"

/* The relay has OpenSSL, and prints it. */
static int hand_to_relay(char *const *paths, const char *site, uint64_t ns)
{
    CLEANUP(strings_clear) struct strings arguments = {0};
    struct error error;
    const int program = program_hold("egressctl-relay", &error);

    if (program < 0)
        return request_failed(program, &error);
    strings_add(&arguments, "egressctl-relay");
    strings_add(&arguments, "directory");
    strings_add(&arguments, site);
    strings_addf(&arguments, "%" PRIu64, (uint64_t)(ns / NS_PER_SECOND));
    while (*paths)
        strings_add(&arguments, *paths++);
    APPEND(arguments.items, arguments.count, NULL);
    fexecve(program, arguments.items, environ);
    return request_failed(error_errno(&error, -errno, "cannot run egressctl-relay"), &error);
}

static int sign_directory_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"headers", required_argument, NULL, 's'},
        {"for", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *site = NULL, *validity = NULL;
    struct error error;
    uint64_t ns;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 's')
            site = optarg;
        else if (option == 'f')
            validity = optarg;
        else if (option == 'h')
            return command_help(&command_sign_directory);
        else
            return command_bad_option(&command_sign_directory, option, argv);
    }
    if (optind == argc)
        return command_misuse(&command_sign_directory, "name the file of a signing key");
    if (site ? !*site : validity != NULL)
        return command_misuse(&command_sign_directory,
                              "give the site as well, like --headers https://bot.example");
    if (duration_parse(validity ?: DEFAULT_VALIDITY, &ns, &error) < 0)
        return command_misuse(&command_sign_directory, "%s", error.text);
    return hand_to_relay(argv + optind, site ?: "", ns);
}

const struct command command_sign_directory = {
    .name = "sign-directory",
    .summary = "Print the public keys that verify a sandbox's signed requests",
    .help = "Usage: egressctl sign-directory [OPTIONS] FILE...\n"
            "\n"
            "Prints the Web Bot Auth directory for the keys that --sign-key takes. Publish it at\n"
            "/.well-known/http-message-signatures-directory on the site of --sign-agent.\n"
            "Needs no root.\n"
            "\n"
            "Options:\n"
            "  --headers URL   print instead the signed headers to serve it with; URL is what\n"
            "                  --sign-agent takes\n"
            "  --for DURATION  how long those headers are valid; " DEFAULT_VALIDITY " by default\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  egressctl sign-directory bot.key >http-message-signatures-directory\n",
    .main = sign_directory_main,
};
