#include "workers/relay/secrets/scrubber_patterns.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define BASE64_COMMON "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define LONGEST_ESCAPE (sizeof("\\u0000") - 1)
#define FILLER 'x'

static const char *const base64_alphabets[] = {BASE64_COMMON "+/", BASE64_COMMON "-_"};

/* As the common encoders write them. */
static const struct escaping {
    const char *kept;        /* for percent-encoding: what stays, beside letters and digits */
    const char *backslashed; /* for JSON: what gets a backslash, */
    const char *numbered;    /* and what gets a number */
    bool is_upper_case;
} escapings[] = {
    {.kept = "-._~", .is_upper_case = true},
    {.kept = "-._~"},
    {.kept = "-._~/", .is_upper_case = true},                             /* Python */
    {.kept = "-._~!*'()", .is_upper_case = true},                         /* JavaScript */
    {.kept = "-._*", .is_upper_case = true},                              /* forms */
    {.backslashed = "\"\\", .numbered = ""},                              /* most */
    {.backslashed = "\"\\/", .numbered = ""},                             /* PHP */
    {.backslashed = "\"\\", .numbered = "<>&"},                           /* Go */
    {.backslashed = "\"\\", .numbered = "<>&='"},                         /* Gson */
    {.backslashed = "\\", .numbered = "<>&+'\"`", .is_upper_case = true}, /* .NET */
};

static void wipe(char *text)
{
    explicit_bzero(text, strlen(text));
    free(text);
}

/* Takes the pattern's texts. Most values are the same in most escapings. */
static void add(struct patterns *patterns, struct pattern pattern)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (strcmp(patterns->all[i].text, pattern.text) == 0) {
            wipe(pattern.text);
            free(pattern.replacement);
            return;
        }
    }
    pattern.length = strlen(pattern.text);
    while (pattern.public_length < pattern.length &&
           pattern.text[pattern.public_length] == pattern.replacement[pattern.public_length])
        pattern.public_length++;
    APPEND(patterns->all, patterns->count, pattern);
}

static char *fit(const char *placeholder, size_t length)
{
    char *fitted = memset(xcalloc(length + 1, 1), FILLER, length);

    return memcpy(fitted, placeholder, strnlen(placeholder, length));
}

static char *escape(const struct escaping *escaping, const char *text)
{
    char *escaped = xcalloc(strlen(text) + 1, LONGEST_ESCAPE), *out = escaped;

    for (const uint8_t *c = (const uint8_t *)text; *c; c++) {
        if (escaping->kept && !isalnum(*c) && !strchr(escaping->kept, *c))
            out += sprintf(out, escaping->is_upper_case ? "%%%02X" : "%%%02x", *c);
        else if (!escaping->kept && strchr(escaping->numbered, *c))
            out += sprintf(out, escaping->is_upper_case ? "\\u%04X" : "\\u%04x", *c);
        else if (!escaping->kept && strchr(escaping->backslashed, *c))
            out += sprintf(out, "\\%c", *c);
        else
            *out++ = (char)*c;
    }
    return escaped;
}

static void add_escaped(struct patterns *patterns, const struct escaping *escaping,
                        const char *value, const char *placeholder)
{
    struct pattern pattern = {.text = escape(escaping, value),
                              .replacement = escape(escaping, placeholder)};
    const size_t length = strlen(pattern.text);

    /* Cutting it to size could split an escape, so this one has none. */
    if (strlen(pattern.replacement) != length) {
        free(pattern.replacement);
        pattern.replacement = fit(placeholder, length);
        for (char *c = pattern.replacement; *c; c++)
            if (!isalnum((uint8_t)*c) && !strchr("-._", *c))
                *c = FILLER;
    }
    add(patterns, pattern);
}

/* The base64 of `text` after `offset` zero bytes. */
static char *encode(const char *text, size_t offset, const char *digits)
{
    const size_t size = offset + strlen(text);
    uint8_t *bytes = xcalloc(size + 1, 1);
    char *encoded = xcalloc(size / 3 + 2, 4);

    memcpy(bytes + offset, text, size - offset + 1);
    EVP_EncodeBlock((uint8_t *)encoded, bytes, (int)size);
    explicit_bzero(bytes, size);
    free(bytes);
    for (char *c = encoded; (c = strpbrk(c, "+/")); c++)
        *c = digits[*c == '+' ? 62 : 63];
    return encoded;
}

static struct shared_digit share(const struct pattern *pattern, size_t index, uint8_t mask)
{
    const char *digits = pattern->digits;

    return (struct shared_digit){
        .mask = mask,
        .value_bits = (strchr(digits, pattern->text[index]) - digits) & mask,
        .placeholder_bits = (strchr(digits, pattern->replacement[index]) - digits) & mask,
    };
}

static void crop(char *text, size_t start, size_t end)
{
    const size_t length = strlen(text);

    memmove(text, text + start, end - start);
    explicit_bzero(text + end - start, length - (end - start));
}

/* The pattern is the digits that depend on the value alone, whatever was encoded around it. */
static void add_base64(struct patterns *patterns, const char *digits, size_t offset,
                       const char *value, const char *placeholder)
{
    const size_t first_bit = offset * 8, end_bit = first_bit + strlen(value) * 8;
    const size_t start = (first_bit + 5) / 6, end = end_bit / 6;
    struct pattern pattern = {.text = encode(value, offset, digits),
                              .replacement = encode(placeholder, offset, digits),
                              .digits = digits};

    if (first_bit % 6)
        pattern.before = share(&pattern, start - 1, 0x3f >> first_bit % 6);
    if (end_bit % 6)
        pattern.after = share(&pattern, end, 0x3f & ~(0x3f >> end_bit % 6));
    crop(pattern.text, start, end);
    crop(pattern.replacement, start, end);
    add(patterns, pattern);
}

static void add_value(struct patterns *patterns, const char *value, const char *placeholder)
{
    if (!value || strlen(value) < PATTERN_MIN_LENGTH)
        return;

    AUTO_FREE char *fitted = fit(placeholder, strlen(value));

    add(patterns, (struct pattern){.text = xstrdup(value), .replacement = xstrdup(fitted)});
    for (size_t i = 0; i < ARRAY_SIZE(escapings); i++)
        add_escaped(patterns, &escapings[i], value, fitted);
    for (size_t i = 0; i < ARRAY_SIZE(base64_alphabets); i++)
        for (size_t offset = 0; offset < 3; offset++)
            add_base64(patterns, base64_alphabets[i], offset, value, fitted);
}

void patterns_add(struct patterns *patterns, const struct secret *secret)
{
    add_value(patterns, secret->value, secret->placeholder);
    for (size_t i = 0; i < SECRET_MAX_RETIRED; i++)
        add_value(patterns, secret->retired[i], secret->placeholder);
}

void patterns_clear(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        wipe(patterns->all[i].text);
        free(patterns->all[i].replacement);
    }
    free(patterns->all);
    *patterns = (struct patterns){0};
}

static void replace_bits(const char *digits, struct shared_digit shared, char *digit)
{
    const char *found = shared.mask && digit && *digit ? strchr(digits, *digit) : NULL;

    if (found && ((found - digits) & shared.mask) == shared.value_bits)
        *digit = digits[((found - digits) & ~shared.mask) | shared.placeholder_bits];
}

void pattern_replace(const struct pattern *pattern, char *at, char *before, char *after)
{
    memcpy(at, pattern->replacement, pattern->length);
    replace_bits(pattern->digits, pattern->before, before);
    replace_bits(pattern->digits, pattern->after, after);
}
