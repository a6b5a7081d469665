/*
 * The scrubber under random splits, as a body and in WebSocket frames, against a search that tries
 * every pattern at every place. The input says which pieces of the patterns the text is made of.
 */
#include <sys/param.h>

#include "../unit/secrets_harness.h"
#include "fuzz.h"
#include "workers/relay/secrets/scrubber.h"
#include "workers/relay/secrets/scrubber_patterns.h"

#define FINAL 0x80
#define BINARY 0x02
#define PING 0x89

/* Some overlap themselves or each other, and some have no public prefix. */
static const struct relay_secret examples[] = {
    {"A", "ghp_F4keF4kezzzzyyyyxxxxwwww", .value = "ghp_R3alR3alaaaabbbbccccdddg"},
    {"A", "ghp_F4keF4kezzzzyyyyxxxxwwww", .value = "ghp_R3alR3alaaaabbbbccccdddghp_R3"},
    {"A", "ghp_F4keF4kezzzzyyyyxxxxwwww", .value = "ghp_R3alR3al"},
    {"B", "A1b2C3d4E5f6G7h8I9j0K1l2", .value = "wJ/l+r?X~~~>\"n\\F MI&K7=="},
    {"C", "01234567", .value = "abababab"},
    {"D", "sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxAA",
     .value =
         "sk-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ9876543210sk-zyxwvuAA"},
};

static struct patterns patterns;
static uint64_t random_state;

static size_t below(size_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % limit;
}

static size_t piece_of(size_t rest)
{
    const size_t size = below(below(4) ? 12 : 400);

    return MIN(size, rest);
}

/* A secret's later examples are rotations. */
static void choose_secrets(uint8_t choice)
{
    struct relay_secret chosen[ARRAY_SIZE(examples)];
    const struct secret *all;
    size_t count = 0;

    supply(NULL, 0);
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        if (!(choice >> i & 1))
            continue;
        count -= count && strcmp(chosen[count - 1].name, examples[i].name) == 0;
        chosen[count++] = examples[i];
        supply(chosen, count);
    }
    patterns_clear(&patterns);
    for (size_t i = 0; i < secrets_list(&all); i++)
        patterns_add(&patterns, &all[i]);
}

static void compose(struct buffer *text, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] < 0x80 || i + 1 == size || !patterns.count) {
            buffer_append(text, &data[i], 1);
            continue;
        }

        const struct pattern *pattern = &patterns.all[data[i] % patterns.count];
        const size_t cut = data[++i] % pattern->length;

        if (data[i] < 0x80)
            buffer_append(text, pattern->text, pattern->length);
        else if (data[i] < 0xc0)
            buffer_append(text, pattern->text, cut);
        else
            buffer_append(text, pattern->text + cut, pattern->length - cut);
    }
}

/* A digit that is shared with the neighbours is changed only if it is at hand, so either will do.
 */
static void compare(const char *text, size_t size, struct buffer *scrubbed)
{
    AUTO_FREE char *expected = memcpy(xcalloc(size, 1), text, size);
    AUTO_FREE bool *is_shared = xcalloc(size + 1, sizeof(bool));

    for (size_t at = 0, done = 0; at < size; at = MAX(at + 1, done)) {
        const struct pattern *best = NULL;

        for (const struct pattern *p = patterns.all; p && p < patterns.all + patterns.count; p++)
            if (*p->text == text[at] && p->length <= size - at &&
                (!best || p->length > best->length) && !memcmp(text + at, p->text, p->length))
                best = p;
        if (!best)
            continue;
        if (at > done)
            is_shared[at - 1] |= best->before.mask != 0;
        is_shared[at] = false;
        memcpy(expected + at, best->replacement, best->length);
        done = at + best->length;
        is_shared[done] = best->after.mask;
    }
    REQUIRE(buffer_size(scrubbed) == size);
    for (size_t i = 0; i < size; i++)
        REQUIRE(buffer_data(scrubbed)[i] == expected[i] || is_shared[i]);
    buffer_clear(scrubbed);
}

static void check_body(const char *text, size_t size)
{
    struct stage *stage = scrubber_open();
    struct buffer out = {0};

    for (size_t at = 0, piece; at < size; at += piece) {
        piece = piece_of(size - at);
        REQUIRE(!feed(stage, text + at, piece, false, &out));
        REQUIRE(!piece || text[at + piece - 1] != '\n' || buffer_size(&out) == at + piece);
    }
    REQUIRE(!feed(stage, "", 0, true, &out));
    compare(text, size, &out);
    stage->free(stage);

    char *field = memcpy(buffer_reserve(&out, size), text, size);

    scrubber_scrub(field, size);
    buffer_commit(&out, size);
    compare(text, size, &out);
}

/* Takes one whole frame from `frames`, and returns its first byte. */
static uint8_t take_frame(struct buffer *frames, struct buffer *payload)
{
    const uint8_t *bytes = (const uint8_t *)buffer_data(frames);

    REQUIRE(buffer_size(frames) >= 2 && bytes[1] < 0x80);

    const uint8_t first = bytes[0];
    const size_t header = bytes[1] < 126 ? 2 : bytes[1] == 126 ? 4 : 10;
    size_t size = header == 2 ? bytes[1] : 0;

    for (size_t i = 2; i < header; i++)
        size = size << 8 | bytes[i];
    REQUIRE(buffer_size(frames) >= header + size);
    REQUIRE(header == 2 || size > (header == 4 ? 125 : UINT16_MAX));
    buffer_append(payload, bytes + header, size);
    buffer_consume(frames, header + size);
    return first;
}

static void send_frame(struct stage *stage, uint8_t first, const char *payload, size_t size,
                       struct buffer *out)
{
    struct buffer frame = {0};

    put_frame(&frame, first, payload, size);
    while (buffer_size(&frame)) {
        const size_t piece = below(3) ? piece_of(buffer_size(&frame)) : buffer_size(&frame);

        REQUIRE(!feed(stage, buffer_data(&frame), piece, false, out));
        buffer_consume(&frame, piece);
    }
}

/* A ping, and the end of the message, must be out as soon as they are in. */
static void check_message(struct stage *stage, const char *text, size_t size)
{
    struct buffer out = {0}, message = {0}, ping = {0};
    uint8_t sent = BINARY, expected = BINARY, last = 0;

    for (size_t at = 0; !(sent & FINAL);) {
        const size_t piece = below(16) ? piece_of(size - at) : size - at;

        sent |= at + piece == size && below(2) ? FINAL : 0;
        send_frame(stage, sent, text + at, piece, &out);
        sent &= FINAL;
        at += piece;
        while (buffer_size(&out)) {
            REQUIRE(!(last & FINAL));
            last = take_frame(&out, &message);
            REQUIRE((last & ~FINAL) == TAKE(expected, 0));
        }
        if (below(8))
            continue;
        send_frame(stage, PING, text, MIN(size, 125), &out);
        REQUIRE(take_frame(&out, &ping) == PING && !buffer_size(&out));
        compare(text, MIN(size, 125), &ping);
    }
    REQUIRE(last & FINAL);
    compare(text, size, &message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = {0}, out = {0};

    if (size < 3)
        return 0;
    choose_secrets(data[0]);
    random_state = data[1] << 8 | data[2];
    compose(&text, data + 3, MIN(size - 3, 300));
    check_body(buffer_data(&text), buffer_size(&text));

    struct stage *stage = scrubber_open_websocket();

    check_message(stage, buffer_data(&text), buffer_size(&text) / 3);
    check_message(stage, buffer_data(&text), buffer_size(&text));

    /* Last, as a server's own framing. */
    feed(stage, (const char *)data + 3, size - 3, true, &out);
    stage->free(stage);
    buffer_clear(&text);
    buffer_clear(&out);
    return 0;
}
