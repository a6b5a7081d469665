/* `grant` and `revoke`. */
#include "base/error.h"
#include "cli/control.h"
#include "cli/control_view.h"
#include "cli/output.h"

static void print_revoked(const json_t *result)
{
    const long long cut = json_number_at(result, "cut");

    if (json_is_true(json_object_get(result, "revoked")))
        printf("%s: revoked %s, cut %lld open connection%s\n", json_text(result, "name"),
               json_text(result, "rule"), cut, output_plural(cut));
    else
        log_message("%s has no grant '%s'; 'egressctl status' lists its grants",
                    json_text(result, "name"), json_text(result, "rule"));
}

static int grant_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"sandboxes/%s/grant", api_grant_fields,
                                                 .takes_rule = true, .duration = FOR_OPTIONAL,
                                                 .print = control_view_grant};

    return control_main(&command_grant, &syntax, argc, argv);
}

const struct command command_grant = {
    .name = "grant",
    .summary = "Add a rule to a running sandbox, for a while or until it ends",
    .help =
        "Usage: egressctl grant NAME RULE [--for DURATION]\n"
        "\n"
        "Adds an allow rule: RULE is the text after the word 'allow'. The kernel ends it on time,\n"
        "open connections included. It yields to 'deny' rules and to the ceiling, and is\n"
        "refused if they leave nothing of it.\n"
        "\n"
        "Options:\n"
        "  --for DURATION  such as 30s, 10m, 1h30m or 2d\n" CONTROL_OPTIONS_HELP "\n"
        "Example:\n"
        "  egressctl grant agent 'github.com tcp 22' --for 10m\n",
    .main = grant_main,
};

static int revoke_main(int argc, char **argv)
{
    static const struct control_syntax syntax = {"sandboxes/%s/revoke", api_revoke_fields,
                                                 .takes_rule = true, .patience_ms = 500,
                                                 .print = print_revoked};

    return control_main(&command_revoke, &syntax, argc, argv);
}

const struct command command_revoke = {
    .name = "revoke",
    .summary = "Take back a grant or an approval",
    .help = "Usage: egressctl revoke NAME RULE\n"
            "\n"
            "Removes a grant, and cuts the connections that only it allowed.\n"
            "\n"
            "Options:\n" CONTROL_OPTIONS_HELP "\n"
            "Example:\n"
            "  egressctl revoke agent 'github.com tcp 22'\n",
    .main = revoke_main,
};
