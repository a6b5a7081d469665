/* What a rule and an approver are given of a body that the relay holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "json_bodies.h"
#include "workers/relay/hold.h"

#define QUERY "{\"query\":\"{a}\"}"
#define GZIP "Content-Encoding", "gzip"
#define FORM_TYPE "Content-Type", "application/x-www-form-urlencoded"

static struct span gzip_query(gz_header header)
{
    static uint8_t packed[256];
    z_stream stream = {.next_in = (uint8_t *)QUERY,
                       .avail_in = strlen(QUERY),
                       .next_out = packed,
                       .avail_out = sizeof(packed)};

    assert_int_equal(deflateInit2(&stream, 9, Z_DEFLATED, MAX_WBITS + 16, 8, 0), Z_OK);
    deflateSetHeader(&stream, &header);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return (struct span){(char *)packed, sizeof(packed) - stream.avail_out};
}

static bool is_query(struct head head, struct span body)
{
    const struct gate_request request = {.method = "POST", .path = "/", .head = head};
    CLEANUP(hold_clear) struct hold hold = {.is_whole = true};

    assert_true(hold_add(&hold, body));
    assert_true(hold_read(&hold, &request, BODY_BIT(BODY_GRAPHQL)));
    return hold.content.formats && hold.content.is_query;
}

static bool is_shown_decoded(gz_header header)
{
    const struct gate_request request = {.head = HEAD(GZIP)};
    CLEANUP(hold_clear) struct hold hold = {.is_whole = true};

    assert_true(hold_add(&hold, gzip_query(header)));
    return hold_decode(&hold, &request, 1024).data != NULL;
}

static void a_compressed_body_is_no_harmless_form(void **state)
{
    const struct span body = gzip_query((gz_header){.comment = (uint8_t *)"&query=mutation{b}&"});

    (void)state;
    assert_true(is_query(HEAD(JSON_TYPE, GZIP), body));
    assert_false(is_query(HEAD(FORM_TYPE, GZIP), body));
    assert_false(is_query(HEAD(GZIP), body));
}

static void a_type_that_the_server_may_not_get_is_refused(void **state)
{
    const struct span body = {QUERY, strlen(QUERY)};

    (void)state;
    assert_true(is_query(HEAD(JSON_TYPE, "Connection", "keep-alive"), body));
    assert_false(is_query(HEAD(JSON_TYPE, "Connection", "close, Content-Type"), body));
    assert_false(is_query(HEAD(JSON_TYPE, "Content_Type", "multipart/form-data"), body));
    assert_false(is_query(HEAD("content.type", "multipart/form-data"), body));
}

static void decoding_hides_no_text_from_an_approver(void **state)
{
    uint8_t text[] = "hidden";

    (void)state;
    assert_true(is_shown_decoded((gz_header){0}));
    assert_false(is_shown_decoded((gz_header){.name = text}));
    assert_false(is_shown_decoded((gz_header){.comment = text}));
    assert_false(is_shown_decoded((gz_header){.extra = text, .extra_len = sizeof(text)}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compressed_body_is_no_harmless_form),
        cmocka_unit_test(a_type_that_the_server_may_not_get_is_refused),
        cmocka_unit_test(decoding_hides_no_text_from_an_approver),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
