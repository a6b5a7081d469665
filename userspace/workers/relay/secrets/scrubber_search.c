/*
 * Each pattern has `stride` successive grams, runs of 8 to 16 bytes, in a hash table. Any
 * occurrence has one of them at a multiple of `stride`, so only those places are looked up.
 * No gram takes in a public prefix, from which a guess could be extended a byte at a time.
 */
#include "workers/relay/secrets/scrubber_search.h"

#include <ctype.h>
#include <openssl/rand.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define WORD sizeof(uint64_t)
#define MAX_STRIDE 64
#define FILTER_BITS 16
#define BUCKET_BITS 12

/* Of a value with no public prefix, the bytes that decide a pause, and so can be guessed. */
#define MIN_ANCHOR 2

struct gram {
    uint64_t hash;
    const struct pattern *pattern;
    size_t offset;
    const struct gram *next; /* in its bucket */
};

static struct {
    bool is_built;
    uint32_t version;
    struct patterns patterns;
    size_t shortest, longest, stride, gram_length;
    uint64_t keys[2];
    struct gram *grams;
    const struct gram *buckets[1 << BUCKET_BITS];
    uint64_t filter[(1 << FILTER_BITS) / 64];
    bool may_start[UINT8_MAX + 1], may_continue[UINT8_MAX + 1];
} table;

static inline uint64_t hash_gram(const char *gram)
{
    uint64_t first, last;

    memcpy(&first, gram, WORD);
    memcpy(&last, gram + table.gram_length - WORD, WORD);
    return first * table.keys[0] + last * table.keys[1];
}

static inline bool passes_filter(uint64_t hash)
{
    const uint64_t bit = hash >> (64 - FILTER_BITS);

    return table.filter[bit / 64] >> bit % 64 & 1;
}

static void add_gram(struct gram *gram, const struct pattern *pattern, size_t offset)
{
    const uint64_t hash = hash_gram(pattern->text + offset), bit = hash >> (64 - FILTER_BITS);
    const struct gram **bucket = &table.buckets[hash >> (64 - BUCKET_BITS)];

    *gram = (struct gram){.hash = hash, .pattern = pattern, .offset = offset, .next = *bucket};
    *bucket = gram;
    table.filter[bit / 64] |= (uint64_t)1 << bit % 64;
}

/* From the end of each pattern, since the start of a JSON Web Token is easy to guess. */
static void add_grams(size_t shortest_private)
{
    const size_t window = MAX(shortest_private, PATTERN_MIN_LENGTH);

    table.gram_length = MIN(MAX(window / 3, WORD), 2 * WORD);
    table.stride = MIN(window - table.gram_length + 1, MAX_STRIDE);
    table.grams = xcalloc(table.patterns.count * table.stride, sizeof(*table.grams));
    for (size_t i = 0; i < table.patterns.count; i++) {
        const struct pattern *pattern = &table.patterns.all[i];

        for (size_t back = 0; back < table.stride; back++)
            add_gram(&table.grams[i * table.stride + back], pattern,
                     pattern->length - table.gram_length - back);
    }
}

static void build(void)
{
    const struct secret *secrets;
    const size_t count = secrets_list(&secrets);
    size_t shortest_private = SIZE_MAX;

    patterns_clear(&table.patterns);
    free(table.grams);
    memset(&table, 0, sizeof(table));
    table.is_built = true;
    table.version = secrets_version();
    table.shortest = SIZE_MAX;
    if (RAND_bytes((uint8_t *)table.keys, sizeof(table.keys)) != 1)
        abort();
    for (size_t i = 0; i < count; i++)
        patterns_add(&table.patterns, &secrets[i]);

    for (int c = 1; c <= UINT8_MAX; c++)
        table.may_continue[c] = isalnum(c) || strchr("-_+/", c);
    for (size_t i = 0; i < table.patterns.count; i++) {
        const struct pattern *pattern = &table.patterns.all[i];

        table.shortest = MIN(table.shortest, pattern->length);
        table.longest = MAX(table.longest, pattern->length);
        shortest_private = MIN(shortest_private, pattern->length - pattern->public_length);
        table.may_start[(uint8_t)pattern->text[0]] = true;
        for (const char *c = pattern->text; *c; c++)
            table.may_continue[(uint8_t)*c] = true;
    }
    if (table.patterns.count)
        add_grams(shortest_private);
}

static void keep_current(void)
{
    if (!table.is_built || table.version != secrets_version())
        build();
}

static void confirm(struct matches *matches, const char *text, size_t size, size_t at)
{
    const uint64_t hash = hash_gram(text + at);

    for (const struct gram *gram = table.buckets[hash >> (64 - BUCKET_BITS)]; gram;
         gram = gram->next) {
        const struct pattern *pattern = gram->pattern;
        const size_t start = at - gram->offset;

        if (gram->hash == hash && at >= gram->offset && pattern->length <= size - start &&
            memcmp(text + start, pattern->text, pattern->length) == 0)
            APPEND(matches->all, matches->count, (struct match){start, pattern});
    }
}

static int compare_matches(const void *left, const void *right)
{
    const struct match *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->pattern->length > b->pattern->length ? -1 : a->pattern->length < b->pattern->length;
}

/* The first place from `at` on whose gram may be in the table, or one past `last`. */
static size_t skip(const char *text, size_t at, size_t last)
{
    while (at <= last && !passes_filter(hash_gram(text + at)))
        at += table.stride;
    return at;
}

void search_matches(struct matches *matches, const char *text, size_t size)
{
    keep_current();
    if (size < table.shortest)
        return;

    const size_t last = size - table.gram_length;

    for (size_t at = 0; (at = skip(text, at, last)) <= last; at += table.stride)
        confirm(matches, text, size, at);
    if (matches->count > 1)
        qsort(matches->all, matches->count, sizeof(*matches->all), compare_matches);
}

/* Compares only the public prefix. After it, any byte that a key can have will do. */
static bool may_be_unfinished(const struct pattern *pattern, const char *tail, size_t size)
{
    const size_t anchor = MAX(pattern->public_length, MIN_ANCHOR);

    return *tail == *pattern->text && size < pattern->length + (pattern->after.mask != 0) &&
           memcmp(tail, pattern->text, MIN(size, anchor)) == 0;
}

struct unfinished search_unfinished(const char *text, size_t from, size_t size)
{
    struct unfinished found = {.start = size, .is_public = true};
    size_t at = size;

    keep_current();
    while (at > from && size - at < table.longest && table.may_continue[(uint8_t)text[at - 1]])
        at--;
    for (; at < size && found.is_public; at++) {
        if (!table.may_start[(uint8_t)text[at]])
            continue;
        for (size_t i = 0; i < table.patterns.count; i++) {
            if (may_be_unfinished(&table.patterns.all[i], text + at, size - at)) {
                found.start = MIN(found.start, at);
                found.is_public &= size - at <= table.patterns.all[i].public_length;
            }
        }
    }
    return found;
}
