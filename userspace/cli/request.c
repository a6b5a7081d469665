#include "cli/request.h"

#include <getopt.h>

#include "api/client.h"
#include "events/text.h"

int request_failed(const struct error *error)
{
    AUTO_FREE char *message = text_escape(error->text);

    log_message("%s", message);
    return EXIT_FAILED;
}

json_t *request_send(json_t *request)
{
    AUTO_JSON json_t *owned = request;
    json_t *result = NULL;
    struct error error;

    if (client_call(owned, &result, &error) < 0)
        request_failed(&error);
    return result;
}

json_t *request_send_named(const char *command, const char *name)
{
    return request_send(json_pack("{s:s, s:o}", "command", command, "name", text_to_json(name)));
}

bool request_parse_plain(const struct command *command, int argc, char **argv, int operands,
                         bool *as_json, int *status)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option != 'j') {
            *status =
                option == 'h' ? command_help(command) : command_bad_option(command, option, argv);
            return false;
        }
        *as_json = true;
    }
    if (argc - optind > operands)
        *status = command_misuse(command, "unexpected argument '%s'", argv[optind + operands]);
    else if (argc - optind < operands)
        *status = command_misuse(command, "name a sandbox; 'egressctl list' shows them");
    return argc - optind == operands;
}
