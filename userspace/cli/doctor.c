#include "cli/checkup.h"
#include "cli/output.h"
#include "cli/request.h"
#include "events/text.h"

static const char *const outcome_names[] = {
    [CHECKUP_OK] = "ok",
    [CHECKUP_WARNING] = "warning",
    [CHECKUP_FAILED] = "failed",
    [CHECKUP_UNKNOWN] = "unknown",
};

static int doctor_main(int argc, char **argv)
{
    bool healthy = true;
    struct plain_line line = {.operands = 0};

    if (!request_parse_plain(&command_doctor, argc, argv, &line))
        return line.status;

    AUTO_JSON json_t *rows = json_array();
    AUTO_JSON json_t *checks = json_array();
    struct checkup_finding finding;

    for (size_t i = 0; checkup_run(i, &finding); i++) {
        const char *outcome = outcome_names[finding.outcome];
        AUTO_JSON json_t *detail = text_to_json(finding.detail.text);

        healthy = healthy && finding.outcome != CHECKUP_FAILED;
        json_array_append_new(rows, json_pack("[s, s, O]", outcome, finding.name, detail));
        json_array_append_new(checks, json_pack("{s:s, s:s, s:O}", "name", finding.name, "status",
                                                outcome, "detail", detail));
    }

    AUTO_JSON json_t *report = json_pack("{s:b, s:O}", "ok", healthy, "checks", checks);
    if (line.as_json)
        output_json(report);
    else
        output_table(rows, "");
    return healthy ? EXIT_DONE : EXIT_FAILED;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check this host, and name the fix for what it lacks",
    .help = "Usage: egressctl doctor [--json]\n"
            "\n"
            "Checks what enforcement needs of this host. It changes nothing and starts no daemon.\n"
            "\n"
            "Options:\n"
            "  --json      print one JSON object\n"
            "  -h, --help  print this help\n"
            "\n"
            "Exit status: 0 if sandboxes can run here, 1 if not.\n"
            "\n"
            "Example:\n"
            "  sudo egressctl doctor\n",
    .main = doctor_main,
};
