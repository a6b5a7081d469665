/* `approve` and `reject`. */
#include "cli/control.h"
#include "cli/control_view.h"
#include "cli/policy_save.h"
#include "cli/request.h"
#include "events/text.h"

/* One that no longer waits may have been approved, and can still be saved. */
static json_t *save(const char *id, const char *file)
{
    AUTO_JSON json_t *waiting = REQUEST("GET", "requests");
    AUTO_JSON json_t *request = json_pack("{s:o}", "id", text_to_json(id));
    json_t *each, *reply = NULL;
    struct error error;
    size_t index;

    if (!waiting)
        return NULL;
    json_array_foreach(waiting, index, each)
        if (json_has_text(each, "id", id))
            json_object_update_missing(request, each);

    const int result = approve_and_save(request, file, NULL, NULL, &reply, &error);
    if (result < 0)
        request_failed(result, &error);
    return reply;
}

static int approve_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"requests/%s/approve", api_approve_fields,
                                                 .duration = FOR_OPTIONAL, .save = save,
                                                 .print = control_view_answer};

    return control_main(&command_approve, &syntax, argc, argv);
}

const struct command command_approve = {
    .name = "approve",
    .summary = "Allow what a sandbox asked for",
    .help =
        "Usage: egressctl approve ID [--for DURATION | --save FILE]\n"
        "\n"
        "For a name: grants that exact name, on the ask rule's ports, to the sandbox that asked.\n"
        "A lookup that is still waiting goes on.\n"
        "\n"
        "For an HTTP request: lets that one request go, once, and fails if it no longer waits.\n"
        "With --for, also grants its verb and path. 'egressctl pending ID' shows it first.\n"
        "\n"
        "With --save, grants with no end and appends the rule to a policy file. Nothing is changed\n"
        "unless the rule would work in the next run.\n"
        "\n"
        "Options:\n"
        "  --for DURATION  such as 30s, 10m, 1h30m or 2d\n"
        "  --save FILE     also append the rule to this policy file\n" CONTROL_OPTIONS_HELP "\n"
        "Example:\n"
        "  egressctl approve 5f0c19a2e7d4 --for 1h\n",
    .main = approve_main,
};

static int reject_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"requests/%s/reject",
                                                 .print = control_view_answer};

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
            "Options:\n" CONTROL_OPTIONS_HELP "\n"
            "Example:\n"
            "  egressctl reject 5f0c19a2e7d4\n",
    .main = reject_main,
};
