/* `approve` and `reject`. */
#include "cli/control.h"

static void print_answer(const json_t *result)
{
    printf("%s: %s %s", json_text(result, "sandbox"),
           json_is_true(json_object_get(result, "approved")) ? "approved" : "rejected",
           json_text(result, "rule"));
    control_print_expiry(result);
}

static int approve_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"requests/%s/approve", api_approve_fields,
                                                 .duration = FOR_OPTIONAL, .print = print_answer};

    return control_main(&command_approve, &syntax, argc, argv);
}

const struct command command_approve = {
    .name = "approve",
    .summary = "Allow what a sandbox asked for",
    .help =
        "Usage: egressctl approve ID [--for DURATION]\n"
        "\n"
        "Grants the request's exact name, on the ask rule's ports, to the sandbox that asked. A\n"
        "lookup that is still waiting goes on.\n"
        "\n"
        "Options:\n"
        "  --for DURATION  such as 30s, 10m, 1h30m or 2d\n"
        "  --json          print the result as JSON\n"
        "  -h, --help      print this help\n"
        "\n"
        "Example:\n"
        "  sudo egressctl approve 5f0c19a2e7d4 --for 1h\n",
    .main = approve_main,
};

static int reject_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"requests/%s/reject", .print = print_answer};

    return control_main(&command_reject, &syntax, argc, argv);
}

const struct command command_reject = {
    .name = "reject",
    .summary = "Refuse what a sandbox asked for",
    .help = "Usage: egressctl reject ID\n"
            "\n"
            "Denies the name until the request would have expired, so that it is not asked again.\n"
            "\n"
            "Options:\n"
            "  --json          print the result as JSON\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl reject 5f0c19a2e7d4\n",
    .main = reject_main,
};
