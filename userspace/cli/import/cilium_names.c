#include "cli/import/cilium_names.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/alloc.h"

#define MAX_NAME_LENGTH 253
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."
#define ANY_DEPTH "**."

/* The name or pattern in lower case with no final dot, or NULL after a report. */
static char *read_selector(struct import *import, enum import_verb verb, const json_t *item)
{
    const char *name = json_text(item, "matchName"), *pattern = json_text(item, "matchPattern");
    const char *given = name ? name : pattern;
    AUTO_FREE char *text = xstrdup(given ? given : "");

    for (char *c = text; *c; c++)
        *c = (char)tolower((unsigned char)*c);

    const size_t length = strspn(text, name ? NAME_CHARACTERS : NAME_CHARACTERS "*");

    if (json_object_size(item) != 1 || text[length] || length > MAX_NAME_LENGTH || *text == '.' ||
        !text[strspn(text, "0123456789.")] || strcmp(text, "*.") == 0) {
        import_skip(import, verb, given ? given : "a selector of names",
                    "Cilium takes no such name");
        return NULL;
    }
    if (text[length - 1] == '.')
        text[length - 1] = '\0';
    return TAKE_PTR(text);
}

void cilium_lookups_add(struct import *import, struct cilium_lookups *lookups, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        AUTO_FREE char *selector = read_selector(import, IMPORT_ALLOW, json_array_get(list, i));

        if (!selector)
            continue;

        json_t **set = strchr(selector, '*') ? &lookups->patterns : &lookups->names;

        if (!*set)
            *set = json_object();
        json_object_set_new(*set, selector, json_true());
    }
}

bool cilium_lookups_have_all(const struct cilium_lookups *lookups)
{
    return json_object_get(lookups->patterns, "*");
}

void cilium_lookups_clear(struct cilium_lookups *lookups)
{
    json_decref(lookups->names);
    json_decref(lookups->patterns);
}

static bool is_deep(const char *pattern)
{
    return strncmp(pattern, ANY_DEPTH, strlen(ANY_DEPTH)) == 0;
}

static size_t count_dots(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '.';
    return count;
}

/* Whether `outer` matches every name that `inner` does. A * of `inner` is met only by another. */
static bool covers(const char *outer, const char *inner)
{
    if (strcmp(outer, "*") == 0 || strcmp(inner, "*") == 0)
        return strcmp(outer, "*") == 0;

    /* With as many dots on each side, none is left for a * to match. */
    if (!is_deep(outer))
        return !is_deep(inner) && count_dots(outer) == count_dots(inner) &&
               fnmatch(outer, inner, 0) == 0;

    const char *ending = outer + strlen(ANY_DEPTH);
    const size_t dots = count_dots(inner), wanted = count_dots(ending);

    for (size_t left = dots; left > wanted; left--)
        inner = strchr(inner, '.') + 1;
    return dots > wanted && fnmatch(ending, inner, 0) == 0;
}

/* A * may be tried at each character of the other name. */
static bool may_compare(struct import *import, const char *a, const char *b)
{
    return import_spend(import, IMPORT_STEP + strlen(a) * strlen(b) / IMPORT_STEP,
                        "it has too many patterns in toFQDNs and rules.dns to compare");
}

static bool can_look_up(struct import *import, const struct cilium_lookups *lookups,
                        const char *selector)
{
    const char *pattern;
    json_t *value;

    if (cilium_lookups_have_all(lookups) || json_object_get(lookups->names, selector) ||
        json_object_get(lookups->patterns, selector))
        return true;
    json_object_foreach(lookups->patterns, pattern, value) {
        if (!may_compare(import, pattern, selector))
            break;
        if (covers(pattern, selector))
            return true;
    }
    return false;
}

/* Cilium's * stays inside one label, as a policy's does beside another character. */
static void add_name(struct strings *names, const char *selector)
{
    const bool is_one_label = strncmp(selector, "*.", 2) == 0;

    strings_addf(names, "%s%s", is_one_label ? "?" : "", selector + is_deep(selector));
}

static void add_covered(struct import *import, const char *pattern, json_t *set,
                        struct strings *names)
{
    const char *selector;
    json_t *value;

    json_object_foreach(set, selector, value) {
        if (!may_compare(import, pattern, selector))
            break;
        if (covers(pattern, selector))
            add_name(names, selector);
    }
}

void cilium_read_name(struct import *import, enum import_verb verb, const json_t *item,
                      const struct cilium_lookups *lookups, struct strings *names)
{
    AUTO_FREE char *selector = read_selector(import, verb, item);

    if (!selector)
        return;
    if (verb == IMPORT_DENY || can_look_up(import, lookups, selector)) {
        add_name(names, selector);
    } else if (!lookups->names && !lookups->patterns) {
        import_skip(import, verb, selector,
                    "no rules.dns lets the pods look it up; add the policy that does to the input");
    } else if (!strchr(selector, '*')) {
        import_skip(import, verb, selector, "rules.dns does not let the pods look it up");
    } else {
        add_covered(import, selector, lookups->names, names);
        add_covered(import, selector, lookups->patterns, names);
        import_skip(import, verb, selector, "it is cut down to the entries of rules.dns inside it");
    }
}
