#include <getopt.h>

#include "cli/output.h"
#include "cli/request.h"
#include "events/text.h"
#include "platform/systemd/unit.h"

static int detach_one(const char *name, json_t **detached, struct error *error)
{
    json_t *summary = NULL;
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
    struct plain_line line = {.flag = "all", .operands = -1};

    if (!request_parse_plain(&command_detach, argc, argv, &line))
        return line.status;
    if (argc - optind != (line.has_flag ? 0 : 1))
        return command_misuse(&command_detach, "name one sandbox, or give --all");
    return detach(line.has_flag ? NULL : argv[optind], line.as_json);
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
