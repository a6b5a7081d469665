/* Where a secret's value goes in a request, and which credentials are foreign. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy_text.h"
#include "secrets_harness.h"
#include "workers/relay/secrets/credentials.h"

#define OLD "ghp_0ldR3alaaaabbbbccccddddeeeeffff01234"
#define VALUE "ghp_R3alR3alaaaabbbbccccddddeeeeffff0123"
#define MINE "ghp_F4keF4kezzzzyyyyxxxxwwwwvvvvuuuu987P"
#define SECOND_VALUE "0123456789abcdef"
#define SECOND "fedcba9876543210"
#define ELSEWHERE "sk-F4keF4keF4keF4ke"
#define THEIRS "ghp_Th31rsTh31rsTh31rsTh31rsTh31rsTh31rs"

#define REFUSED "refused"

static struct policy *policy;
static struct credentials last;
static bool is_tls;

static int set_up(void **state)
{
    (void)state;
    is_tls = true;
    supply(NULL, 0);
    SUPPLY({"TOKEN", MINE, .value = OLD});
    SUPPLY({"TOKEN", MINE, .value = VALUE, .state.can_rotate = true},
           {"SECOND", SECOND, .value = SECOND_VALUE},
           {"MODEL", ELSEWHERE, .value = "sk-R3alR3alR3alR3al"});
    policy = policy_from_text("secret TOKEN for api.test raw.githubusercontent.com\n"
                              "secret SECOND for api.test header X-Own\n"
                              "secret MODEL for model.test\n"
                              "secret TOKEN for open.test mixed.test others\n"
                              "secret SECOND for mixed.test\n"
                              "secret ABSENT for absent.test\n");
    return policy ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    credentials_clear(&last);
    policy_free(policy);
    return 0;
}

/* The fields that the server gets, or REFUSED. */
static char *send_to(const char *host, const char *method, const char *path, const char *lines)
{
    CLEANUP(text_head_clear) struct text_head made;
    CLEANUP(head_edits_clear) struct head_edits edits = {0};
    const struct credentials_request request = {host, method, path, &made.head, is_tls};
    struct text_stream sent;

    text_head_read(&made, lines);
    credentials_examine(&last, policy, &request, NULL);

    const enum reason without_edits = last.reason;

    credentials_examine(&last, policy, &request, &edits);
    assert_int_equal(last.reason, without_edits);
    if (last.reason != REASON_OK) {
        assert_null(strstr(last.why, "ghp_"));
        return xstrdup(last.reason == REASON_FOREIGN_CREDENTIAL ? REFUSED : last.why);
    }

    FILE *out = text_stream_open(&sent);

    for (size_t i = 0; i < made.head.count; i++) {
        const struct head_edit *edit = head_edits_find(&edits, i);
        const char *value = edit ? edit->value : made.fields[i].value;

        if (value && strstr(value, VALUE) && edit)
            assert_true(edit->is_secret);
        if (value)
            fprintf(out, "%s%s:%s", ftell(out) ? "\n" : "", made.fields[i].name, value);
    }
    return text_stream_close(&sent);
}

/* With no `expected`, the fields must pass as they are. */
static void assert_request(const char *host, const char *method, const char *path,
                           const char *lines, const char *expected)
{
    AUTO_FREE char *sent = send_to(host, method, path, lines);

    if (strcmp(sent, expected ?: lines))
        fail_msg("%s %s%s with '%s' became '%s'", method, host, path, lines, sent);
}

static void assert_fields(const char *lines, const char *expected)
{
    assert_request("api.test", "GET", "/", lines, expected);
}

static char *basic(const char *pair)
{
    AUTO_FREE char *encoded = base64_of(pair);

    return xasprintf("Authorization:Basic %s", encoded);
}

static void assert_basic(const char *host, const char *pair, const char *expected)
{
    AUTO_FREE char *field = basic(pair);
    AUTO_FREE char *sent =
        string_equal(expected, REFUSED) ? xstrdup(REFUSED) : basic(expected ?: pair);

    assert_request(host, "GET", "/", field, sent);
}

static void test_exchanges(void **state)
{
    (void)state;
    assert_fields("Authorization:Bearer " MINE, "Authorization:Bearer " VALUE);
    assert_string_equal(last.names, "TOKEN");
    assert_true(last.is_brokered && last.can_rotate);
    assert_fields("authorization: token   " MINE " ", "authorization:token " VALUE);
    assert_fields("AUTHORIZATION:" MINE, "AUTHORIZATION:" VALUE);
    assert_fields("Authorization:Basic " MINE, "Authorization:Basic " VALUE);
    assert_fields("X-Api-Key:" MINE "\nx-goog-api-key:" MINE "\nPRIVATE-TOKEN:" SECOND,
                  "X-Api-Key:" VALUE "\nx-goog-api-key:" VALUE "\nPRIVATE-TOKEN:" SECOND_VALUE);
    assert_string_equal(last.names, "TOKEN SECOND");
    assert_fields("x-own:" SECOND, "x-own:" SECOND_VALUE);
    assert_false(last.can_rotate);
}

static void test_placeholders_elsewhere_are_text(void **state)
{
    static const char *const heads[] = {
        "User-Agent:" MINE,
        "X-Own:" MINE,
        "x_api_key:" MINE,
        "Proxy-Authorization:Bearer " MINE,
        "Cookie:note=" MINE,
        "Sec-WebSocket-Protocol:realtime, openai-insecure-api-key." MINE,
        "Authorization:Bearer " ELSEWHERE,
        "X-Api-Key:" MINE "\nx-api-key:" MINE,
        "X-Api-Key:" MINE "\nX_Api_Key:",
        "X-Api-Key:" MINE "\nConnection:close, X-API-KEY",
        "X-Api-Key:" MINE "\nMax-Forwards:0",
        "X-Api-Key:" MINE "\nX-HTTP-Method-Override:trace",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
        assert_fields(heads[i], NULL);
        assert_null(last.names);
    }
    assert_request("api.test", "TRACE", "/", "X-Api-Key:" MINE, NULL);
    assert_request("api.test", "POST", "/?_method=x&%5Fmethod=%54RACE", "X-Api-Key:" MINE, NULL);
    assert_request("api.test", "GET", "/" MINE "?key=" MINE "&q=" MINE, "", NULL);
    assert_request("other.test", "GET", "/?key=1", "X-Api-Key:" MINE "\nCookie:a=b", NULL);
    assert_false(last.is_brokered);
}

static void test_foreign_fields(void **state)
{
    static const char *const heads[] = {
        "Authorization:Bearer " THEIRS,
        "Authorization:Bearer " MINE "x",
        "Authorization:Bearer " MINE ", Bearer " THEIRS,
        "Authorization:" THEIRS " " MINE,
        "Authorization:Digest username=" MINE,
        "Authorization:Bearer\t" THEIRS,
        "Authorization:Bearer sk-R3alR3alR3alR3al",
        "Authorization:Basic eDp4=junk",
        "Authorization:Basic ====",
        "Authorization:Basic eAB5Og==",
        "Authorization:Bearer " MINE "\nAuthorization:Bearer " THEIRS,
        "Authorization:Bearer " MINE "\nX-Api-Key:" THEIRS,
        "x_api.key:" THEIRS,
        "Private_Token:" THEIRS,
        "X_Own:" THEIRS,
        "X-Amz-Security-Token:" THEIRS,
        "X-" THEIRS "-Api-Key:1",
        "Sec-WebSocket-Protocol:realtime, openai-insecure-api-key." THEIRS,
        "Sec-WebSocket-Protocol:base64url.bearer.authorization.k8s.io.YQ",
        "Sec-WebSocket-Protocol:token, " THEIRS,
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
        assert_fields(heads[i], REFUSED);
        assert_request("open.test", "GET", "/", strstr(heads[i], MINE) ? "" : heads[i], NULL);
    }
    assert_request("open.test", "GET", "/", "Authorization:Odd " MINE, NULL);
    assert_request("open.test", "GET", "/", "Api-Key:" MINE "\nApi-Key:" THEIRS, NULL);
    assert_request("open.test", "GET", "/", "Api-Key:" MINE "\nJob-Token:" THEIRS,
                   "Api-Key:" VALUE "\nJob-Token:" THEIRS);
    assert_request("mixed.test", "GET", "/", "Api-Key:" THEIRS, REFUSED);
    assert_non_null(strstr(last.why, "the header api-key"));
    assert_non_null(strstr(last.why, "`secret SECOND` admits no others"));
}

static void test_what_is_not_foreign(void **state)
{
    (void)state;
    assert_fields("Accept:*/*\nIdempotency-Key:1\nSec-WebSocket-Key:1\nX-CSRF-Token:1", NULL);
    assert_fields("Authorization:Bearer\nX-Api-Key:", NULL);
    assert_fields("Sec-WebSocket-Protocol:realtime, openai-beta.realtime-v1, v4.channel.k8s.io",
                  NULL);
    assert_fields("Authorization:Bearer " VALUE "\nX-Api-Key:" OLD, NULL);
    assert_string_equal(last.names, "TOKEN");
    assert_false(last.can_rotate);
}

static void test_basic(void **state)
{
    static const char *const logins[] = {
        "",
        "x-access-token",
        "oauth2",
        "__token__",
        "gitlab-ci-token",
        "Octo-Cat42",
        "x-bitbucket-api-token-auth",
        "firstname.lastname1990@mail.example.com",
        "00000000-0000-0000-0000-000000000000",
    };
    static const char *const foreign[] = {
        "me:password",
        "x-access-token:" THEIRS,
        THEIRS ":",
        THEIRS ":x-oauth-basic",
        THEIRS,
        THEIRS ":" MINE,
        "ghp_short:" MINE,
        "3f786850e387550fdab836ed7e6dc881de23001b:" MINE,
        "zY7x-Qw3rT_9uIo2pAs5:" MINE,
        "%67hp_short:" MINE,
        MINE ":" THEIRS,
        MINE ":chosen",
        "me:" MINE ":",
        "me:x",
        ":x",
        "me:" ELSEWHERE,
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(logins); i++) {
        AUTO_FREE char *pair = xasprintf("%s:" MINE, logins[i]);
        AUTO_FREE char *expected = xasprintf("%s:" VALUE, logins[i]);

        assert_basic("api.test", pair, expected);
    }
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
        assert_basic("api.test", foreign[i], REFUSED);

    AUTO_FREE char *left_as_text = basic("me:" MINE);

    assert_request("api.test", "TRACE", "/", left_as_text, REFUSED);
    assert_basic("api.test", MINE ":", VALUE ":");
    assert_basic("api.test", MINE ":x-oauth-basic", VALUE ":x-oauth-basic");
    assert_basic("api.test", MINE, VALUE);
    assert_basic("api.test", SECOND ":" MINE, SECOND_VALUE ":" VALUE);
    assert_basic("api.test", "me:" OLD, NULL);
    assert_basic("api.test", ":", NULL);
    assert_basic("api.test", "x-access-token:" ELSEWHERE, NULL);
    assert_basic("open.test", MINE ":chosen", NULL);
    assert_basic("open.test", "AC3f786850e387550fdab836ed7e6dc881:" MINE,
                 "AC3f786850e387550fdab836ed7e6dc881:" VALUE);
}

static void test_query(void **state)
{
    static const char *const foreign[] = {
        "/?key=1",           "/?a=b&API_KEY=1",   "/?a;apiKey=1",   "/?%61ccess%5Ftoken=1",
        "/?+access.token=1", "/?token[]=1",       "/?%24key=1",     ("/?key=" MINE "&key=1"),
        "/?private_token=1", ("/?key=" MINE "1"), "/?key%00junk=1", "/?subscription-key_=1",
    };
    static const char *const harmless[] = {
        "/key=1",
        "/?",
        "/?key=&token",
        "/?pageToken=1&next_token=1&continuation-token=1",
        "/?q=key=1&monkey=1&keys=1",
        "/?sig=1&X-Amz-Signature=1",
        "/?key=%67hp_F4keF4kezzzzyyyyxxxxwwwwvvvvuuuu987P",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
        assert_request("api.test", "GET", foreign[i], "X-Api-Key:" MINE, REFUSED);
        assert_request("open.test", "GET", foreign[i], "", NULL);
    }
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        assert_request("api.test", "GET", harmless[i], "", NULL);
    assert_request("api.test", "PUT", "/?X-Amz-Signature=1", "", REFUSED);
    assert_non_null(strstr(last.why, "parameter X-Amz-Signature "));
    assert_request("raw.githubusercontent.com", "GET", "/?token=1", "", NULL);
    assert_request("raw.githubusercontent.com", "POST", "/?token=1", "", REFUSED);
}

static void test_cookies(void **state)
{
    (void)state;
    assert_fields("Cookie:user_session=1\ncookie:" THEIRS "\nAccept:*/*", "Accept:*/*");
    assert_fields("Cookie:a=1;__cf_bm=2;b=3;AWSALB=4", "Cookie:__cf_bm=2; AWSALB=4");
    assert_fields("Cookie:__cf_bm=2,session=1; _cfuvid=3 session=1; " THEIRS "=" MINE "x", "");
    assert_request("open.test", "GET", "/", "Cookie:user_session=1", NULL);
}

static void test_plain_http(void **state)
{
    (void)state;
    is_tls = false;
    assert_fields("X-Api-Key:" MINE "\nCookie:user_session=1", "X-Api-Key:" MINE);
    assert_null(last.names);
    assert_basic("api.test", "me:" MINE, NULL);
    assert_fields("X-Api-Key:" THEIRS, REFUSED);
}

static void test_no_value(void **state)
{
    (void)state;
    SUPPLY({"TOKEN", MINE, .fault = "cannot read /keys/token"},
           {"SECOND", SECOND, .value = SECOND_VALUE});
    assert_fields("X-Api-Key:" MINE, "cannot read /keys/token");
    assert_int_equal(last.reason, REASON_NO_SECRET);
    assert_fields("X-Api-Key:" MINE "\nApi-Key:" THEIRS, REFUSED);
    assert_fields("Accept:*/*", NULL);
    assert_request("absent.test", "GET", "/", "X-Api-Key:1",
                   "the secret ABSENT was not supplied when the sandbox started");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_exchanges),      TEST(test_placeholders_elsewhere_are_text),
        TEST(test_foreign_fields), TEST(test_what_is_not_foreign),
        TEST(test_basic),          TEST(test_query),
        TEST(test_cookies),        TEST(test_plain_http),
        TEST(test_no_value),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
