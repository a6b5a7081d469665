/* Options and what they take are read from each command's help, so the two cannot disagree. */
#include "cli/complete.h"

#include <glob.h>
#include <string.h>

#include "api/client.h"
#include "api/member.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/process.h"
#include "policy/presets.h"

#define POLICY_SUFFIX ".policy"
#define WORD_SIZE 64

enum {
    ALSO_FILES = 3,
    OTHER_COMMAND = 4
};

struct described_option {
    char name[WORD_SIZE];
    char value[WORD_SIZE]; /* as the help spells it; empty if it takes none */
};

static void offer(const char *word, const char *partial)
{
    if (word && strncmp(word, partial, strlen(partial)) == 0)
        puts(word);
}

/* Finds the next line such as "  -f, --name VALUE  text", and moves `help` past it. */
static bool next_option(const char **help, struct described_option *option)
{
    while ((*help = strstr(*help, "\n  -"))) {
        const char *line = *help + strlen("\n  ");
        int length = 0;

        *help = line;
        *option = (struct described_option){0};
        if (line[1] != '-')
            line += strcspn(line, " \n");
        if (sscanf(line, " %63[-a-z0-9]%n", option->name, &length) != 1)
            continue;
        if (line[length] == ' ')
            (void)sscanf(line + length + 1, "%63[^ \n]", option->value);
        return true;
    }
    return false;
}

static bool takes_value(const struct command *command, const char *word,
                        struct described_option *option)
{
    for (const char *help = command->help; next_option(&help, option);)
        if (strcmp(option->name, word) == 0)
            return *option->value;
    return false;
}

static void offer_presets(const char *partial)
{
    for (const struct preset *preset = presets; preset->name; preset++)
        offer(preset->name, partial);
}

static int offer_policies(const char *partial)
{
    AUTO_FREE char *pattern = xasprintf("%s/*" POLICY_SUFFIX, paths_get()->policies);
    CLEANUP(globfree) glob_t found = {0};

    offer_presets(partial);
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *name = strrchr(found.gl_pathv[i], '/') + 1;

        name[strlen(name) - strlen(POLICY_SUFFIX)] = '\0';
        offer(name, partial);
    }
    return ALSO_FILES;
}

static void offer_names(const json_t *sandbox, const char *partial)
{
    const char *name = json_text(sandbox, "name"),
               *container = json_text(sandbox, "container_name");
    const char *namespace = json_text(sandbox, "namespace"), *pod = json_text(sandbox, "pod");
    AUTO_FREE char *both = namespace && pod ? xasprintf("%s/%s", namespace, pod) : NULL;

    offer(name, partial);
    offer(string_equal(name, container) ? NULL : container, partial);
    offer(both, partial);
}

/* Only root and members may know names. This never asks for a password, and never starts the
 * daemon. */
static void offer_sandboxes(const char *partial)
{
    static const struct api_call list = {"GET", "sandboxes?stopped=true", .needs_running = true,
                                         .timeout_ms = 2000};
    AUTO_JSON json_t *result = NULL;
    const json_t *sandbox;
    struct error error;
    size_t index;

    if (geteuid() != 0 && !member_is_caller()) {
        AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
        AUTO_FREE char *names = NULL;
        const char *keep = paths_get()->is_private ? "--preserve-env=EGRESSCTL_DIR" : "--";
        const char *const sudo[] = {"sudo",     "-n",     keep,    program,
                                    "complete", "status", partial, NULL};

        if (program && access(paths_get()->socket, F_OK) == 0 && process_run(sudo, &names) == 0)
            fputs(names, stdout);
    } else if (api_call(&list, &result, &error) == 0) {
        json_array_foreach(result, index, sandbox)
            offer_names(sandbox, partial);
    }
}

static int offer_value(struct described_option *option, const char *partial)
{
    if (strcmp(option->value, "POLICY") == 0 || strcmp(option->name, "--ceiling") == 0)
        return offer_policies(partial);
    if (strcmp(option->name, "--sandbox") == 0)
        offer_sandboxes(partial);
    if (strchr(option->value, '|'))
        for (char *rest = option->value; rest;)
            offer(strsep(&rest, "|"), partial);
    return strcmp(option->value, "FILE") == 0 || strcmp(option->value, "PATH") == 0 ? ALSO_FILES
                                                                                    : EXIT_DONE;
}

static int offer_operand(const struct command *command, bool is_first, const char *partial)
{
    AUTO_FREE char *usage = xasprintf("%.*s", (int)strcspn(command->help, "\n"), command->help);
    AUTO_FREE char *names_sandbox = xasprintf("egressctl %s NAME", command->name);

    if (strstr(usage, " POLICY"))
        return offer_policies(partial);
    if (command == &command_presets)
        offer_presets(partial);
    if (is_first && strstr(usage, names_sandbox))
        offer_sandboxes(partial);
    return strstr(usage, "FILE") ? ALSO_FILES : EXIT_DONE;
}

static int offer_argument(const struct command *command, int count, char **words)
{
    const char *partial = words[count - 1];
    struct described_option option;
    bool is_first = true;

    for (int i = 0; i < count - 1; i++) {
        if (strcmp(words[i], "--") == 0)
            return OTHER_COMMAND;
        if (*words[i] != '-')
            is_first = false;
        else if (takes_value(command, words[i], &option) && ++i == count - 1)
            return offer_value(&option, partial);
    }
    if (*partial != '-')
        return offer_operand(command, is_first, partial);
    for (const char *help = command->help; next_option(&help, &option);)
        if (strcmp(option.name, "--help") != 0)
            offer(option.name, partial);
    offer("--help", partial);
    return EXIT_DONE;
}

int complete_main(const struct command *const *commands, size_t command_count, int count,
                  char **words)
{
    const bool wants_command = count == 1 || (count == 2 && strcmp(words[0], "help") == 0);

    if (count == 1 && *words[0] == '-') {
        offer("--help", words[0]);
        offer("--version", words[0]);
    }
    for (size_t i = 0; i < command_count && count > 0; i++) {
        if (!commands[i]->summary)
            continue;
        if (wants_command)
            offer(commands[i]->name, words[count - 1]);
        else if (strcmp(commands[i]->name, words[0]) == 0)
            return offer_argument(commands[i], count - 1, words + 1);
    }
    return EXIT_DONE;
}
