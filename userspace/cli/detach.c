#include <getopt.h>

#include "cli/output.h"
#include "cli/request.h"
#include "events/text.h"

static int detach(const char *name, bool as_json)
{
    AUTO_JSON json_t *result =
        name ? request_send_named("detach", name)
             : request_send(json_pack("{s:s, s:b}", "command", "detach", "all", true));
    const json_t *detached = json_object_get(result, "detached"), *sandbox;
    size_t index;

    if (!result)
        return EXIT_FAILED;
    if (as_json)
        return output_json(detached);
    json_array_foreach(detached, index, sandbox)
        printf("%s: detached\n", json_text(sandbox, "name"));
    if (name && json_array_size(detached) == 0) {
        AUTO_FREE char *escaped = text_escape(name);

        log_message("no sandbox is named '%s', so there is nothing to detach", escaped);
    }
    return EXIT_DONE;
}

static int detach_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"all", no_argument, NULL, 'a'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool all = false, as_json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'a')
            all = true;
        else if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_detach);
        else
            return command_bad_option(&command_detach, option, argv);
    }
    if (argc - optind != (all ? 0 : 1))
        return command_misuse(&command_detach, "name one sandbox, or give --all");
    return detach(all ? NULL : argv[optind], as_json);
}

const struct command command_detach = {
    .name = "detach",
    .summary = "Remove enforcement from a sandbox",
    .help = "Usage: egressctl detach NAME|--all [--json]\n"
            "\n"
            "Removes enforcement. A name that no sandbox has is not an error. The command of a\n"
            "'run' sandbox is killed, so that it never runs unfiltered.\n"
            "\n"
            "Options:\n"
            "  --all       detach every sandbox\n"
            "  --json      print the detached sandboxes as a JSON array\n"
            "  -h, --help  print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl detach agent\n",
    .main = detach_main,
};
