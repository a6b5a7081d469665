/* The formats in which a workload is handed its authority, as a hostile image may have them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "platform/oci/spec_text.h"
#include "platform/trust/keystore.h"

#define BLOCK(label) "-----BEGIN " label "-----\nAAAA\n-----END " label "-----"

DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)

static X509 *make_certificate(const char *unit, struct certificates *list)
{
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    struct text_stream stream;

    X509_NAME_add_entry_by_txt(name, "C", MBSTRING_UTF8, (const uint8_t *)"DE", -1, -1, 0);
    X509_NAME_add_entry_by_txt(name, "description", MBSTRING_UTF8, (const uint8_t *)unit, -1, -1,
                               0);
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 0);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, EVP_sha256()));
    PEM_write_X509(text_stream_open(&stream), certificate);

    AUTO_FREE char *pem = text_stream_close(&stream);
    certificates_add(list, pem);
    return certificate;
}

static void hashes_a_subject_as_openssl_does(void **state)
{
    AUTO_FREE char *medium = xasprintf("%0150d", 0);
    AUTO_FREE char *lengthy = xasprintf("%0300d", 0);
    const char *const units[] = {"plain", "  Two \t Words ", "M\xc3\x9cller", medium, lengthy};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        CLEANUP(certificates_clear) struct certificates list = {0};
        CLEANUP(X509_freep) X509 *certificate = make_certificate(units[i], &list);
        uint32_t hash = 0;

        assert_int_equal(list.items[0].der_size, i2d_X509(certificate, NULL));
        assert_true(certificate_subject_hash(&list.items[0], &hash));
        assert_int_equal(hash, X509_subject_name_hash(certificate));
        while (list.items[0].der_size--)
            assert_false(certificate_subject_hash(&list.items[0], &hash));
    }
}

static void keeps_only_whole_certificates(void **state)
{
    static const char text[] = "junk " BLOCK("PRIVATE KEY") BLOCK("CERTIFICATE")
        BLOCK("CERTIFICATE REQUEST") "-----BEGIN CERTIFICATE-----\n" BLOCK("EC PRIVATE KEY")
            BLOCK("TRUSTED CERTIFICATE");
    AUTO_FREE char *kept = certificates_filter(text);

    (void)state;
    assert_string_equal(kept, BLOCK("CERTIFICATE") "\n" BLOCK("TRUSTED CERTIFICATE") "\n");
    for (int length = 0; length < (int)sizeof(text); length++) {
        AUTO_FREE char *cut = xasprintf("%.*s", length, text);
        CLEANUP(certificates_clear) struct certificates list = {0};

        certificates_add(&list, cut);
        assert_in_range(list.count, 0, 2);
    }
}

static void extends_only_a_whole_keystore(void **state)
{
    static const uint8_t bag[] = {6, 10,   0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1,
                                  9, 0x16, 1,    0xa0, 4,    4,    2,    0x30, 0};
    const struct certificates none = {0};
    size_t size = 0, again_size = 0;
    AUTO_FREE char *store = keystore_extend((struct bytes){bag, sizeof(bag)}, &none, &size);
    AUTO_FREE char *again =
        keystore_extend((struct bytes){(uint8_t *)store, size}, &none, &again_size);

    (void)state;
    assert_int_equal(again_size, size);
    assert_memory_equal(again, store, size);
    for (size_t length = 0; length < sizeof(bag); length++)
        assert_null(keystore_extend((struct bytes){bag, length}, &none, &again_size));
    while (size--)
        assert_null(keystore_extend((struct bytes){(uint8_t *)store, size}, &none, &again_size));
}

static void changes_one_member_of_a_spec(void **state)
{
    static const char *const cases[][2] = {
        {"{\"n\": 18446744073709551615, \"a\" : {\"b\": 1 , \"s\": \"}\\\"\"}}",
         "{\"n\": 18446744073709551615, \"a\" : {\"b\":true , \"s\": \"}\\\"\"}}"},
        {" {\"b\":{\"b\":0},\"a\":{ }}", " {\"b\":{\"b\":0},\"a\":{\"b\":true }}"},
        {"{\"a\":{\"c\":null}}", "{\"a\":{\"b\":true,\"c\":null}}"},
        {"{\"a\":[]}", NULL},
        {"{\"a\":", NULL},
        {"", NULL},
    };
    static const char *const path[] = {"a", "b", NULL};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xstrdup(cases[i][0]);

        assert_int_equal(spec_text_set(&text, path, json_true()), cases[i][1] != NULL);
        assert_string_equal(text, cases[i][1] ?: cases[i][0]);
        assert_ptr_equal(spec_text_get(text, path), cases[i][1] ? json_true() : NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_a_subject_as_openssl_does),
        cmocka_unit_test(keeps_only_whole_certificates),
        cmocka_unit_test(extends_only_a_whole_keystore),
        cmocka_unit_test(changes_one_member_of_a_spec),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
