#include <idn2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/syntax.h"

#define LONGEST_NAME 253
#define LONGEST_LABEL 63

DEFINE_CLEANUP(char *, idn2_free)

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

static bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_' || c == '*' ||
           c == '?';
}

static const char *character_advice(char c)
{
    switch (c) {
    case ',':
    case ';':
        return "write one destination a line, with no punctuation";
    case '"':
    case '\'':
    case '`':
        return "remove the quotes";
    case '#':
        return "put a space before a comment";
    case '@':
        return "remove the user name";
    default:
        return "a name has letters, digits, - and _, and the wildcards * and ?";
    }
}

/* Returns what is wrong with a label and the fix, or NULL. */
static const char *label_fault(const char *label, size_t length)
{
    if (length == 0)
        return "has an empty label; remove the extra dot";
    if (length > LONGEST_LABEL)
        return "has a label of more than 63 characters; look for a missing dot";
    if (label[0] == '-' || label[length - 1] == '-')
        return "has a label that starts or ends with a hyphen; remove it, or add a * beside it";
    if (memmem(label, length, "**", 2))
        return "has **; write *.example.com for any depth below a name, or .example.com to include the name itself";
    if (strncmp(label, "xn--", 4) == 0 && strcspn(label, "*?") < length)
        return "has a wildcard inside a Unicode label; give the wildcard a label of its own";
    return NULL;
}

static int check_labels(struct scanner *scanner, const char *at, const char *name)
{
    if (strlen(name) > LONGEST_NAME)
        return scanner_fail(scanner, at, "this name is too long; a name has at most %d characters",
                            LONGEST_NAME);
    for (const char *c = name; *c; c++)
        if (*c != '.' && !is_name_character(*c))
            return scanner_fail(scanner, at, "'%s' is not a name, because of the '%c': %s", name,
                                *c, character_advice(*c));

    for (const char *label = name;;) {
        const size_t length = strcspn(label, ".");
        const char *fault = label_fault(label, length);

        if (fault)
            return scanner_fail(scanner, at, "'%s' %s", name, fault);
        if (!label[length])
            return 0;
        label += length + 1;
    }
}

static size_t count_wildcards(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '*' || *text == '?';
    return count;
}

static int to_ascii(struct scanner *scanner, const char *at, const char *text, char **name)
{
    if (is_ascii(text)) {
        *name = xstrdup(text);
        return 0;
    }

    CLEANUP(idn2_freep) char *ascii = NULL;
    const int result = idn2_to_ascii_8z(text, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);

    if (result != IDN2_OK)
        return scanner_fail(
            scanner, at,
            "'%.300s' is not a valid Unicode name (%s); retype it, or write its xn-- form", text,
            idn2_strerror(result));
    /* The conversion folds look-alikes, which must not turn a name into a pattern or an address. */
    if (count_wildcards(ascii) != count_wildcards(text) || syntax_is_numeric(ascii))
        return scanner_fail(scanner, at, "'%.300s' only looks like '%s'; retype it in ASCII", text,
                            ascii);
    *name = xstrdup(ascii);
    return 0;
}

int syntax_name(struct scanner *scanner, const char *at, const char *text, struct rule *rule)
{
    rule->kind = RULE_NAME;
    rule->scope = SCOPE_SELF;
    if (strcmp(text, "*") == 0 || strcmp(text, "*.") == 0) {
        rule->scope = SCOPE_BELOW;
        rule->name = xstrdup("");
        return 0;
    }
    if (strncmp(text, "*.", 2) == 0) {
        rule->scope = SCOPE_BELOW;
        text += 2;
    } else if (*text == '.') {
        rule->scope = SCOPE_BOTH;
        text++;
    }
    if (to_ascii(scanner, at, text, &rule->name) < 0)
        return -EINVAL;

    size_t length = strlen(rule->name);

    if (length > 0 && rule->name[length - 1] == '.')
        rule->name[--length] = '\0';
    if (length == 0)
        return scanner_fail(scanner, at,
                            "the name is missing; write one like example.com, or * for any");
    return check_labels(scanner, at, rule->name);
}
