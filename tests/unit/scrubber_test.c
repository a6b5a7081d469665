/* What the workload gets of a reply that holds a secret. tests/fuzz/scrubber_fuzz.c splits more. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "secrets_harness.h"
#include "workers/relay/secrets/scrubber.h"

#define VALUE "ghp_R3alR3alaaaabbbbccccddddeeeeffff0123"
#define PLACEHOLDER "ghp_F4keF4kezzzzyyyyxxxxwwwwvvvvuuuu987P"
#define ODD_VALUE "wJ/l+r?X~~~>\"n\\FEMI&K7=="
#define ODD_PLACEHOLDER "A1b2C3d4E5f6G7h8I9j0K1l2"

static int set_up(void **state)
{
    (void)state;
    supply(NULL, 0);
    SUPPLY({"TOKEN", PLACEHOLDER, .value = VALUE}, {"ODD", ODD_PLACEHOLDER, .value = ODD_VALUE});
    return 0;
}

static void assert_holds(struct buffer *out, const char *expected)
{
    AUTO_FREE char *text = strndup(buffer_data(out), buffer_size(out));

    assert_string_equal(text, expected);
    buffer_clear(out);
}

static void assert_passes(struct stage *stage, const char *text, bool is_last, const char *expected)
{
    struct buffer out = {0};

    assert_null(feed(stage, text, strlen(text), is_last, &out));
    assert_holds(&out, expected);
}

/* As a field, and as a body in pieces of every size. */
static void assert_scrubs(const char *text, const char *expected)
{
    const size_t size = strlen(text);
    AUTO_FREE char *field = xstrdup(text);
    struct stage *stage = scrubber_open();
    struct buffer out = {0};

    assert_int_equal(scrubber_scrub(field, size), strcmp(text, expected) != 0);
    assert_string_equal(field, expected);
    for (size_t step = 1; step <= size; step++) {
        for (size_t at = 0; at < size; at += step)
            assert_null(feed(stage, text + at, size - at < step ? size - at : step, false, &out));
        assert_null(feed(stage, "", 0, true, &out));
        assert_holds(&out, expected);
    }
    stage->free(stage);
}

static void test_plain(void **state)
{
    (void)state;
    assert_scrubs(VALUE, PLACEHOLDER);
    assert_scrubs("gghp_ghp_R3al" VALUE VALUE " " ODD_VALUE "ghp_R3",
                  "gghp_ghp_R3al" PLACEHOLDER PLACEHOLDER " " ODD_PLACEHOLDER "ghp_R3");
    assert_scrubs(PLACEHOLDER " ghp_R3alR3alaaaabbbbccccddddeeeeffff012.",
                  PLACEHOLDER " ghp_R3alR3alaaaabbbbccccddddeeeeffff012.");
    for (int indent = 0; indent < 70; indent++) {
        AUTO_FREE char *text = xasprintf("%*s", indent + 40, VALUE);

        assert_true(scrubber_scrub(text, strlen(text)));
        assert_string_equal(text + indent, PLACEHOLDER);
    }
}

static char *encoded(int offset, const char *text, const char *after, bool is_for_url)
{
    AUTO_FREE char *plain = xasprintf("%.*s%s%s", offset, "me:", text, after);
    char *digits = base64_of(plain);

    for (char *c = digits; is_for_url && (c = strpbrk(c, "+/"));)
        *c = *c == '+' ? '-' : '_';
    return digits;
}

static void test_base64(void **state)
{
    (void)state;
    for (int i = 0; i < 12; i++) {
        const char *after = i & 1 ? ":x" : "";
        AUTO_FREE char *text = encoded(i / 4, VALUE, after, false);
        AUTO_FREE char *expected = encoded(i / 4, PLACEHOLDER, after, false);
        AUTO_FREE char *odd = encoded(i / 4, ODD_VALUE, after, i & 2);
        AUTO_FREE char *odd_expected = encoded(i / 4, ODD_PLACEHOLDER, after, i & 2);

        assert_scrubs(text, expected);
        assert_true(scrubber_scrub(odd, strlen(odd)));
        assert_string_equal(odd, odd_expected);
    }
}

static void test_escapes(void **state)
{
    (void)state;
    assert_scrubs("?k=wJ%2Fl%2Br%3FX~~~%3E%22n%5CFEMI%26K7%3D%3D&",
                  "?k=" ODD_PLACEHOLDER "xxxxxxxxxxxxxxxxxx&");
    assert_scrubs("wJ%2fl%2br%3fX~~~%3e%22n%5cFEMI%26k7", "wJ%2fl%2br%3fX~~~%3e%22n%5cFEMI%26k7");
    assert_scrubs("\"wJ/l+r?X~~~>\\\"n\\\\FEMI&K7==\"", "\"" ODD_PLACEHOLDER "xx\"");
    assert_scrubs("\"wJ\\/l+r?X~~~>\\\"n\\\\FEMI&K7==\"", "\"" ODD_PLACEHOLDER "xxx\"");
    assert_scrubs("wJ/l+r?X~~~\\u003e\\\"n\\\\FEMI\\u0026K7==", ODD_PLACEHOLDER "xxxxxxxxxxxx");
}

static void test_rotation(void **state)
{
    struct stage *stage = scrubber_open();

    (void)state;
    assert_passes(stage, "a ghp_R3alR3alaaaabbbb", false, "a ");
    SUPPLY({"TOKEN", PLACEHOLDER, .value = VALUE "longer"});
    assert_passes(stage, "ccccddddeeeeffff0123\n", false, PLACEHOLDER "\n");
    SUPPLY({"TOKEN", PLACEHOLDER, .value = "ghp_short"});
    assert_scrubs(VALUE "longer " VALUE " ghp_short",
                  PLACEHOLDER "xxxxxx " PLACEHOLDER " ghp_F4keF");
    SUPPLY({"TOKEN", PLACEHOLDER, .fault = "the file is gone"});
    assert_scrubs("ghp_short", "ghp_F4keF");

    assert_passes(stage, "ghp_s", false, "");
    supply(NULL, 0);
    assert_passes(stage, "hort", false, "ghp_short");
    stage->free(stage);
}

static void test_streams_are_not_held_up(void **state)
{
    static const char *const whole[] = {"data: ghp_R3\n\n", "{\"text\":\"ghp_\"}", "ghost",
                                        "token"};
    struct stage *stage = scrubber_open();

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(whole); i++) {
        struct span bytes = {whole[i], strlen(whole[i])};

        assert_null(stage->pass(stage, &bytes, false));
        assert_ptr_equal(bytes.data, whole[i]);
        assert_int_equal(bytes.size, strlen(whole[i]));
    }
    assert_passes(stage, " a dog", false, " a dog");
    assert_passes(stage, "hp_", false, "hp_");
    assert_passes(stage, &VALUE[4], false, &PLACEHOLDER[4]);
    assert_passes(stage, " now", false, " no");
    assert_passes(stage, "here", false, "where");
    stage->free(stage);
}

static void test_pauses_confirm_no_guess(void **state)
{
    struct stage *stage = scrubber_open();

    (void)state;
    assert_passes(stage, "right ghp_R3a", false, "right ");
    assert_passes(stage, "\nwrong ghp_R3b", false, "ghp_R3a\nwrong ");
    assert_passes(stage, "\nwrong ghp_Q", false, "ghp_R3b\nwrong ");
    assert_passes(stage, "", true, "ghp_Q");
    stage->free(stage);
}

static void assert_frame(struct stage *stage, uint8_t first, const char *payload,
                         uint8_t expected_first, const char *expected_payload)
{
    struct buffer in = {0}, out = {0}, expected = {0};

    put_frame(&in, first, payload, strlen(payload));
    if (expected_payload)
        put_frame(&expected, expected_first, expected_payload, strlen(expected_payload));
    assert_null(feed(stage, buffer_data(&in), buffer_size(&in), false, &out));
    assert_int_equal(buffer_size(&out), buffer_size(&expected));
    assert_memory_equal(buffer_data(&out), buffer_data(&expected), buffer_size(&out));
    buffer_clear(&in), buffer_clear(&out), buffer_clear(&expected);
}

static void test_websocket(void **state)
{
    struct stage *stage = scrubber_open_websocket();
    AUTO_FREE char *large = xasprintf("%70000s", VALUE);
    AUTO_FREE char *scrubbed = xasprintf("%70000s", PLACEHOLDER);
    struct span untouched = {"\x81\x02hi\x89\x00", 6};
    const char *const start = untouched.data;

    (void)state;
    assert_frame(stage, 0x81, "ends in ghp_R3", 0x81, "ends in ghp_R3");
    assert_frame(stage, 0x82, large, 0x82, scrubbed);
    assert_frame(stage, 0x82, large + 69000, 0x82, scrubbed + 69000);

    assert_frame(stage, 0x01, "ghp_R3alR3al", 0, NULL);
    assert_frame(stage, 0x89, VALUE, 0x89, PLACEHOLDER);
    assert_frame(stage, 0x00, "aaaabbbbccccddddeeeeffff0123 ghp_R", 0x01, PLACEHOLDER " ");
    assert_frame(stage, 0x80, "", 0x80, "ghp_R");

    assert_null(stage->pass(stage, &untouched, false));
    assert_ptr_equal(untouched.data, start);
    assert_int_equal(untouched.size, 6);
    stage->free(stage);
}

static void test_unreadable_frames(void **state)
{
    static const char frames[][10] = {
        "\xc1\x01", "\x81\x81", "\x80\x01",         "\x01\x00\x81\x01",
        "\x83\x01", "\x09\x01", "\x89\x7e\x00\x7e", "\x82\x7f\x80",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
        struct stage *stage = scrubber_open_websocket();
        struct span bytes = {frames[i], frames[i][1] == 0x7f ? 10 : 4};

        assert_non_null(stage->pass(stage, &bytes, false));
        stage->free(stage);
    }
}

/* The message ends as a key with no well-known prefix starts. */
static void test_grpc(void **state)
{
    static const char sent[] = "\0\0\0\0\0\0\0\0\0\x2b" VALUE " wJ",
                      expected[] = "\0\0\0\0\0\0\0\0\0\x2b" PLACEHOLDER " wJ";
    const size_t size = sizeof(sent) - 1;
    struct stage *stage = scrubber_open_grpc();

    (void)state;
    for (size_t cut = 1; cut < size; cut++) {
        CLEANUP(buffer_clear) struct buffer out = {0};

        assert_null(feed(stage, sent, cut, false, &out));
        assert_null(feed(stage, sent + cut, size - cut, false, &out));
        assert_int_equal(buffer_size(&out), size);
        assert_memory_equal(buffer_data(&out), expected, size);
    }
    stage->free(stage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_plain, set_up),
        cmocka_unit_test_setup(test_base64, set_up),
        cmocka_unit_test_setup(test_escapes, set_up),
        cmocka_unit_test_setup(test_rotation, set_up),
        cmocka_unit_test_setup(test_streams_are_not_held_up, set_up),
        cmocka_unit_test_setup(test_pauses_confirm_no_guess, set_up),
        cmocka_unit_test_setup(test_websocket, set_up),
        cmocka_unit_test_setup(test_unreadable_frames, set_up),
        cmocka_unit_test_setup(test_grpc, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
