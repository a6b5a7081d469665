#include "policy/options.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define MAX_ZONE_LENGTH 63
#define MAX_UPLOAD (UINT64_C(1) << 60)
#define SIZE_UNITS "kmg"

static int parse_size(struct scanner *scanner, struct rule *rule)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;

    const size_t digits = strspn(word.text, "0123456789");
    const char *unit = word.text[digits] ? strchr(SIZE_UNITS, word.text[digits]) : NULL;
    const unsigned shift = unit ? 10 * (unsigned)(unit - SIZE_UNITS + 1) : 0;
    const uint64_t number = strtoull(word.text, NULL, 10);

    if (!digits || word.text[digits + !!unit] || number > MAX_UPLOAD >> shift)
        return scanner_fail(
            scanner, word.at,
            "'upload' takes a whole number of bytes, or one with K, M or G, like 'upload 20M'");
    rule->upload = number << shift;
    return 0;
}

static int parse_zone(struct scanner *scanner, struct rule *rule)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;

    const size_t length = strlen(word.text);
    if (!length || length > MAX_ZONE_LENGTH ||
        strspn(word.text, "abcdefghijklmnopqrstuvwxyz0123456789-_") != length)
        return scanner_fail(scanner, word.at,
                            "'zone' takes a name of letters, digits, '-' and '_', like 'zone web'");
    if (strcmp(word.text, "shared") == 0)
        return scanner_fail(scanner, word.at, "for what every zone may use, write 'shared' alone");
    rule->zone = xstrdup(word.text);
    return 0;
}

/* In the order of the normal form. */
static const struct option_word {
    const char *word;
    enum rule_flag flag;
    bool needs_name;
    int (*parse_value)(struct scanner *scanner, struct rule *rule);
} options[] = {
    {"private", RULE_FLAG_PRIVATE, true, NULL},  {"tls", RULE_FLAG_TLS, true, NULL},
    {"http", RULE_FLAG_HTTP, true, NULL},        {"opaque", RULE_FLAG_OPAQUE, true, NULL},
    {"shared", RULE_FLAG_SHARED, false, NULL},   {"upload", RULE_FLAG_UPLOAD, false, parse_size},
    {"zone", RULE_FLAG_ZONE, false, parse_zone},
};

static const struct option_word *find(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (strcmp(word, options[i].word) == 0)
            return &options[i];
    return NULL;
}

bool options_has(const char *word)
{
    return find(word);
}

int options_parse(struct scanner *scanner, const struct word *word, struct rule *rule)
{
    const struct option_word *option = find(word->text);

    if (rule->action == ACTION_DENY || (option->needs_name && rule->kind != RULE_NAME))
        return scanner_fail(scanner, word->at, "'%s' applies only to allowing%s; remove it",
                            option->word, option->needs_name ? " a name" : "");
    if (option->parse_value && rule->flags & option->flag)
        return scanner_fail(scanner, word->at, "a rule has one '%s'; remove the other",
                            option->word);
    rule->flags |= option->flag;
    if (rule->flags & RULE_FLAG_OPAQUE && rule->flags & (RULE_FLAG_TLS | RULE_FLAG_HTTP))
        return scanner_fail(
            scanner, word->at,
            "'opaque' turns off the name check that 'tls' and 'http' ask for; keep one, or write two rules with different ports");
    if (rule->flags & RULE_FLAG_SHARED && rule->flags & RULE_FLAG_ZONE)
        return scanner_fail(scanner, word->at,
                            "a rule is in a zone or is shared; keep one of the two");
    return option->parse_value ? option->parse_value(scanner, rule) : 0;
}

void options_inherit(struct rule *rule, const struct rule *use)
{
    const unsigned zoning = RULE_FLAG_ZONE | RULE_FLAG_SHARED;

    if (rule->kind == RULE_NAME || rule->kind == RULE_REQUEST)
        rule->flags |= use->flags & RULE_FLAG_PRIVATE;
    if (use->flags & RULE_FLAG_UPLOAD &&
        (!(rule->flags & RULE_FLAG_UPLOAD) || use->upload < rule->upload)) {
        rule->flags |= RULE_FLAG_UPLOAD;
        rule->upload = use->upload;
    }
    if (!(rule->flags & zoning)) {
        rule->flags |= use->flags & zoning;
        rule->zone = use->zone ? xstrdup(use->zone) : NULL;
    }
}

static char *put_size(char *out, uint64_t size)
{
    size_t unit = 0;

    for (; size && size % 1024 == 0 && unit < strlen(SIZE_UNITS); unit++)
        size /= 1024;
    return out + snprintf(out, sizeof(" 18446744073709551615K"), " %" PRIu64 "%s", size,
                          (const char *[]){"", "K", "M", "G"}[unit]);
}

void options_format(const struct rule *rule, char text[OPTIONS_TEXT_SIZE])
{
    *text = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
        if (!(rule->flags & options[i].flag))
            continue;
        text = stpcpy(stpcpy(text, " "), options[i].word);
        if (options[i].flag == RULE_FLAG_UPLOAD)
            text = put_size(text, rule->upload);
        if (options[i].flag == RULE_FLAG_ZONE)
            text = stpcpy(stpcpy(text, " "), rule->zone);
    }
}
