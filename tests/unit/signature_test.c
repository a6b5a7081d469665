#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "base/alloc.h"
#include "workers/relay/signature.h"
#include "workers/relay/signature_key.h"

#define PEM(body) "-----BEGIN PRIVATE KEY-----\n" body "\n-----END PRIVATE KEY-----\n"
#define JWK(d) "{\"kty\": \"OKP\", \"crv\": \"Ed25519\", \"d\": \"" d "\"}"

/* RFC 9421's test-key-ed25519, of appendix B.1.4. */
#define KEY PEM("MC4CAQAwBQYDK2VwBCIEIJ+DYvh6SEqVTm50DFtMDoQikTmiCqirVv9mWG9qfSnF")
#define KEY_AS_JWK JWK("n4Ni-HpISpVObnQMW0wOhCKROaIKqKtW_2ZYb2p9KcU")
#define THUMBPRINT "poqkLGiymh_W0uP6PZFw-dvez3QJT5SolqXBCW38r0U"

static struct head_field field_at(const void *fields, size_t index)
{
    const char *name = ((const char *const *)fields)[index];

    return (struct head_field){name, "x", strlen(name), 1};
}

static const char *added(const struct head_edits *edits, const char *name)
{
    for (size_t i = 0; i < edits->count; i++)
        if (string_equal(edits->all[i].name, name))
            return edits->all[i].value;
    return "";
}

/* `lines` are those of the signature base before its last. */
static void assert_signs(const char *host, uint16_t port, const char *agent, const char *input,
                         const char *lines)
{
    CLEANUP(head_edits_clear) struct head_edits edits = {0};
    CLEANUP(signature_key_clear) struct signature_key key = {0};
    uint8_t bytes[66];
    struct error error;

    assert_null(signature_add(host, port, &(struct head){0}, &edits));
    assert_string_equal(added(&edits, "signature-agent"), agent);
    assert_memory_equal(added(&edits, "signature-input"), input, strlen(input));
    assert_memory_equal(added(&edits, "signature"), input, strcspn(input, "("));

    AUTO_FREE char *base = xasprintf("%s\"@signature-params\": %s", lines,
                                     strchr(added(&edits, "signature-input"), '('));
    const char *value = strchr(added(&edits, "signature"), ':') + 1;
    EVP_MD_CTX *context = EVP_MD_CTX_new();

    assert_int_equal(EVP_DecodeBlock(bytes, (const uint8_t *)value, 88), sizeof(bytes));
    assert_int_equal(signature_key_read(KEY, "", &key, &error), 0);
    EVP_DigestVerifyInit(context, NULL, NULL, NULL, key.pair);
    assert_int_equal(EVP_DigestVerify(context, bytes, 64, (uint8_t *)base, strlen(base)), 1);
    EVP_MD_CTX_free(context);
}

static void it_makes_the_signature_of_rfc_9421_b_2_6(void **state)
{
    static const char *const texts[] = {KEY, "\r\n" KEY_AS_JWK};
    CLEANUP(labels_clear) struct labels components = {0};
    struct error error;

    (void)state;
    labels_set(&components, "\"date\"", "Tue, 20 Apr 2021 02:07:55 GMT");
    labels_set(&components, "\"@method\"", "POST");
    labels_set(&components, "\"@path\"", "/foo");
    labels_set(&components, "\"@authority\"", "example.com");
    labels_set(&components, "\"content-type\"", "application/json");
    labels_set(&components, "\"content-length\"", "18");
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        CLEANUP(signature_key_clear) struct signature_key key = {0};

        assert_int_equal(signature_key_read(texts[i], "", &key, &error), 0);
        assert_string_equal(key.id, THUMBPRINT);

        CLEANUP(signature_clear)
        struct signature signature = signature_make(
            &key, "sig-b26", &components, ";created=1618884473;keyid=\"test-key-ed25519\"");

        assert_string_equal(signature.value,
                            "sig-b26=:wqcAqbmYJ2ji2glfAMaRy4gruYYnx2nEFN2HN6jrnDnQCK1"
                            "u02Gb04v9EDgwUPiu4A0w6vuQv5lIp5WPpBKRCw==:");
    }
}

static void each_authority_gets_its_own_signature_in_either_form(void **state)
{
    struct error error;

    (void)state;
    assert_int_equal(signature_configure(KEY, "HTTPS://Bot.test:443/", &error), 0);
    for (int i = 0; i < 30; i++) {
        const int port = 9000 + i / 2 % 11;
        AUTO_FREE char *lines = xasprintf(
            "\"@authority\": a.test:%d\n\"signature-agent\": \"https://bot.test\"\n", port);

        assert_signs("a.test", (uint16_t)port, "\"https://bot.test\"",
                     "sig1=(\"@authority\" \"signature-agent\");created=", lines);
    }
    assert_int_equal(
        signature_configure(
            KEY, "me=https://bot.test:8443/.well-known/http-message-signatures-directory", &error),
        0);
    assert_signs(
        "a.test", 443, "me=\"https://bot.test:8443\"",
        "me=(\"@authority\" \"signature-agent\";key=\"me\");created=",
        "\"@authority\": a.test\n\"signature-agent\";key=\"me\": \"https://bot.test:8443\"\n");
}

static void the_workloads_own_fields_are_dropped(void **state)
{
    static const char *const names[] = {"Host", "Signature", "SIGNATURE-INPUT", "signature-agent",
                                        "Signature-Agent"};
    CLEANUP(head_edits_clear) struct head_edits edits = {0};
    struct error error;

    (void)state;
    assert_int_equal(signature_configure(KEY, "https://bot.test", &error), 0);
    assert_null(
        signature_add("a.test", 443, &(struct head){names, ARRAY_SIZE(names), field_at}, &edits));
    assert_null(head_edits_find(&edits, 0));
    for (size_t i = 1; i < ARRAY_SIZE(names); i++)
        assert_true(head_edits_find(&edits, i) && !head_edits_find(&edits, i)->value);
}

static void a_bad_key_or_site_names_its_cause_and_signs_nothing(void **state)
{
    static const char *const cases[][3] = {
        {KEY, "", "--sign-agent takes"},
        {KEY, "bot.test", "--sign-agent takes"},
        {KEY, "http://bot.test", "--sign-agent takes"},
        {KEY, "https://bot.test/keys.json", "--sign-agent takes"},
        {KEY, "https://me@bot.test", "--sign-agent takes"},
        {KEY, "https://*.test", "--sign-agent takes"},
        {KEY, "https://bot.test\"\r\nx: y", "--sign-agent takes"},
        {KEY, "Sig=https://bot.test", "--sign-agent takes"},
        {"", "https://bot.test", "not a private key"},
        {PEM("MC4CAQAw"), "https://bot.test", "damaged"},
        {PEM("MC4CAQAwBQYDK2VuBCIEIJ+DYvh6SEqVTm50DFtMDoQikTmiCqirVv9mWG9qfSnF"),
         "https://bot.test", "not an Ed25519 key"},
        {"-----BEGIN OPENSSH PRIVATE KEY-----", "https://bot.test", "for SSH"},
        {"{\"crv\": \"Ed25519\", \"x\": \"\"}", "https://bot.test", "one private key"},
        {JWK("n4Ni"), "https://bot.test", "damaged"},
        {JWK("n4Ni-HpISpVObnQMW0wOhCKROaIKqKtW_2ZYb2p9K!U"), "https://bot.test", "damaged"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct head_edits edits = {0};
        struct error error = {""};

        assert_int_equal(signature_configure(KEY, "https://bot.test", &error), 0);
        if (signature_configure(cases[i][0], cases[i][1], &error) == 0 ||
            !strstr(error.text, cases[i][2]))
            fail_msg("case %zu gave '%s'", i, error.text);
        assert_non_null(signature_add("a.test", 443, &(struct head){0}, &edits));
        assert_int_equal(edits.count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_makes_the_signature_of_rfc_9421_b_2_6),
        cmocka_unit_test(each_authority_gets_its_own_signature_in_either_form),
        cmocka_unit_test(the_workloads_own_fields_are_dropped),
        cmocka_unit_test(a_bad_key_or_site_names_its_cause_and_signs_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
