#include "policy/verbs_names.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/strings.h"
#include "policy/url_text.h"

#define HARMLESS_PUNCTUATION "/-._+=:@"

/* Stands for a * among the bytes of a name. */
#define STAR 256

struct cursor {
    const char *at, *end;
    bool is_pattern;
};

static int take(struct cursor *cursor)
{
    const int escaped = cursor->is_pattern ? url_escape_at(cursor->at) : -1;
    const int byte = (unsigned char)*cursor->at;

    cursor->at += escaped < 0 ? 1 : URL_ESCAPE_LENGTH;
    if (escaped >= 0)
        return escaped;
    return cursor->is_pattern && byte == '*' ? STAR : byte;
}

static bool are_same(int a, int b, bool in_any_case)
{
    return a == b || (in_any_case && a < STAR && b < STAR && tolower(a) == tolower(b));
}

/* Only the last * needs to take more after a mismatch. */
static bool matches(struct cursor pattern, struct cursor name, bool in_any_case)
{
    struct cursor after_star = {0}, rest = name;

    while (name.at < name.end) {
        const int wanted = pattern.at < pattern.end ? take(&pattern) : -1;

        if (wanted == STAR) {
            after_star = pattern;
            rest = name;
        } else if (wanted < 0 || !are_same(wanted, take(&name), in_any_case)) {
            if (!after_star.at)
                return false;
            take(&rest);
            pattern = after_star;
            name = rest;
        }
    }
    return pattern.at + strspn(pattern.at, "*") == pattern.end;
}

static struct cursor next_pattern(const char **names)
{
    const struct cursor pattern = {*names, strchrnul(*names, ','), true};

    *names = pattern.end + (*pattern.end == ',');
    return pattern;
}

static bool some_matches(const char *names, struct cursor name, bool in_any_case)
{
    while (*names)
        if (matches(next_pattern(&names), name, in_any_case))
            return true;
    return false;
}

bool verbs_names_match(const char *names, const char *name, bool in_any_case)
{
    return some_matches(names, (struct cursor){name, strchr(name, '\0'), false}, in_any_case);
}

bool verbs_names_cover(const char *wider, const char *names)
{
    while (*names)
        if (!some_matches(wider, next_pattern(&names), false))
            return false;
    return true;
}

static char *put(char *out, int byte)
{
    if (byte == STAR)
        *out = '*';
    else if (isalnum(byte) || (byte && strchr(HARMLESS_PUNCTUATION, byte)))
        *out = (char)byte;
    else
        return out + snprintf(out, URL_ESCAPE_LENGTH + 1, "%%%02X", (uint8_t)byte);
    return out + 1;
}

static char *spell(struct cursor cursor)
{
    char *text = xcalloc((size_t)(cursor.end - cursor.at) + 1, URL_ESCAPE_LENGTH);

    for (char *out = text; cursor.at < cursor.end;) {
        const int byte = take(&cursor);

        if (byte != STAR || out == text || out[-1] != '*')
            out = put(out, byte);
    }
    return text;
}

char *verbs_names_escape(const char *name)
{
    return spell((struct cursor){name, strchr(name, '\0'), false});
}

static int check_pattern(struct scanner *scanner, const char *keyword, struct cursor pattern)
{
    const bool is_branch = strcmp(keyword, "branch") == 0;
    const char *at = pattern.at, *odd = at + strcspn(at, "?[]{}\\^\"'|");

    if (at == pattern.end)
        return scanner_fail(scanner, at, "'%s' takes names joined by commas, like '%s %s'", keyword,
                            keyword, is_branch ? "agent/*,docs" : "search,get_*");
    if (odd < pattern.end || *at == '!')
        return scanner_fail(
            scanner, odd < pattern.end ? odd : at,
            "a %s's name takes no quotes, and * is its only wildcard; write several names with commas between them",
            keyword);
    if (is_branch && strncmp(at, "refs/", strlen("refs/")) == 0)
        return scanner_fail(
            scanner, at,
            "write a branch without refs/heads/; tags and other refs need a 'push' with no 'branch'");
    if (is_branch && (*at == '/' || pattern.end[-1] == '/'))
        return scanner_fail(scanner, at,
                            "no branch starts or ends with a slash; write it like agent/*");
    return scanner_check_characters(scanner, at, pattern.end);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char *join(struct strings *all)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    qsort((void *)all->items, all->count, sizeof(*all->items), compare_texts);
    for (size_t i = 0; i < all->count; i++)
        if (i == 0 || strcmp(all->items[i - 1], all->items[i]) != 0)
            fprintf(out, "%s%s", i ? "," : "", all->items[i]);
    return text_stream_close(&stream);
}

int verbs_names_parse(struct scanner *scanner, const char *keyword, char **names)
{
    CLEANUP(strings_clear) struct strings all = {0};
    size_t size = 0;

    do {
        const bool is_missing = scanner_at_end(scanner);
        const char *at = scanner->next, *end = is_missing ? at : scanner_word_end(at);
        const struct cursor pattern = {at, memchr(at, ',', (size_t)(end - at)) ?: end, true};

        if (check_pattern(scanner, keyword, pattern) < 0)
            return -EINVAL;

        AUTO_FREE char *text = spell(pattern);

        if ((size += strlen(text) + 1) > VERBS_NAMES_MAX)
            return scanner_fail(
                scanner, at, "this list is longer than the limit of 4,096 bytes; write two rules");
        strings_add(&all, text);
        scanner->next = pattern.end;
    } while (!scanner_at_end(scanner) && *scanner->next == ',' && scanner->next++);
    *names = join(&all);
    return 0;
}

bool verbs_names_is_odd_ref(const char *ref)
{
    const size_t length = strlen(ref);

    for (size_t i = 0; i < length; i++)
        if ((unsigned char)ref[i] <= ' ' || ref[i] == '\\')
            return true;
    return strncmp(ref, "refs/", strlen("refs/")) != 0 || strstr(ref, "..") || strstr(ref, "//") ||
           strstr(ref, "/.") || strchr("./", ref[length - 1]);
}

const char *verbs_names_branch(const char *ref)
{
    const size_t length = strlen(BRANCH_PREFIX);

    return strncmp(ref, BRANCH_PREFIX, length) == 0 && !verbs_names_is_odd_ref(ref) ? ref + length
                                                                                    : NULL;
}
