/* One host, host:port, URL or prefix a line. */
#include "base/alloc.h"
#include "cli/import/hosts.h"
#include "policy/text.h"

#define PUNCTUATION ",;\"'"

static const struct host_dialect dialect = {
    .ports = "tcp 443",
    .takes_port = true,
    .takes_url = true,
    .takes_path = true,
    .takes_prefix = true,
    .takes_dot = true,
    .takes_unicode = true,
    .double_star = DOUBLE_STAR_BELOW,
    .wildcards = "*?",
};

/* In JSON, YAML or TOML, a host on a line of its own may well belong to a block list. */
static bool is_structure(const char *line)
{
    size_t length = strlen(line);

    while (length > 0 && strchr(" \t", line[length - 1]))
        length--;
    if (length == 0 || strstr(line, "::"))
        return false;
    return strchr("{[]:", line[length - 1]);
}

/* A list has no way to deny, but a line may be written as if it had. */
static enum import_verb verb_of(const char *line)
{
    static const char *const denials[] = {"deny",   "denied", "block",  "blocked",
                                          "reject", "drop",   "except", "not"};
    AUTO_FREE char *copy = xstrdup(line);
    char *rest = copy;

    for (const char *word; (word = hosts_take_word(&rest, PUNCTUATION ":="));) {
        for (size_t i = 0; i < ARRAY_SIZE(denials); i++)
            if (strcasecmp(word, denials[i]) == 0)
                return IMPORT_DENY;
        if (*word == '!' || (*word == '-' && word[1]))
            return IMPORT_DENY;
    }
    return IMPORT_ALLOW;
}

static int read_list(struct import *import, struct error *error)
{
    char *text = import->text;

    for (char *line; (line = policy_text_take_line(&text));) {
        line[strcspn(line, "#")] = '\0';
        if (is_structure(line))
            return error_set(error, -EINVAL, "it is neither a plain list nor in a known format");

        AUTO_FREE char *whole = xstrdup(line);
        const char *word = hosts_take_word(&line, PUNCTUATION);

        /* A second word could be "deny", or the first the 0.0.0.0 of a block list. */
        if (word && (hosts_take_word(&line, PUNCTUATION) || strchr("!-", *word)))
            import_skip(import, verb_of(whole), strchr(whole, '@') ? strrchr(whole, '@') : whole,
                        "a list has one host a line");
        else if (word)
            hosts_import(import, IMPORT_ALLOW, word, &dialect);
    }
    return import_check_any(import, error);
}

const struct import_format import_list = {.name = "list", .read = read_list};
