#include <getopt.h>

#include "cli/output.h"
#include "cli/request.h"
#include "cli/status_view.h"

static int status_main(int argc, char **argv)
{
    struct plain_line line = {.operands = 1};

    if (!request_parse_plain(&command_status, argc, argv, &line))
        return line.status;

    AUTO_JSON json_t *result = REQUEST("GET", "sandboxes/%s", argv[optind]);
    if (!result)
        return EXIT_FAILED;
    if (line.as_json)
        return output_json(result);
    status_view_print(result);
    return EXIT_DONE;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show one sandbox: its policy, its counters and what is not covered",
    .help = "Usage: egressctl status NAME [--json]\n"
            "\n"
            "Shows a sandbox's policy digest, layers and upstream resolver, what is not covered\n"
            "and why, its traffic for each destination, the counters for each rule and reason,\n"
            "and the addresses it has learned.\n"
            "\n"
            "Options:\n"
            "  --json      print one JSON object\n"
            "  -h, --help  print this help\n"
            "\n"
            "Example:\n"
            "  egressctl status agent\n",
    .main = status_main,
};
