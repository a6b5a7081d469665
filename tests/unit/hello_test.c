/* The hello and Host parser: against OpenSSL on random hellos, and on chosen streams. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "hello_completion.h"
#include "hello_reading.h"
#include "random_policy.h"

#define ROUNDS 400
#define MUTANTS 24
#define PREFIXES 3000
#define HELLO_ROOM 4096
#define EXTENSIONS_MAX 32

struct bytes {
    uint8_t data[HELLO_ROOM * (1 + TLS_RECORD_HEADER)];
    size_t size;
};

static void put(struct bytes *out, const void *data, size_t size)
{
    assert_true(size <= sizeof(out->data) - out->size);
    memcpy(out->data + out->size, data, size);
    out->size += size;
}

static void put_number(struct bytes *out, size_t value, size_t size)
{
    while (size--)
        put(out, &(uint8_t){value >> size * 8}, 1);
}

static void put_record(struct bytes *out, enum tls_record type, const void *data, size_t size)
{
    put(out, (uint8_t[]){type, 3, 3}, 3);
    put_number(out, size, 2);
    put(out, data, size);
}

static size_t number_at(const uint8_t *data)
{
    return (size_t)data[0] << 8 | data[1];
}

/* The message of OpenSSL's client, with no record around it. */
static struct bytes client_hello(const char *name, int version)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    struct bytes hello = {0};
    char *sent;

    SSL_set_max_proto_version(ssl, version);
    SSL_set_tlsext_host_name(ssl, name);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_connect(ssl);

    const size_t size = BIO_get_mem_data(SSL_get_wbio(ssl), &sent);

    assert_true(size > TLS_RECORD_HEADER);
    put(&hello, sent + TLS_RECORD_HEADER, size - TLS_RECORD_HEADER);
    SSL_free(ssl);
    SSL_CTX_free(context);
    return hello;
}

/* Adds one extension, and puts them all in a random order. */
static struct bytes extended(const struct bytes *hello, const struct bytes *extension,
                             struct random *random)
{
    const uint8_t *list[EXTENSIONS_MAX] = {extension->data};
    struct bytes out = {0};
    size_t start = TLS_MESSAGE_HEADER + 2 + TLS_RANDOM, count = 1;

    start += 1 + hello->data[start];
    start += 2 + number_at(hello->data + start);
    start += 1 + hello->data[start];
    for (size_t at = start + 2; at < hello->size; at += 4 + number_at(hello->data + at + 2))
        list[count++] = hello->data + at;

    put_number(&out, TLS_CLIENT_HELLO, 1);
    put_number(&out, hello->size + extension->size - 4, 3);
    put(&out, hello->data + 4, start - 4);
    put_number(&out, number_at(hello->data + start) + extension->size, 2);
    while (count) {
        const size_t pick = random_below(random, count);

        put(&out, list[pick], 4 + number_at(list[pick] + 2));
        list[pick] = list[--count];
    }
    return out;
}

static struct bytes random_hello(const char *name, struct random *random)
{
    const struct bytes hello =
        client_hello(name, random_below(random, 2) ? TLS1_3_VERSION : TLS1_2_VERSION);
    const size_t size = random_below(random, 4) ? random_below(random, 3) : 3000;
    struct bytes grease = {0};

    put_number(&grease, 0xfe0d, 2);
    put_number(&grease, size, 2);
    for (size_t i = 0; i < size; i++)
        put_number(&grease, random_below(random, 256), 1);
    return extended(&hello, &grease, random);
}

static struct bytes in_records(const struct bytes *hello, struct random *random)
{
    static const size_t limits[] = {4, 100, HELLO_ROOM * 100};
    const size_t limit = RANDOM_PICK(random, limits);
    struct bytes out = {0};

    for (size_t at = 0, size; at < hello->size; at += size) {
        size = 1 + random_below(random, limit);
        if (size > hello->size - at)
            size = hello->size - at;
        put_record(&out, TLS_HANDSHAKE, hello->data + at, size);
    }
    return out;
}

static void mutate(struct bytes *bytes, struct random *random)
{
    uint8_t *byte = &bytes->data[random_below(random, bytes->size)];
    const uint8_t choices[] = {0, *byte + 1, *byte - 1, random_below(random, 256)};

    *byte = RANDOM_PICK(random, choices);
}

static struct reading read_any_split(const struct bytes *stream, struct random *random)
{
    const struct reading plain = parser_read(stream->data, stream->size, 0);
    const size_t segments[] = {1, 2 + random_below(random, 40), 1 + random_below(random, 2000)};

    for (size_t i = 0; i < ARRAY_SIZE(segments); i++) {
        const struct reading split = parser_read(stream->data, stream->size, segments[i]);

        assert_true(readings_agree(&plain, &split));
    }
    return plain;
}

static const char *const names[] = {"a", "allowed.test", "Upper.CASE.test.", "xn--bcher-kva.test"};

static void a_sound_hello_gives_the_name_that_openssl_reads(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        struct random random = {seed};
        const struct bytes hello = random_hello(RANDOM_PICK(&random, names), &random);
        const struct bytes stream = in_records(&hello, &random);
        const struct reading reading = read_any_split(&stream, &random);
        const struct server_reading server = openssl_read(stream.data, stream.size);

        assert_true(server.chose_site);
        assert_int_equal(reading.passed, stream.size);
        assert_int_equal(reading.name_count, 1);
        assert_string_equal(reading.first_name, server.name);
    }
}

/*
 * Both ways: OpenSSL takes no name that was not judged, and what it takes is not refused, apart
 * from versions that do not exist.
 */
static void a_damaged_hello_is_never_read_in_two_ways(void **state)
{
    unsigned taken = 0, refused = 0;

    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        struct random random = {seed};
        const struct bytes hello = random_hello(RANDOM_PICK(&random, names), &random);

        for (unsigned i = 0; i < MUTANTS; i++) {
            const bool in_message = i % 2;
            struct bytes stream = hello;

            for (size_t count = 1 + random_below(&random, 3); in_message && count; count--)
                mutate(&stream, &random);

            const bool known_version = is_version(number_at(stream.data + TLS_MESSAGE_HEADER));

            stream = in_records(&stream, &random);
            if (!in_message)
                mutate(&stream, &random);

            const struct reading reading = read_any_split(&stream, &random);
            const struct server_reading server = openssl_read(stream.data, stream.size);

            if (!server_is_not_misled(stream.data, stream.size, &reading))
                fail_msg("seed %ju, mutant %u misleads the server", (uintmax_t)seed, i);
            if (in_message && known_version && *server.name && reading.last == HELLO_FAIL)
                fail_msg("seed %ju, mutant %u is refused", (uintmax_t)seed, i);
            taken += server.chose_site;
            refused += reading.last == HELLO_FAIL;
        }
    }
    assert_true(taken > ROUNDS && refused > ROUNDS);
}

static void a_hello_with_no_name_or_two_is_never_complete(void **state)
{
    static const struct bytes second = {"\0\0\0\6\0\4\0\0\1b", 10};

    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        struct random random = {seed};
        struct bytes hello = random_hello(seed % 2 ? "a" : NULL, &random);

        if (seed % 2)
            hello = extended(&hello, &second, &random);

        const struct bytes stream = in_records(&hello, &random);

        assert_int_equal(read_any_split(&stream, &random).last, HELLO_FAIL);
    }
}

/* A first hello, with or without an offer of early data, and ChangeCipherSpec. */
static struct bytes first_flight(bool early_data)
{
    static const struct bytes offer = {{0, TLS_EARLY_DATA, 0, 0}, 4};
    struct bytes hello = client_hello("a.test", TLS1_3_VERSION), stream = {0};

    if (early_data)
        hello = extended(&hello, &offer, &(struct random){0});
    put_record(&stream, TLS_HANDSHAKE, hello.data, hello.size);
    put_record(&stream, TLS_CHANGE_CIPHER_SPEC, "\1", 1);
    return stream;
}

static void early_data_does_not_end_the_check(void **state)
{
    const struct bytes second = client_hello("b.test", TLS1_3_VERSION);

    (void)state;
    for (int early_data = 0; early_data < 2; early_data++) {
        struct bytes stream = first_flight(early_data);

        put_record(&stream, TLS_APPLICATION_DATA, "data", 4);
        put_record(&stream, TLS_HANDSHAKE, second.data, second.size);

        const struct reading reading = read_any_split(&stream, &(struct random){0});

        assert_int_equal(reading.last, early_data ? HELLO_MORE : HELLO_DONE);
        assert_string_equal(reading.last_name, early_data ? "b.test" : "a.test");
    }
}

static void a_second_hello_cannot_pass_for_finished(void **state)
{
    /* The shortest that TLS 1.3 permits with a key share. It has no room for a name. */
    static const char shortest[] = "\1\0\0\x6c\3\3rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr\0\0\2\x13\1\1\0"
                                   "\0\x41\0\x2b\0\3\2\3\4\0\x0a\0\4\0\2\0\x1d\0\x0d\0\4\0\2\4\3"
                                   "\0\x33\0\x26\0\x24\0\x1d\0\x20kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk";
    const struct bytes second = client_hello("b.test", TLS1_3_VERSION);
    struct bytes alone = {0}, whole = first_flight(false), split = whole, finished = whole;
    struct bytes stunted = whole;

    (void)state;
    put_record(&alone, TLS_HANDSHAKE, shortest, sizeof(shortest) - 1);
    assert_true(openssl_read(alone.data, alone.size).chose_site);
    put(&whole, alone.data, alone.size);
    assert_int_equal(parser_read(whole.data, whole.size, 0).last, HELLO_FAIL);

    put_record(&stunted, TLS_HANDSHAKE, "\1\0\0\2\3\3", 6);
    assert_int_equal(read_any_split(&stunted, &(struct random){0}).last, HELLO_FAIL);

    put_record(&split, TLS_HANDSHAKE, second.data, 40);
    put_record(&split, TLS_HANDSHAKE, second.data + 40, second.size - 40);
    assert_int_equal(parser_read(split.data, split.size, 0).last, HELLO_FAIL);

    put_record(&finished, TLS_HANDSHAKE, second.data, 96);
    put_record(&finished, TLS_APPLICATION_DATA, "data", 4);
    assert_int_equal(parser_read(finished.data, finished.size, 0).last, HELLO_DONE);
}

static void a_request_head_gives_its_hosts_or_fails(void **state)
{
    static const struct {
        const char *head, *first_name, *last_name;
    } cases[] = {
        {"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test", "a.test"},
        {"\r\nOPTIONS * HTTP/1.0\nX-Host: b\nHostile: b\nhOST:\tA.Test.:80 \n\n", "a.test",
         "a.test"},
        {"GET HTTP://b.test:80/x HTTP/1.1\r\nHost:a.test\r\n\r\n", "b.test", "a.test"},
        {"GET http://a.test@b.test/ HTTP/1.1\r\nHost: a\r\n\r\n", "a.test@b.test", "a"},
        {.head = "GET http://a.test:1@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"},
        {.head = "GET https://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"},
        {.head = "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n"},
        {.head = "GET /\r\n"},
        {.head = "GET / HTTP/1.0\r\n\r\n"},
        {.head = "PRI * HTTP/2.0\r\n\r\n"},
        {.head = "GET / HTTP/1.1\r\nHost:\r\n\r\n"},
        {.head = "GET / HTTP/1.1\r\nHost: a.test\r\nHost: a.test\r\n\r\n"},
        {.head = "GET / HTTP/1.1\r\nHost: a.test\r\nHost : b.test\r\n\r\n"},
        {.head = "GET / HTTP/1.1\r\nHost: a.test\r\n b.test\r\n\r\n"},
        {.head = "GET / HTTP/1.1\r\nHost: a.test b.test\r\n\r\n"},
        {.head = "GET / HTTP/1.1\r\nX: y\rHost: b.test\r\nHost: a.test\r\n\r\n"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct reading reading =
            parser_read((const uint8_t *)cases[i].head, strlen(cases[i].head), 0);

        if (reading.last != (cases[i].first_name ? HELLO_DONE : HELLO_FAIL))
            fail_msg("misread: %s", cases[i].head);
        if (cases[i].first_name) {
            assert_string_equal(reading.first_name, cases[i].first_name);
            assert_string_equal(reading.last_name, cases[i].last_name);
        }
    }
}

/* The last byte of each is the first that nothing sound could have. */
static void it_fails_at_the_first_impossible_byte(void **state)
{
#define CASE(text)                                                                                 \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }
#define RECORD "\x16\3\1\1\0"
#define RANDOM "\3\3rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr"
#define TO_SESSION RECORD "\1\0\0\x60" RANDOM
#define TO_EXTENSION TO_SESSION "\0\0\2\x13\1\1\0\0\x35"
#define NAMED TO_EXTENSION "\0\0\0\6\0\4\0\0\1n"
#define LINE "GET / HTTP/1.1\r\n"
    static const struct {
        const char *text;
        size_t size;
    } cases[] = {
        CASE("\x17"),
        CASE("\x80"),
        CASE("\x16\2"),
        CASE("\x16\3\5"),
        CASE("\x16\3\1\0\0"),
        CASE("\x16\3\1\x41"),
        CASE("\x16\3\1\x40\1"),
        CASE("\x16\3\1\0\1\1\x17"),
        CASE(RECORD "\2"),
        CASE(RECORD "\1\1"),
        CASE(RECORD "\1\0\0\x34"),
        CASE(RECORD "\1\0\0\x35\2"),
        CASE(RECORD "\1\0\0\x35\3\5"),
        CASE(RECORD "\1\0\0\x35" RANDOM "\1"),
        CASE(TO_SESSION "\x21"),
        CASE(TO_SESSION "\0\1"),
        CASE(TO_SESSION "\0\0\0"),
        CASE(TO_SESSION "\0\0\3"),
        CASE(TO_SESSION "\0\0\2\x13\1\0"),
        CASE(TO_SESSION "\0\0\2\x13\1\1\0\1"),
        CASE(TO_EXTENSION "\0\x15\0\x28"),
        CASE(TO_EXTENSION "\0\0\0\5"),
        CASE(NAMED "\0\0"),
        CASE(NAMED "\0\x15\0\x26"),
        CASE("{"),
        CASE(" "),
        CASE("\r\n\r"),
        CASE("key="),
        CASE("SSH-2.0-client\r"),
        CASE("AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"),
        CASE("EHLO m"),
        CASE("GET  "),
        CASE("GET *x"),
        CASE("GET https"),
        CASE("GET /\r"),
        CASE("GET / X"),
        CASE("PRI * HTTP/2"),
        CASE(LINE "\r"),
        CASE(LINE ":"),
        CASE(LINE "X\r"),
        CASE(LINE "X("),
        CASE(LINE "Host: \r"),
        CASE(LINE "Host: .\r"),
        CASE(LINE "Host: a 8"),
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct reading reading =
            parser_read((const uint8_t *)cases[i].text, cases[i].size, 1);

        if (reading.last != HELLO_FAIL || reading.passed != cases[i].size - 1)
            fail_msg("case %zu passes %zu of %zu bytes", i, reading.passed, cases[i].size);
    }
}

static void a_method_is_any_short_token(void **state)
{
    char head[] = "?AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA / HTTP/1.1\r\nHost: a\r\n\r\n";

    (void)state;
    for (int byte = ' '; byte < 256; byte++) {
        head[0] = (char)byte;
        assert_int_equal(parser_read((const uint8_t *)head, strlen(head), 0).last,
                         isalnum(byte) || strchr("!#$%&'*+-.^_`|~", byte) ? HELLO_DONE
                                                                          : HELLO_FAIL);
    }
}

/* Small numbers make lengths that only just fit, and the letters spell a request's words. */
static uint8_t random_byte(struct random *random)
{
    static const char letters[] = "\r\n\t :./*hostHOST80";
    const uint8_t choices[] = {0, random_below(random, 16), random_below(random, 80),
                               random_below(random, 256),
                               letters[random_below(random, sizeof(letters) - 1)]};

    return RANDOM_PICK(random, choices);
}

/* From a part of something sound, it goes on with any bytes that the parser takes. */
static struct bytes passing_prefix(struct random *random)
{
    static const struct bytes heads[] = {
        {"\r\nGET http://a.test:80/ HTTP/1.1\r\nX: y\r\nHost: a.test:80 \r\n", 57},
        {"OPTIONS * HTTP/1.0\nHost:.", 25},
        {"\x16\3\1\x40\0\1\0\0", 8},
    };
    const bool from_hello = random_below(random, 4) == 0;
    struct bytes prefix = from_hello ? random_hello("a", random) : RANDOM_PICK(random, heads);
    struct hello hello = {0};

    if (from_hello)
        prefix = in_records(&prefix, random);
    prefix.size = random_below(random, prefix.size + 1);
    for (size_t i = 0; i < prefix.size; i++)
        assert_true(try_byte(&hello, prefix.data[i]) != HELLO_FAIL);
    for (size_t tries = random_below(random, 400); tries && !is_complete(&hello); tries--) {
        const uint8_t byte = random_byte(random);

        if (try_byte(&hello, byte) != HELLO_FAIL)
            put(&prefix, &byte, 1);
    }
    return prefix;
}

static void every_prefix_that_passes_can_be_completed(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < PREFIXES; seed++) {
        const struct bytes prefix = passing_prefix(&(struct random){seed});

        if (!can_be_completed(prefix.data, prefix.size))
            fail_msg("seed %ju is a dead end", (uintmax_t)seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_hello_gives_the_name_that_openssl_reads),
        cmocka_unit_test(a_damaged_hello_is_never_read_in_two_ways),
        cmocka_unit_test(a_hello_with_no_name_or_two_is_never_complete),
        cmocka_unit_test(early_data_does_not_end_the_check),
        cmocka_unit_test(a_second_hello_cannot_pass_for_finished),
        cmocka_unit_test(a_request_head_gives_its_hosts_or_fails),
        cmocka_unit_test(it_fails_at_the_first_impossible_byte),
        cmocka_unit_test(a_method_is_any_short_token),
        cmocka_unit_test(every_prefix_that_passes_can_be_completed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
