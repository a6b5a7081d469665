#include "policy/statement.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/inbound.h"
#include "policy/options.h"
#include "policy/read_only.h"
#include "policy/statement_secret.h"
#include "policy/text.h"

/* Gives the rule its place, if the policy has room for it. */
static int start_rule(struct input *input, struct rule *rule)
{
    struct scanner *scanner = &input->scanner;

    scanner_at_end(scanner);
    if (input->policy->rule_count >= POLICY_MAX_RULES) {
        input->is_full = true;
        return scanner_fail(
            scanner, input->line,
            "the policy has more rules than the limit of 1,000,000; merge some into prefixes or wildcards");
    }
    rule->source = input->source;
    rule->line = input->line_number;
    rule->column =
        (uint32_t)policy_text_width(input->line, (size_t)(scanner->next - input->line)) + 1;
    return 0;
}

static int read_rule(struct input *input, enum action action)
{
    struct policy *policy = input->policy;
    CLEANUP(rule_clear) struct rule rule = {0};

    if (start_rule(input, &rule) < 0 || rule_parse(&input->scanner, action, &rule) < 0)
        return -EINVAL;
    if (input->used_with && action != ACTION_DENY) {
        options_inherit(&rule, input->used_with);
        rule_format(&rule);
    }
    if (input->used_with && input->used_with->flags & RULE_FLAG_READ && action == ACTION_ALLOW)
        read_only_add(policy, &rule);
    else
        APPEND(policy->rules, policy->rule_count, TAKE(rule, (struct rule){0}));
    return 0;
}

static int read_name_statement(struct input *input, enum rule_kind kind)
{
    CLEANUP(rule_clear) struct rule rule = {0};

    if (start_rule(input, &rule) < 0 || rule_parse_name_statement(&input->scanner, kind, &rule) < 0)
        return -EINVAL;
    APPEND(input->policy->rules, input->policy->rule_count, TAKE(rule, (struct rule){0}));
    return 0;
}

static int read_keyed(struct input *input, enum rule_kind kind)
{
    struct rule origin = {0};

    if (start_rule(input, &origin) < 0)
        return -EINVAL;
    return (kind == RULE_SECRET ? statement_parse_secret
                                : statement_parse_sign)(&input->scanner, &origin, input->policy);
}

static int read_inbound(struct input *input)
{
    const struct rule origin = {.source = input->source, .line = input->line_number, .column = 1};

    return inbound_parse(&input->scanner, &origin, input->policy);
}

bool policy_is_path(const char *argument)
{
    return strpbrk(argument, "/.") != NULL;
}

void references_clear(struct references *references)
{
    for (size_t i = 0; i < references->count; i++)
        free(references->all[i].name);
    free(references->all);
    rule_clear(&references->options);
}

static int add_preset(struct scanner *scanner, const struct word *word,
                      struct references *references)
{
    /* As it was typed, since it may name an installed file. */
    AUTO_FREE char *name = xasprintf("%.*s", (int)strlen(word->text), word->at);

    if (policy_is_path(name))
        return scanner_fail(scanner, word->at,
                            "'use' takes the names of presets; for a file write 'include %.300s'",
                            name);
    if (strchr(name, ','))
        return scanner_fail(scanner, word->at,
                            "separate presets with spaces, like 'use pypi github'");
    APPEND(references->all, references->count, (struct reference){TAKE_PTR(name), word->at});
    return 0;
}

static int read_use_options(struct scanner *scanner, struct word *word, struct rule *options)
{
    while (*word->text) {
        if (strcmp(word->text, "read") == 0)
            options->flags |= RULE_FLAG_READ;
        else if (!options_has(word->text))
            return scanner_fail(
                scanner, word->at,
                "the presets come before the options, like 'use pypi github private'");
        else if (options_parse(scanner, word, options) < 0)
            return -EINVAL;
        if (options->flags & RULE_FLAGS_WIRE)
            return scanner_fail(
                scanner, word->at,
                "'%s' is for one rule; 'use' takes 'read', 'private', 'upload SIZE', 'zone NAME' and 'shared'",
                word->text);
        if (scanner_word(scanner, word) < 0)
            return -EINVAL;
    }
    return 0;
}

/* An installed policy may be named like an option, so the first word is a name. */
static bool starts_use_options(const char *word, const struct references *references)
{
    return strcmp(word, "zone") == 0 || strcmp(word, "shared") == 0 ||
           (references->count && (strcmp(word, "private") == 0 || strcmp(word, "upload") == 0 ||
                                  strcmp(word, "read") == 0));
}

static int read_use(struct scanner *scanner, struct references *references)
{
    struct word word;

    references->options = (struct rule){.action = ACTION_ALLOW, .kind = RULE_NAME};
    while (!scanner_at_end(scanner)) {
        if (scanner_word(scanner, &word) < 0)
            return -EINVAL;
        if ((starts_use_options(word.text, references)
                 ? read_use_options(scanner, &word, &references->options)
                 : add_preset(scanner, &word, references)) < 0)
            return -EINVAL;
    }
    if (references->count == 0)
        return scanner_fail(scanner, scanner->next, "'use' needs a preset, like 'use pypi'");
    return 0;
}

/* A path in quotes, or else all the words up to the end of the line. */
static int take_path(struct scanner *scanner, char **path)
{
    const char *start = scanner->next, *end = start;

    if (*start == '"' || *start == '\'') {
        end = strchr(start + 1, *start);
        if (!end)
            return scanner_fail(scanner, start, "this quote is never closed; add the other one");
        start++;
        scanner->next = end + 1;
    } else {
        while (!scanner_at_end(scanner))
            end = scanner->next = scanner_word_end(scanner->next);
    }
    if (start == end)
        return scanner_fail(scanner, start, "'include' needs a file, like 'include team.policy'");
    *path = xasprintf("%.*s", (int)(end - start), start);
    return scanner_expect_end(scanner);
}

static int read_include(struct input *input, struct references *references)
{
    struct scanner *scanner = &input->scanner;
    AUTO_FREE char *given = NULL;

    scanner_at_end(scanner);

    const char *at = scanner->next;

    if (take_path(scanner, &given) < 0 || !given)
        return -EINVAL;
    if (!input->path)
        return scanner_fail(scanner, at,
                            "only a file can include a file; write 'use NAME' for a preset");

    const char *slash = *given == '/' ? NULL : strrchr(input->path, '/');
    char *path =
        xasprintf("%.*s%s", slash ? (int)(slash - input->path) + 1 : 0, input->path, given);

    references->are_files = true;
    APPEND(references->all, references->count, (struct reference){path, at});
    return 0;
}

static int read_version(struct input *input)
{
    struct scanner *scanner = &input->scanner;
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;
    if (*word.text < '1' || word.text[strspn(word.text, "0123456789")])
        return scanner_fail(scanner, word.at, "a version is a whole number; write 'version %d'",
                            POLICY_VERSION);
    if (strtoul(word.text, NULL, 10) > POLICY_VERSION) {
        input->abandoned = true;
        return scanner_fail(
            scanner, word.at,
            "this policy is in version %.20s of the language, and this egressctl reads up to version %d; upgrade egressctl",
            word.text, POLICY_VERSION);
    }
    return scanner_expect_end(scanner);
}

static const struct statement {
    const char *keyword;
    const char *synonyms; /* what other tools call it, each between spaces */
} statements[] = {
    {"allow", " accept permit pass allowlist whitelist "},
    {"deny", " block drop reject disallow forbid blocklist blacklist "},
    {"use", " preset "},
    {"include", " import source "},
    {"ask", " prompt confirm "},
    {"inbound", " ingress "},
    {"quiet", " silence mute ignore "},
    {"inspect", " intercept decrypt "},
    {"secret", " secrets credential token key inject "},
    {"sign", " signature "},
    {"version", ""},
};

static const char *likely_keyword(const char *text)
{
    AUTO_FREE char *spaced = xasprintf(" %s ", text);

    for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
        if (strstr(statements[i].synonyms, spaced))
            return statements[i].keyword;
    for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
        if (policy_text_resembles(text, statements[i].keyword))
            return statements[i].keyword;
    return NULL;
}

static int fail_unknown(struct scanner *scanner, const struct word *word)
{
    const char *text = word->text, *likely = likely_keyword(text);

    scanner->hides_rest = string_equal(likely, "secret");
    if (likely)
        return scanner_fail(scanner, word->at, "unknown keyword '%s'; did you mean '%s'?", text,
                            likely);
    if (strcmp(text, "zone") == 0)
        return scanner_fail(scanner, word->at,
                            "'zone' ends a rule or a 'use', like 'allow example.com zone web'");
    if (strncmp(text, "//", 2) == 0 || *text == ';')
        return scanner_fail(scanner, word->at, "a comment starts with #");
    if (strpbrk(text, ".*@") || strstr(text, "::") || strcmp(text, "localhost") == 0)
        return scanner_fail(
            scanner, word->at,
            "'%.260s' has no verb, and might come from a block list; put 'allow' or 'deny' before it, or convert a whole list with 'egressctl import'",
            text);
    return scanner_fail(
        scanner, word->at,
        "unknown keyword '%.40s'; a line starts with allow, deny, ask, quiet, inspect, secret, sign, inbound, use or include, and 'egressctl import' converts other formats",
        text);
}

int statement_read(struct input *input, struct references *references)
{
    struct scanner *scanner = &input->scanner;
    struct word word;

    if (scanner_at_end(scanner))
        return 0;
    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;
    if (rule_verb(word.text) != ACTION_NONE)
        return read_rule(input, rule_verb(word.text));
    if (strcmp(word.text, "quiet") == 0)
        return read_name_statement(input, RULE_QUIET);
    if (strcmp(word.text, "inspect") == 0)
        return read_name_statement(input, RULE_INSPECT);
    if (strcmp(word.text, "secret") == 0)
        return read_keyed(input, RULE_SECRET);
    if (strcmp(word.text, "sign") == 0)
        return read_keyed(input, RULE_SIGN);
    if (strcmp(word.text, "use") == 0)
        return read_use(scanner, references);
    if (strcmp(word.text, "include") == 0)
        return read_include(input, references);
    if (strcmp(word.text, "inbound") == 0)
        return read_inbound(input);
    if (strcmp(word.text, "version") == 0)
        return read_version(input);
    return fail_unknown(scanner, &word);
}

int statement_read_option(struct input *input)
{
    const char *verb = input->keyword ?: policy_verb(input->option);
    const bool is_secret = strcmp(verb, "secret") == 0;
    struct scanner *scanner = &input->scanner;
    const char *line_break = strpbrk(input->line, "\r\n");
    struct word word;

    scanner->hides_rest = is_secret;
    if (line_break)
        return scanner_fail(scanner, is_secret ? input->line : line_break,
                            "--%s takes one rule; repeat it for each", verb);
    if (is_secret && strncmp(input->line, "secret ", strlen("secret ")) == 0)
        return scanner_fail(
            scanner, input->line,
            "--secret takes the text after the word 'secret', like --secret 'GITHUB_TOKEN for github.com'");
    if (input->keyword)
        return is_secret ? read_keyed(input, RULE_SECRET)
                         : read_name_statement(input, RULE_INSPECT);
    if (scanner_word(scanner, &word) == 0 && rule_verb(word.text) != ACTION_NONE)
        return scanner_fail(
            scanner, word.at,
            "--%s takes the text after the word '%s', like --%s 'example.com tcp 443'", verb, verb,
            verb);
    scanner_start(scanner, input->line);
    return read_rule(input, input->option);
}
