#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/bypass.h"
#include "policy/diagnostic.h"
#include "policy/options.h"
#include "policy/presets.h"
#include "policy/secrets_lint.h"
#include "policy/statement.h"
#include "policy/text.h"
#include "policy/zones.h"

#define MAX_BYTES ((size_t)POLICY_MAX_MEGABYTES << 20)

struct visited {
    char *identity;
    bool is_open; /* its lines are still being read */
    UT_hash_handle hh;
};

struct loader {
    struct policy *policy;
    const struct policy_sources *sources;
    const char *installed;
    const char *root; /* the argument that is being read */
    const struct policy_reporter *reporter;
    struct visited *visited;      /* each file and preset is read once */
    const struct rule *used_with; /* the options of the `use` that is being read, or NULL */
    size_t bytes;
    bool failed;
    bool stopped; /* a limit was passed, and nothing more is read */
};

/* These two fail when the text cannot be read. They report the faults inside it themselves. */
static int read_file(struct loader *loader, const char *path, unsigned depth, struct error *error);
static int read_named(struct loader *loader, const char *name, unsigned depth, struct error *error);

void policy_texts_add(struct policy_texts *texts, const char *path, const char *text)
{
    APPEND(texts->all, texts->count, (struct policy_text){xstrdup(path), xstrdup(text)});
}

void policy_texts_clear(struct policy_texts *texts)
{
    for (size_t i = 0; i < texts->count; i++) {
        free(texts->all[i].path);
        free(texts->all[i].text);
    }
    free(texts->all);
    *texts = (struct policy_texts){0};
}

static const char *find_text(const struct policy_texts *texts, const char *path)
{
    for (size_t i = 0; texts && i < texts->count; i++)
        if (strcmp(texts->all[i].path, path) == 0)
            return texts->all[i].text;
    return NULL;
}

static uint32_t add_source(struct policy *policy, const char *label)
{
    APPEND(policy->sources, policy->source_count, policy_text_escape(label, strlen(label)));
    return (uint32_t)policy->source_count - 1;
}

static void note_passed_over(const struct loader *loader, const struct input *input,
                             const char *word)
{
    const struct policy_store *store = loader->sources->store;

    if (store && store->passed_over)
        store->passed_over(store->context, word, loader->policy->sources[input->source],
                           input->line_number);
}

static int follow(struct loader *loader, struct input *input, const struct reference *reference,
                  bool is_file)
{
    struct error error;
    const int result =
        (is_file ? read_file : read_named)(loader, reference->name, input->depth + 1, &error);

    if (!is_file && preset_find(reference->name))
        note_passed_over(loader, input, reference->name);
    if (result == 0)
        return 0;
    if (!is_file)
        return scanner_fail(&input->scanner, reference->at, "cannot use '%.80s': %s",
                            reference->name, error.text);
    return scanner_fail(
        &input->scanner, reference->at, "cannot include %.500s: %s%s", reference->name, error.text,
        result == -ENOENT
            ? "; a path is relative to the file that includes it, and a preset needs 'use'"
            : "");
}

/* To take the word for the option would silently drop that policy's rules, its denials too. */
static int check_option_is_no_policy(const struct loader *loader, struct input *input,
                                     const char *option)
{
    AUTO_FREE char *path =
        loader->installed ? xasprintf("%s/%s.policy", loader->installed, option) : NULL;

    note_passed_over(loader, input, option);
    if (!path || access(path, F_OK) < 0)
        return 0;
    return scanner_fail(
        &input->scanner, input->line,
        "'%s' is an option of 'use', and also the name of %.300s; rename that, or give it a line of its own, 'use %s'",
        option, path, option);
}

static int read_statement(struct loader *loader, struct input *input)
{
    CLEANUP(references_clear) struct references references = {0};
    int result = statement_read(input, &references);

    if (result == 0 && references.options.flags & RULE_FLAG_PRIVATE)
        result = check_option_is_no_policy(loader, input, "private");
    if (result == 0 && references.options.flags & RULE_FLAG_READ)
        result = check_option_is_no_policy(loader, input, "read");
    if (references.options.flags) {
        if (loader->used_with) {
            options_inherit(&references.options, loader->used_with);
            references.options.flags |= loader->used_with->flags & RULE_FLAG_READ;
        }
        loader->used_with = &references.options;
    }
    for (size_t i = 0; i < references.count && result == 0 && !loader->stopped; i++)
        result = follow(loader, input, &references.all[i], references.are_files);
    loader->used_with = input->used_with;
    return result;
}

static void read_line(struct loader *loader, struct input *input, const char *line)
{
    input->policy = loader->policy;
    input->used_with = loader->used_with;
    input->line = line;
    input->line_number++;
    scanner_start(&input->scanner, line);
    if ((input->option || input->keyword ? statement_read_option(input)
                                         : read_statement(loader, input)) == 0)
        return;

    const int column = (int)(input->scanner.fault_at - line);
    AUTO_FREE char *cut =
        input->scanner.hides_rest && line[column] ? xasprintf("%.*s...", column, line) : NULL;
    const struct location location = {loader->policy->sources[input->source], input->line_number,
                                      cut ?: line, (cut ?: line) + column};

    loader->failed = true;
    loader->stopped = loader->stopped || input->is_full;
    diagnostic_error(loader->reporter, &location, input->scanner.fault.text);
}

static struct visited *find_visited(const struct loader *loader, const char *identity)
{
    struct visited *visited;

    HASH_FIND_STR(loader->visited, identity, visited);
    return visited;
}

/* The same text under other options makes other rules. */
static char *with_options(const struct loader *loader, const char *identity)
{
    char options[OPTIONS_TEXT_SIZE] = "";

    if (loader->used_with)
        options_format(loader->used_with, options);
    return xasprintf("%s%s%s", identity, options,
                     loader->used_with && loader->used_with->flags & RULE_FLAG_READ ? " read" : "");
}

static void read_text(struct loader *loader, struct input *input, const char *identity, char *text)
{
    struct visited *visited = xcalloc(1, sizeof(*visited));

    visited->identity = xstrdup(identity);
    visited->is_open = true;
    HASH_ADD_KEYPTR(hh, loader->visited, visited->identity, strlen(identity), visited);
    for (const char *line;
         !loader->stopped && !input->abandoned && (line = policy_text_take_line(&text));)
        read_line(loader, input, line);
    visited->is_open = false;
}

static void forget_visited(struct loader *loader)
{
    struct visited *visited = loader->visited;

    HASH_CLEAR(hh, loader->visited);
    while (visited) {
        struct visited *next = visited->hh.next;

        free(visited->identity);
        free(visited);
        visited = next;
    }
}

static int read_bytes(struct loader *loader, const char *path, const struct stat *status,
                      char **text, struct error *error)
{
    const size_t room = MAX_BYTES - loader->bytes;
    size_t size = 0;
    const int result =
        (size_t)status->st_size > room ? -EFBIG : file_read_at(AT_FDCWD, path, room, text, &size);

    if (result == -EFBIG) {
        loader->stopped = true;
        return error_set(error, result, "the policy is larger than the limit of %d MB",
                         POLICY_MAX_MEGABYTES);
    }
    if (result < 0)
        return error_errno(error, result, "cannot read it");
    loader->bytes += size;
    return policy_text_decode(text, size, error);
}

/* A file's includes are relative to its path, so the same file in another directory is new. */
static char *file_identity(const char *path, const struct stat *status)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *directory = xasprintf("%.*s.", slash ? (int)(slash - path) + 1 : 0, path);
    struct stat parent = {0};

    if (stat(directory, &parent) < 0)
        parent.st_ino = 0;
    return xasprintf("%jx:%jx in %jx:%jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
                     (uintmax_t)parent.st_dev, (uintmax_t)parent.st_ino);
}

/* Returns 1 if it is to be read, and 0 if it has been. `what` and `remedy` are for a message. */
static int check_visit(const struct loader *loader, const char *identity, unsigned depth,
                       const char *what, const char *remedy, struct error *error)
{
    const struct visited *visited = find_visited(loader, identity);

    if (visited && visited->is_open)
        return error_set(error, -ELOOP,
                         "it is already being read, so this line makes a cycle; remove it");
    if (visited)
        return 0;
    if (depth > POLICY_MAX_INCLUDE_DEPTH)
        return error_set(error, -ELOOP,
                         "%s are nested past the limit of %d levels; %s nearer the top", what,
                         POLICY_MAX_INCLUDE_DEPTH, remedy);
    return 1;
}

static int read_file(struct loader *loader, const char *path, unsigned depth, struct error *error)
{
    AUTO_FREE char *absolute = path_absolute(path);
    const char *given = find_text(loader->sources->files, absolute);
    struct stat status = {.st_mode = S_IFREG};

    if (!given && stat(path, &status) < 0)
        return error_errno(error, -errno, "cannot read it");
    if (S_ISDIR(status.st_mode))
        return error_set(error, -EISDIR, "this is a directory; name a policy file in it");
    /* A pipe that the user names has a writer. One that a file names might block for ever. */
    if (depth > 0 && !S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "this is not a regular file");

    AUTO_FREE char *file = given ? xstrdup(absolute) : file_identity(path, &status);
    AUTO_FREE char *identity = with_options(loader, file);
    const int is_due =
        check_visit(loader, identity, depth, "includes", "include it from a file", error);

    if (is_due <= 0)
        return is_due;

    AUTO_FREE char *text = given ? xstrdup(given) : NULL;
    const int result = given ? 0 : read_bytes(loader, path, &status, &text, error);
    if (result < 0)
        return result;

    struct input input = {.path = path, .source = add_source(loader->policy, path), .depth = depth};

    if (loader->sources->read && S_ISREG(status.st_mode))
        policy_texts_add(loader->sources->read, absolute, text);
    read_text(loader, &input, identity, text);
    return 0;
}

static void read_preset(struct loader *loader, const struct preset *preset, unsigned depth)
{
    AUTO_FREE char *label = xasprintf("preset:%s", preset->name);

    AUTO_FREE char *identity = with_options(loader, label);

    if (find_visited(loader, identity))
        return;

    AUTO_FREE char *text = xstrdup(preset->text);
    struct input input = {.source = add_source(loader->policy, label), .depth = depth};

    read_text(loader, &input, identity, text);
}

static int read_stored(struct loader *loader, const char *name, unsigned depth, struct error *error)
{
    const struct policy_store *store = loader->sources->store;
    AUTO_FREE char *label = xasprintf("%s%s", store->prefix, name);
    AUTO_FREE char *identity = with_options(loader, label);
    const int is_due = check_visit(loader, identity, depth, "policies", "use it from one", error);

    if (is_due <= 0)
        return is_due;

    struct error cause;
    const char *given = store->find(store->context, loader->root, name, &cause);

    if (!given) {
        AUTO_FREE char *advice = preset_advice(name);

        return error_set(error, -ENOENT, "there is no such preset, and %s; %s", cause.text, advice);
    }
    if (strlen(given) > MAX_BYTES - loader->bytes) {
        loader->stopped = true;
        return error_set(error, -EFBIG, "the policy is larger than the limit of %d MB",
                         POLICY_MAX_MEGABYTES);
    }
    loader->bytes += strlen(given);

    AUTO_FREE char *text = xstrdup(given);
    struct input input = {.source = add_source(loader->policy, label), .depth = depth};
    const int result = policy_text_decode(&text, strlen(text), error);

    if (result == 0)
        read_text(loader, &input, identity, text);
    return result;
}

static int read_named(struct loader *loader, const char *name, unsigned depth, struct error *error)
{
    const struct preset *preset = preset_find(name);

    if (preset) {
        read_preset(loader, preset, depth);
        return 0;
    }
    if (loader->sources->store)
        return read_stored(loader, name, depth, error);

    AUTO_FREE char *advice = preset_advice(name);

    if (!loader->installed || !*name)
        return error_set(error, -ENOENT, "there is no such preset; %s", advice);

    AUTO_FREE char *path = xasprintf("%s/%s.policy", loader->installed, name);
    struct error cause;
    const int result = read_file(loader, path, depth, &cause);

    if (result == -ENOENT && depth == 0 && access(name, F_OK) == 0)
        return error_set(
            error, result,
            "there is no such preset, and no %s; for the file in this directory, write ./%s", path,
            name);
    if (result == -ENOENT)
        return error_set(error, result, "there is no such preset, and no %s; %s", path, advice);
    return result < 0 ? error_set(error, result, "%s: %s", path, cause.text) : 0;
}

static int read_given(struct loader *loader, const char *name, const char *given,
                      struct error *error)
{
    if (!given)
        return error_set(error, -ENOENT, "there is no such policy");

    AUTO_FREE char *text = xstrdup(given);
    struct input input = {.source = add_source(loader->policy, name)};
    const int result = policy_text_decode(&text, strlen(text), error);

    if (result == 0)
        read_text(loader, &input, name, text);
    return result;
}

static void read_argument(struct loader *loader, const struct policy_sources *sources,
                          const char *argument)
{
    struct error error;
    int result;

    loader->root = argument;
    if (sources->text_of)
        result = read_given(loader, argument, sources->text_of(argument, sources->texts), &error);
    else if (policy_is_path(argument))
        result = read_file(loader, argument, 0, &error);
    else
        result = read_named(loader, argument, 0, &error);
    if (result == 0)
        return;

    AUTO_FREE char *file = policy_text_escape(argument, strlen(argument));

    loader->failed = true;
    diagnostic_error(loader->reporter, &(struct location){.file = *file ? file : "''"}, error.text);
}

/* Each option is a source of its own, so the origin of the second --deny is "--deny:2". */
static void read_options(struct loader *loader, const struct policy_sources *sources,
                         enum action action)
{
    AUTO_FREE char *label = xasprintf("--%s", policy_verb(action));
    struct input input = {.option = action};

    for (size_t i = 0; i < sources->rule_count && !loader->stopped; i++) {
        if (sources->rules[i].action != action)
            continue;
        if (input.line_number == 0)
            input.source = add_source(loader->policy, label);
        read_line(loader, &input, sources->rules[i].text);
    }
}

static void read_statement_options(struct loader *loader, const char *option, const char **texts,
                                   size_t count)
{
    struct input input = {.keyword = option + strlen("--")};

    if (count)
        input.source = add_source(loader->policy, option);
    for (size_t i = 0; i < count && !loader->stopped; i++)
        read_line(loader, &input, texts[i]);
}

/* Takes over `ceiling`, and leaves the result in its place even when it has a fault. */
static bool load_under(const struct policy_sources *sources, const char *installed,
                       const struct policy_reporter *reporter, struct policy **ceiling)
{
    struct policy *loaded = xcalloc(1, sizeof(*loaded));
    struct loader loader = {
        .policy = loaded, .sources = sources, .installed = installed, .reporter = reporter};

    loaded->ceiling = TAKE(*ceiling, loaded);
    for (size_t i = 0; i < sources->policy_count && !loader.stopped; i++)
        read_argument(&loader, sources, sources->policies[i]);
    for (enum action action = ACTION_ALLOW; action <= ACTION_ASK; action++)
        read_options(&loader, sources, action);
    read_statement_options(&loader, "--inspect", sources->inspects, sources->inspect_count);
    read_statement_options(&loader, "--secret", sources->secrets, sources->secret_count);
    forget_visited(&loader);
    if (!loader.failed)
        loader.failed = !zones_check(loaded, reporter);
    if (!loader.failed)
        policy_seal(loaded);
    return !loader.failed && secrets_check(loaded, reporter) && bypass_check(loaded, reporter);
}

int policy_load_reporting(const struct policy_sources *sources, const char *installed,
                          const struct policy_reporter *reporter, struct policy **policy)
{
    CLEANUP(policy_freep) struct policy *loaded = NULL;
    bool valid = true;

    for (size_t i = 0; i < sources->ceiling_count; i++) {
        const struct policy_sources one = {.policies = &sources->ceilings[i],
                                           .policy_count = 1,
                                           .text_of = sources->text_of,
                                           .texts = sources->texts,
                                           .store = sources->store,
                                           .files = sources->files,
                                           .read = sources->read};

        valid = load_under(&one, installed, reporter, &loaded) && valid;
    }
    if (!load_under(sources, installed, reporter, &loaded) || !valid)
        return -EINVAL;
    *policy = TAKE_PTR(loaded);
    return 0;
}

int policy_load(const struct policy_sources *sources, const char *installed, FILE *diagnostics,
                struct policy **policy)
{
    const struct policy_reporter reporter = {policy_print_diagnostic, diagnostics};

    return policy_load_reporting(sources, installed, &reporter, policy);
}
