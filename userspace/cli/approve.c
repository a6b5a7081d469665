/* `approve` and `reject`. */
#include "cli/control.h"
#include "events/describe.h"

static void print_answer(const json_t *result)
{
    const bool is_approved = json_is_true(json_object_get(result, "approved"));
    const char *rule = json_text(result, "rule");

    printf("%s: %s ", json_text(result, "sandbox"), is_approved ? "approved" : "rejected");
    if (json_text(result, "url")) {
        AUTO_FREE char *request = describe_destination(result);

        printf("%s%s", request, *rule ? ", and granted " : is_approved ? ", once" : "");
    }
    fputs(rule, stdout);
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
        "For a name: grants that exact name, on the ask rule's ports, to the sandbox that asked.\n"
        "A lookup that is still waiting goes on.\n"
        "\n"
        "For an HTTP request: lets that one request go, once, and fails if it no longer waits.\n"
        "With --for, also grants its verb and path. 'egressctl pending ID' shows it first.\n"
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
            "An HTTP request gets a 403 that tells a model not to retry.\n"
            "\n"
            "Options:\n"
            "  --json          print the result as JSON\n"
            "  -h, --help      print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl reject 5f0c19a2e7d4\n",
    .main = reject_main,
};
