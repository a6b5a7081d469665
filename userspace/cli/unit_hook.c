#include "cli/request.h"
#include "cli/sandbox_options.h"
#include "platform/systemd/unit.h"

/* Any other status of an ExecCondition only skips the unit. */
#define EXIT_FAIL_UNIT 255

enum unit_hook_option {
    OPTION_RESUME = OPTION_FIRST_FREE,
    OPTION_RELAY_FILE,
};

/* With no sandbox, the service has been detached and may start. */
static bool resume(const struct sandbox_config *config)
{
    AUTO_JSON json_t *sandboxes = REQUEST("GET", "sandboxes?stopped=true");
    const struct api_resume request = {.cgroup = config->cgroup};
    const json_t *sandbox;
    size_t index;

    json_array_foreach(sandboxes, index, sandbox) {
        if (!string_equal(json_text(sandbox, "workload"), config->workload))
            continue;

        AUTO_JSON json_t *reply = REQUEST("POST", "sandboxes/%s/resume", json_text(sandbox, "id"),
                                          api_resume_fields, &request);
        return reply;
    }
    return sandboxes;
}

static bool attach(const struct sandbox_options *options)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;

    if (sandbox_options_load_reviewed(options, &policy) != EXIT_DONE)
        return false;

    CLEANUP(api_attach_clear)
    struct api_attach request = sandbox_options_request(options, policy, &options->config);
    AUTO_JSON json_t *reply = REQUEST("POST", "sandboxes", NULL, api_attach_fields, &request);

    return reply;
}

static bool enforce(const char *unit, struct sandbox_options *options, bool resumes)
{
    struct error error;
    const int result = unit_resolve(unit, &options->config, &error);

    if (result < 0)
        request_failed(result, &error);
    if (result < 0 || !options->config.cgroup)
        return false;

    /* A cgroup that outlived the last run keeps its sandbox, and this command is inside it. */
    if (unit_is_enforced(&options->config))
        return true;
    return resumes ? resume(&options->config) : attach(options);
}

static bool read_relay(const char *path, struct sandbox_options *options)
{
    struct relay_config *relay = &options->config.relay;
    struct error error;
    const int result = path ? unit_read_relay(path, relay, &error)
                            : relay_options_read(&options->files, relay, &error);

    if (result < 0)
        request_failed(result, &error);
    return result == 0;
}

static int unit_hook_main(int argc, char **argv)
{
    static const struct option known[] = {
        SANDBOX_LONG_OPTIONS,
        {"resume", no_argument, NULL, OPTION_RESUME},
        {UNIT_RELAY_OPTION, required_argument, NULL, OPTION_RELAY_FILE},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {.answer = REVIEW_FAIL};
    const char *relay_file = NULL;
    bool resumes = false;

    for (int option; (option = getopt_long(argc, argv, ":", known, NULL)) != -1;) {
        if (option == OPTION_RESUME)
            resumes = true;
        else if (option == OPTION_RELAY_FILE)
            relay_file = optarg;
        else if (!sandbox_options_take(&options, &command_unit_hook, option, argv))
            return EXIT_FAIL_UNIT;
    }
    if (argc - optind == 1 && read_relay(relay_file, &options) &&
        enforce(argv[optind], &options, resumes))
        return EXIT_DONE;
    log_message("the unit cannot be enforced, so it does not start");
    return EXIT_FAIL_UNIT;
}

const struct command command_unit_hook = {
    .name = UNIT_HOOK_COMMAND,
    .help = "Usage: egressctl " UNIT_HOOK_COMMAND " [--resume | SANDBOX OPTIONS] -- UNIT\n\n"
            "Enforces a unit that is starting. The drop-in of 'attach --unit' runs it.\n",
    .main = unit_hook_main,
};
