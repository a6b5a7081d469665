#include "base/placeholder.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BASE62 DIGITS LOWER UPPER
#define BASE32 UPPER "234567"

/* In a pattern, a character of the secret. All others are the same in every key of that kind. */
#define ANY '*'

/* A pattern applies only if this much of the value follows it. */
#define MIN_REST 4

struct shape {
    const char *start;    /* a pattern */
    const char *alphabet; /* NULL if keys that start so have several */
    const char *end;
};

/* The first that fits counts. No checksum is made good, so secret scanners can tell it is no key.
 */
static const struct shape known_shapes[] = {
    {"sk-ant-api03-", BASE62, "AA"},
    {"sk-ant-oat01-", BASE62, "AA"},
    {"sk-ant-admin01-", BASE62, "AA"},
    {"sk-ant-", BASE62, ""},
    {"sk-proj-", BASE62, ""},
    {"sk-svcacct-", BASE62, ""},
    {"sk-admin-", BASE62, ""},
    {"sk-or-v1-", NULL, ""},
    {"sk-", NULL, ""},
    {"github_pat_**********************_", BASE62, ""},
    {"github_pat_", BASE62, ""},
    {"ghp_", BASE62, ""},
    {"gho_", BASE62, ""},
    {"ghu_", BASE62, ""},
    {"ghs_", BASE62, ""},
    {"ghr_", BASE62, ""},
    {"glpat-", BASE62, ""},
    {"AIza", BASE62, ""},
    {"ya29.", BASE62, ""},
    {"hf_", LOWER UPPER, ""},
    {"gsk_", BASE62, ""},
    {"xai-", BASE62, ""},
    {"xoxb-", BASE62, ""},
    {"xoxp-", BASE62, ""},
    {"xapp-", BASE62, ""},
    {"npm_", BASE62, ""},
    {"pypi-AgEIcHlwaS5vcmc", BASE62, ""},
    {"pypi-", BASE62, ""},
    {"AKIA", BASE32, ""},
    {"ASIA", BASE32, ""},
    {"sk_live_", BASE62, ""},
    {"sk_test_", BASE62, ""},
    {"rk_live_", BASE62, ""},
    {"rk_test_", BASE62, ""},
    {"SG.**********************.", BASE62, ""},
};

/* Narrowest first. Base62 stands for all that are wider, which it is a part of. */
static const char *const alphabets[] = {DIGITS, DIGITS "abcdef", DIGITS "ABCDEF", DIGITS LOWER,
                                        DIGITS UPPER};

static bool fits(const char *text, const char *pattern)
{
    for (; *pattern; text++, pattern++)
        if (!*text || (*pattern != ANY && *pattern != *text))
            return false;
    return true;
}

static bool consists_of(const char *text, const char *alphabet)
{
    return !text[strspn(text, alphabet)];
}

static const char *alphabet_of(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(alphabets); i++)
        if (consists_of(text, alphabets[i]))
            return alphabets[i];
    return BASE62;
}

static bool find_uuid(const char *value, struct shape *shape)
{
    static const char pattern[] = "********-****-****-****-************";
    static const char random_version[] = "********-****-4***-8***-";
    const bool is_lower = consists_of(value, DIGITS "abcdef-");

    if (strlen(value) != strlen(pattern) || !fits(value, pattern) ||
        !(is_lower || consists_of(value, DIGITS "ABCDEF-")))
        return false;
    *shape = (struct shape){random_version, is_lower ? DIGITS "abcdef" : DIGITS "ABCDEF", ""};
    return true;
}

/*
 * Clients decode a JSON Web Token to see when it expires. These are {"alg":"HS256","typ":"JWT"}
 * with {"exp":4102444800}, the year 2100; the second has a space more, since a signature in base64
 * cannot have every length.
 */
static bool find_jwt(const char *value, struct shape *shape)
{
    static const char usual[] = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJleHAiOjQxMDI0NDQ4MDB9.";
    static const char longer[] = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJleHAiOiA0MTAyNDQ0ODAwfQ.";
    const size_t length = strlen(value);

    if (!fits(value, "eyJ") || !strstr(value, ".eyJ") || length < sizeof(longer) + MIN_REST)
        return false;
    *shape = (struct shape){(length - strlen(usual)) % 4 == 1 ? longer : usual, BASE62, "A"};
    return true;
}

static struct shape shape_of(const char *value)
{
    const size_t length = strlen(value);
    struct shape shape = {"", NULL, ""};

    if (find_uuid(value, &shape) || find_jwt(value, &shape))
        return shape;
    for (size_t i = 0; !*shape.start && i < ARRAY_SIZE(known_shapes); i++)
        if (fits(value, known_shapes[i].start) &&
            length >= strlen(known_shapes[i].start) + MIN_REST)
            shape = known_shapes[i];
    shape.alphabet = shape.alphabet ?: alphabet_of(value + strlen(shape.start));
    return shape;
}

/* Agents remember a key that their user approved, so what this yields must never change. */
static uint32_t next_number(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

static void fill(char *text, size_t length, const struct shape *shape, uint64_t *state)
{
    const size_t start = strlen(shape->start), end = strlen(shape->end);
    const size_t choices = strlen(shape->alphabet);

    for (size_t i = 0; i < length - end; i++)
        if (i < start && shape->start[i] != ANY)
            text[i] = shape->start[i];
        else
            text[i] = shape->alphabet[next_number(state) % choices];
    memcpy(text + length - end, shape->end, end);
}

char *placeholder_make(const char *name, const char *value)
{
    const struct shape shape = shape_of(value);
    const size_t length = strlen(value);
    char *text = xcalloc(length + 1, 1);
    uint64_t state = 0;

    for (; *name; name++) {
        state ^= (unsigned char)*name;

        const uint32_t high = next_number(&state);
        state ^= high;
    }
    /* They are equal where a placeholder was handed in as the value, or the value is very short. */
    do
        fill(text, length, &shape, &state);
    while (length && strcmp(text, value) == 0);
    return text;
}
