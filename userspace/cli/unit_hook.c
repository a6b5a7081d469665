#include "cli/request.h"
#include "cli/sandbox_options.h"
#include "platform/systemd/unit.h"

/* Any other status of an ExecCondition only skips the unit. */
#define EXIT_FAIL_UNIT 255

static bool enforce(const char *unit, const struct sandbox_options *options)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    AUTO_JSON json_t *spec = options->spec ? json_copy(options->spec) : json_object();
    struct error error;

    if (unit_resolve(unit, spec, &error) < 0) {
        request_failed(&error);
        return false;
    }

    /* A cgroup that outlived the last run keeps its sandbox, and this command is inside it. */
    if (unit_is_enforced(spec))
        return true;
    if (sandbox_options_load_reviewed(options, &policy) != EXIT_DONE)
        return false;

    AUTO_JSON json_t *result = request_send(sandbox_options_request(options, policy, spec));
    return result;
}

static int unit_hook_main(int argc, char **argv)
{
    static const struct option known[] = {SANDBOX_LONG_OPTIONS, {0}};
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {.answer = REVIEW_FAIL};

    for (int option; (option = getopt_long(argc, argv, ":", known, NULL)) != -1;)
        if (!sandbox_options_take(&options, &command_unit_hook, option, argv))
            return EXIT_FAIL_UNIT;
    if (argc - optind == 1 && enforce(argv[optind], &options))
        return EXIT_DONE;
    log_message("the unit cannot be enforced, so it does not start");
    return EXIT_FAIL_UNIT;
}

const struct command command_unit_hook = {
    .name = UNIT_HOOK_COMMAND,
    .help = "Usage: egressctl " UNIT_HOOK_COMMAND " [SANDBOX OPTIONS] -- UNIT\n\n"
            "Enforces a unit that is starting. The drop-in of 'attach --unit --persist' runs it.\n",
    .main = unit_hook_main,
};
