#include "policy/verbs.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "policy/text.h"

#define MAX_VERBS 32

/* Each list ends in NULL. The first is in the order of the bits. */
static const char *const classes[] = {"read", "write", "fetch", "push", "query", "call", NULL};
static const char *const catch_alls[] = {"any", "all", "*", NULL};
static const char *const reading_methods[] = {"GET", "HEAD", "OPTIONS", NULL};
static const char *const usual_methods[] = {"GET",    "HEAD",  "OPTIONS", "POST",    "PUT",
                                            "DELETE", "PATCH", "TRACE",   "CONNECT", NULL};

/* A part of a longer text. */
struct verb {
    const char *at;
    size_t length;
};

static bool equals(struct verb verb, const char *text)
{
    return strncmp(text, verb.at, verb.length) == 0 && !text[verb.length];
}

static bool equals_in_any_case(struct verb verb, const char *text)
{
    return strncasecmp(text, verb.at, verb.length) == 0 && !text[verb.length];
}

static const char *find(const char *const *list, struct verb verb)
{
    while (*list && !equals_in_any_case(verb, *list))
        list++;
    return *list;
}

static struct verb verb_in_line(const char *at)
{
    const size_t word = (size_t)(scanner_word_end(at) - at);
    const char *comma = memchr(at, ',', word);

    return (struct verb){at, comma ? (size_t)(comma - at) : word};
}

bool verbs_start(const char *text)
{
    const struct verb verb = verb_in_line(text);

    return find(classes, verb) || find(usual_methods, verb);
}

bool verbs_is_keyword(const char *word)
{
    const struct verb verb = {word, strlen(word)};

    return find(classes, verb) || find(catch_alls, verb);
}

static int fail_unknown(struct scanner *scanner, struct verb verb, const char *text)
{
    static const char *const synonyms[][2] = {{"pull", "fetch"},
                                              {"clone", "fetch"},
                                              {"graphql", "query"},
                                              {"mutation", "POST"},
                                              {"mcp", "call"}};
    const char *const *const lists[] = {classes, usual_methods};

    for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++)
        if (equals_in_any_case(verb, synonyms[i][0]))
            return scanner_fail(scanner, verb.at, "unknown verb '%s'; did you mean '%s'?", text,
                                synonyms[i][1]);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const char *const *known = lists[i]; *known; known++)
            if (policy_text_resembles(text, *known))
                return scanner_fail(scanner, verb.at, "unknown verb '%s'; did you mean '%s'?", text,
                                    *known);
    return scanner_fail(
        scanner, verb.at,
        "unknown verb '%s'; write 'read', 'write', 'fetch', 'push', 'query', 'call', or an HTTP method in capitals, like GET,POST",
        text);
}

/* An unusual method must be in capitals, so that a mistyped word does not become one. */
static int take_verb(struct scanner *scanner, char text[VERB_SIZE])
{
    scanner_at_end(scanner);

    const struct verb verb = verb_in_line(scanner->next);
    const char *known = find(classes, verb) ?: find(usual_methods, verb);

    if (!verb.length || memmem(verb.at, verb.length, "://", 3))
        return scanner_fail(scanner, verb.at, "a verb is missing here; remove the extra comma");
    if (find(catch_alls, verb))
        return scanner_fail(scanner, verb.at, "for every method, leave the verb out");
    snprintf(text, VERB_SIZE, "%.*s", (int)verb.length, known ?: verb.at);
    if (!known && strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.!$%&'+^`|~") != verb.length)
        return fail_unknown(scanner, verb, text);
    scanner->next += verb.length;
    return 0;
}

static bool take_comma(struct scanner *scanner)
{
    if (scanner_at_end(scanner) || *scanner->next != ',')
        return false;
    scanner->next++;
    return true;
}

static int compare_verbs(const void *a, const void *b)
{
    return strcmp(a, b);
}

int verbs_parse(struct scanner *scanner, char verbs[VERBS_SIZE])
{
    char all[MAX_VERBS][VERB_SIZE], *out = verbs;
    const char *at = scanner->next;
    size_t count = 0, size = 0;

    do {
        if (count < MAX_VERBS && take_verb(scanner, all[count]) < 0)
            return -EINVAL;
        if (count == MAX_VERBS || (size += strlen(all[count++]) + 1) > VERBS_SIZE)
            return scanner_fail(scanner, at, "this list of verbs is too long; write two rules");
    } while (take_comma(scanner));
    qsort(all, count, sizeof(*all), compare_verbs);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(all[i - 1], all[i]) != 0)
            out = stpcpy(stpcpy(out, i ? "," : ""), all[i]);
    return 0;
}

bool verbs_is_read(const char *method, bool is_bare)
{
    for (const char *const *known = reading_methods; is_bare && *known; known++)
        if (strcmp(method, *known) == 0)
            return true;
    return false;
}

static struct verb next_verb(const char **verbs)
{
    const struct verb verb = {*verbs, (size_t)(strchrnul(*verbs, ',') - *verbs)};

    *verbs += verb.length + (verb.at[verb.length] == ',');
    return verb;
}

unsigned verbs_classes(const char *verbs)
{
    unsigned bits = *verbs ? 0 : VERB_READ | VERB_WRITE;

    while (*verbs) {
        const struct verb verb = next_verb(&verbs);
        size_t i = 0;

        while (classes[i] && !equals(verb, classes[i]))
            i++;
        bits |= classes[i] ? 1U << i : VERB_METHODS;
    }
    return bits;
}

const char *verbs_class_name(enum verb_class verb)
{
    return classes[__builtin_ctz(verb)];
}

void verbs_take(const char **verbs, char verb[VERB_SIZE])
{
    const struct verb next = next_verb(verbs);

    snprintf(verb, VERB_SIZE, "%.*s", (int)next.length, next.at);
}

/* A method may be called "read", but no method in a list has a small letter. */
bool verbs_has_method(const char *verbs, const char *method, bool in_any_case)
{
    while (*verbs) {
        const struct verb verb = next_verb(&verbs);

        if (!islower((unsigned char)*verb.at) &&
            (in_any_case ? equals_in_any_case : equals)(verb, method))
            return true;
    }
    return false;
}
