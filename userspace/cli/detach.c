#include "cli/created.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/sandbox_options.h"
#include "events/text.h"
#include "platform/systemd/unit.h"

static int detach_one(const char *name, json_t **detached, struct error *error)
{
    json_t *summary = NULL;

    created_check_name(name);

    const int result =
        api_call(&(struct api_call){.method = "DELETE", "sandboxes/%s", name}, &summary, error);

    *detached = json_pack("[o*]", summary);
    return result == -ENOENT ? 0 : result;
}

static void note_nothing_detached(const char *name)
{
    AUTO_FREE char *escaped = text_escape(name);

    if (name)
        log_message(
            "no sandbox is named '%s', so there is nothing to detach; 'egressctl list' shows them",
            escaped);
    else
        log_message("there is no sandbox, so there is nothing to detach");
}

static int detach(const char *name, bool as_json)
{
    AUTO_JSON json_t *detached = NULL;
    const json_t *sandbox;
    struct error error;
    size_t index;
    const int result =
        name ? detach_one(name, &detached, &error)
             : api_call(&(struct api_call){.method = "DELETE", "sandboxes"}, &detached, &error);

    if (result < 0)
        return request_failed(result, &error);
    json_array_foreach(detached, index, sandbox)
        unit_release(json_text(sandbox, "workload"));
    if (json_array_size(detached) == 0)
        note_nothing_detached(name);
    if (as_json)
        return output_json(detached);
    json_array_foreach(detached, index, sandbox)
        printf("%s: detached\n", json_text(sandbox, "name"));
    return EXIT_DONE;
}

static int detach_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"all", no_argument, NULL, 'a'},
        AUTHOR_LONG_OPTIONS,
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
    bool is_all = false, as_json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'a')
            is_all = true;
        else if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_detach);
        else if (!sandbox_options_take(&options, &command_detach, option, argv))
            return EXIT_USAGE;
    }
    if (argc - optind != (is_all ? 0 : 1))
        return command_misuse(&command_detach, "name one sandbox, or give --all");
    return detach(is_all ? NULL : argv[optind], as_json);
}

const struct command command_detach = {
    .name = "detach",
    .summary = "Remove enforcement from a sandbox",
    .help = "Usage: egressctl detach NAME|--all [OPTIONS]\n"
            "\n"
            "Removes enforcement. A name that no sandbox has is not an error. The command of a\n"
            "'run' sandbox is killed, so that it never runs unfiltered.\n"
            "\n"
            "Options:\n"
            "  --all                   detach every sandbox\n" AUTHOR_OPTIONS_HELP
            "  --json                  print the detached sandboxes as a JSON array\n"
            "  -h, --help              print this help\n"
            "\n"
            "Example:\n"
            "  egressctl detach agent\n",
    .main = detach_main,
};
