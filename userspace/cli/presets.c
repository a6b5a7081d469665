#include "policy/presets.h"

#include <getopt.h>

#include "base/alloc.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/output.h"

/* A preset starts with a one-line comment that says what it opens. */
static json_t *describe(const struct preset *preset)
{
    const char *summary = preset->text + strspn(preset->text, "# ");

    return json_pack("{ss ss% ss}", "name", preset->name, "summary", summary,
                     strcspn(summary, "\n"), "text", preset->text);
}

static int print_summaries(const json_t *chosen)
{
    AUTO_JSON json_t *rows = json_array();
    const json_t *preset;
    size_t index;

    json_array_foreach(chosen, index, preset) {
        json_array_append_new(
            rows, json_pack("[ss]", json_text(preset, "name"), json_text(preset, "summary")));
    }
    output_table(rows, "");
    return EXIT_DONE;
}

static int show(char *const *names, bool as_json)
{
    AUTO_JSON json_t *chosen = json_array();

    for (const struct preset *preset = presets; !*names && preset->name; preset++)
        json_array_append_new(chosen, describe(preset));
    for (char *const *name = names; *name; name++) {
        const struct preset *preset = preset_find(*name);

        if (!preset) {
            AUTO_FREE char *advice = preset_advice(*name);

            return command_misuse(&command_presets, "there is no preset '%s'; %s", *name, advice);
        }
        json_array_append_new(chosen, describe(preset));
    }
    if (as_json)
        return output_json(chosen);
    if (!*names)
        return print_summaries(chosen);
    for (size_t i = 0; i < json_array_size(chosen); i++)
        printf("%s%s", i ? "\n" : "", json_text(json_array_get(chosen, i), "text"));
    return EXIT_DONE;
}

static int presets_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool as_json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_presets);
        else
            return command_bad_option(&command_presets, option, argv);
    }
    return show(argv + optind, as_json);
}

const struct command command_presets = {
    .name = "presets",
    .summary = "List the built-in policies, or print some",
    .help = "Usage: egressctl presets [OPTIONS] [NAME...]\n"
            "\n"
            "Lists the presets, or prints the named ones with their comments. Needs no root.\n"
            "\n"
            "Options:\n"
            "  --json      print an array with each one's name, summary and text\n"
            "  -h, --help  print this help\n"
            "\n"
            "Example:\n"
            "  egressctl presets github >mine.policy\n",
    .main = presets_main,
};
