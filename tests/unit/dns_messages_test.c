/* The resolver's pure parts: names, queries, answers, the cache and resolv.conf. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/inet.h"
#include "base/resolv_conf.h"
#include "workers/dns/answer.h"
#include "workers/dns/cache.h"

#define ID 0x1234
#define RECORDS(...) ((const char *[]){__VA_ARGS__, NULL})

struct packet {
    uint8_t bytes[2048];
    size_t size;
};

static const struct dns_address_set none_dropped;

static struct dns_key key_of(const char *name, uint16_t type)
{
    ldns_rdf *wire = ldns_dname_new_frm_str(name);
    const struct dns_key key = dns_key_make(wire, type);

    ldns_rdf_deep_free(wire);
    return key;
}

/* With `records`, a reply that has them as its answer. */
static struct packet message_of(const char *name, uint16_t type, const char **records)
{
    CLEANUP(ldns_pkt_freep)
    ldns_pkt *packet = ldns_pkt_query_new(ldns_dname_new_frm_str(name), type, LDNS_RR_CLASS_IN, 0);
    AUTO_FREE uint8_t *wire = NULL;
    struct packet message;

    ldns_pkt_set_id(packet, ID);
    ldns_pkt_set_qr(packet, records);
    for (; records && *records; records++) {
        ldns_rr *record;

        assert_int_equal(ldns_rr_new_frm_str(&record, *records, 0, NULL, NULL), LDNS_STATUS_OK);
        ldns_pkt_push_rr(packet, LDNS_SECTION_ANSWER, record);
    }
    assert_int_equal(ldns_pkt2wire(&wire, packet, &message.size), LDNS_STATUS_OK);
    memcpy(message.bytes, wire, message.size);
    return message;
}

/* What a client that asks for a.test gets, when upstream answers with `records`. */
static void assert_relayed(uint16_t type, const char **records,
                           const struct dns_address_set *dropped, const char *expected)
{
    const struct packet asked = message_of("a.test", type, NULL);
    const struct packet answered = message_of("a.test", type, records);
    CLEANUP(dns_answer_clear) struct dns_answer answer = {0};
    CLEANUP(dns_reply_clear) struct dns_reply reply = {0};
    CLEANUP(ldns_pkt_freep) ldns_pkt *packet = NULL;
    struct dns_query query;
    struct packet out;

    assert_int_equal(dns_query_parse(asked.bytes, asked.size, &query), 0);
    assert_int_equal(dns_answer_parse(answered.bytes, answered.size, &query.key, ID, &answer),
                     DNS_RESPONSE_ANSWER);
    assert_int_equal(dns_answer_encode(&answer, &query.key, dropped, &reply), 0);
    out.size = dns_reply_render(&query, &reply, answer.ttl, out.bytes, sizeof(out.bytes));
    assert_int_equal(ldns_wire2pkt(&packet, out.bytes, out.size), LDNS_STATUS_OK);

    AUTO_FREE char *text = ldns_rr_list2str(ldns_pkt_answer(packet));

    for (char *tab; (tab = strchr(text, '\t'));)
        *tab = ' ';
    assert_string_equal(text, expected);
}

static void odd_bytes_are_escaped_and_never_plain(void **state)
{
    static const char *const cases[][2] = {
        {"a\\.b.test", "a\\046b.test"},
        {"a.test\\000.x", "a.test\\000.x"},
        {"*.test", "\\042.test"},
        {"\\255\\\\.test", "\\255\\092.test"},
        {".", "."},
    };
    char text[DNS_TEXT_SIZE];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct dns_key key = key_of(cases[i][0], LDNS_RR_TYPE_A);

        dns_name_to_text(key.name, key.name_size, text);
        assert_string_equal(text, cases[i][1]);
        assert_false(dns_name_is_plain(text));
    }
    assert_true(dns_name_is_plain("_http._tcp.a-1.test"));
    assert_false(dns_name_is_plain("a..test"));
    assert_true(dns_name_is_reverse("10.113.0.203.in-addr.arpa"));
    assert_false(dns_name_is_reverse("secret.10.113.0.203.in-addr.arpa"));
}

static void only_the_chain_is_relayed(void **state)
{
    (void)state;
    assert_relayed(LDNS_RR_TYPE_A,
                   RECORDS("c.test 90 A 192.0.2.1", "stray.test 5 A 192.0.2.9",
                           "B.test 30 CNAME c.test", "a.test 60 CNAME b.test",
                           "c.test 80 A 192.0.2.1", "c.test 5 CH A 192.0.2.8",
                           "c.test 5 AAAA 2001:db8::1", "a.test 5 A 192.0.2.7"),
                   &none_dropped,
                   "a.test. 30 IN CNAME B.test.\nB.test. 30 IN CNAME c.test.\n"
                   "c.test. 30 IN A 192.0.2.1\n");
}

static void dropped_addresses_are_left_out_and_the_ttl_is_capped(void **state)
{
    struct dns_address_set first = {0};

    (void)state;
    dns_address_set_add(&first, 0);
    assert_relayed(LDNS_RR_TYPE_A, RECORDS("a.test 9999 A 10.0.0.1", "a.test 9999 A 192.0.2.1"),
                   &first, "a.test. 3600 IN A 192.0.2.1\n");
}

static void service_records_lose_hints_and_ech(void **state)
{
    (void)state;
    assert_relayed(LDNS_RR_TYPE_HTTPS,
                   RECORDS("a.test 60 HTTPS 1 . mandatory=ech alpn=h2 ipv4hint=192.0.2.1 "
                           "ech=AAAA ipv6hint=2001:db8::1",
                           "a.test 60 HTTPS 2 . ech=AAAA"),
                   &none_dropped, "a.test. 60 IN HTTPS 1 . alpn=h2\na.test. 60 IN HTTPS 2 .\n");
}

static void other_replies_are_no_answer(void **state)
{
    const struct dns_key key = key_of("a.test", LDNS_RR_TYPE_A);
    const struct packet other = message_of("b.test", key.type, RECORDS("a.test 9 A 192.0.2.1"));
    const struct packet loop =
        message_of("a.test", key.type, RECORDS("a.test 9 CNAME b.test", "b.test 9 CNAME a.test"));
    struct dns_answer answer;

    (void)state;
    assert_int_equal(dns_answer_parse(other.bytes, other.size, &key, ID, &answer),
                     DNS_RESPONSE_UNRELATED);
    assert_int_equal(dns_answer_parse(loop.bytes, loop.size, &key, ID + 1, &answer),
                     DNS_RESPONSE_UNRELATED);
    assert_int_equal(dns_answer_parse(loop.bytes, loop.size, &key, ID, &answer),
                     DNS_RESPONSE_FAILURE);
}

static struct packet damage(struct packet message, unsigned *seed)
{
    for (int changes = rand_r(seed) % 4; changes >= 0; changes--)
        message.bytes[rand_r(seed) % message.size] = rand_r(seed) % 2 ? rand_r(seed) : 0;
    if (rand_r(seed) % 8 == 0)
        message.size = rand_r(seed) % message.size;
    return message;
}

static void damaged_messages_still_give_well_formed_replies(void **state)
{
    static const uint16_t types[] = {LDNS_RR_TYPE_A, LDNS_RR_TYPE_SRV, LDNS_RR_TYPE_HTTPS};
    unsigned seed = 1;
    size_t relayed = 0;

    (void)state;
    for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
        const struct dns_key key = key_of("a.test", types[t]);
        const struct packet asked = message_of("a.test", key.type, NULL);
        const struct packet answered =
            message_of("a.test", key.type,
                       RECORDS("a.test 9 CNAME b.test", "b.test 9 A 192.0.2.1",
                               "b.test 9 SRV 0 0 1 c.test", "b.test 9 HTTPS 1 . alpn=h2 ech=AAAA"));

        for (int i = 0; i < 5000; i++) {
            const struct packet bad_query = damage(asked, &seed);
            const struct packet bad_answer = damage(answered, &seed);
            CLEANUP(dns_answer_clear) struct dns_answer answer = {0};
            CLEANUP(dns_reply_clear) struct dns_reply reply = {0};
            CLEANUP(ldns_pkt_freep) ldns_pkt *packet = NULL;
            struct dns_query query;
            struct packet out;

            if (dns_answer_parse(bad_answer.bytes, bad_answer.size, &key, ID, &answer) ==
                DNS_RESPONSE_ANSWER) {
                assert_int_equal(dns_answer_encode(&answer, &key, &none_dropped, &reply), 0);
                assert_int_equal(dns_query_parse(asked.bytes, asked.size, &query), 0);
                relayed++;
            } else if (dns_query_parse(bad_query.bytes, bad_query.size, &query) < 0) {
                continue;
            }
            out.size = dns_reply_render(&query, &reply, 1, out.bytes, sizeof(out.bytes));
            assert_int_equal(ldns_wire2pkt(&packet, out.bytes, out.size), LDNS_STATUS_OK);
        }
    }
    assert_true(relayed > 1000);
}

static void the_cache_counts_down_and_is_bounded(void **state)
{
    CLEANUP(dns_cache_clear) struct dns_cache cache = {0};
    struct dns_key key = key_of("a.test", 0);
    uint32_t ttl;

    (void)state;
    for (key.type = 0; key.type <= DNS_CACHE_ENTRIES; key.type++)
        dns_cache_put(&cache, &key, &(struct dns_reply){0}, 60 * NS_PER_SECOND);
    key.type = 0;
    assert_null(dns_cache_find(&cache, &key, 0, &ttl));
    key.type = 1;
    assert_non_null(dns_cache_find(&cache, &key, 45 * NS_PER_SECOND, &ttl));
    assert_int_equal(ttl, 15);
    assert_null(dns_cache_find(&cache, &key, 60 * NS_PER_SECOND, &ttl));
}

static void resolv_conf_reads_as_the_c_library_does(void **state)
{
    CLEANUP(dns_resolv_conf_clear) struct dns_resolv_conf conf = {0};

    (void)state;
    dns_resolv_conf_parse("domain old.test\n#nameserver 192.0.2.9\nnameserver bad\nnameserver\n"
                          "nameserver\t2001:db8::1 # first\r\nsearch Corp.Test. . b.test",
                          &conf);
    assert_int_equal(conf.servers.count, 1);
    assert_string_equal(inet_format(&conf.servers.list[0].address).text, "2001:db8::1");
    assert_int_equal(conf.search_count, 2);
    assert_string_equal(conf.search[0], "corp.test");

    assert_int_equal(conf.unread_line, 3);

    dns_resolv_conf_parse(
        "nameserver fe80::1%\nnameserver 192.0.2.1%eth0\nnameserver 192.0.2.1:54\n"
        "nameserver fe80::1%0123456789abcdef\nnameserver ::1]:54\n"
        "nameserver fe80::1%eth0.7\r\nnameserver 2001:db8::1%2\nnameserver 127.1",
        &conf);
    assert_string_equal(name_server_format(&conf.servers.list[0]).text, "[fe80::1%eth0.7]:53");
    assert_string_equal(name_server_format(&conf.servers.list[1]).text, "[2001:db8::1]:53");
    assert_string_equal(name_server_format(&conf.servers.list[2]).text, "127.0.0.1:53");

    dns_resolv_conf_parse("", &conf);
    assert_string_equal(inet_format(&conf.servers.list[0].address).text, "127.0.0.1");
}

static void a_question_that_lies_about_its_size_is_refused(void **state)
{
    const struct dns_question sent = {.name = "a.test", .target_count = 1, .targets = {"b.test"}};
    AUTO_FREE char *payload = malloc(DNS_QUESTION_SIZE_MAX);
    const size_t size = dns_question_encode(&sent, payload);
    struct dns_question received;

    (void)state;
    assert_int_equal(dns_question_decode(payload, size, &received), 0);
    assert_string_equal(received.targets[0], "b.test");
    for (size_t shorter = 0; shorter < size; shorter++)
        assert_int_equal(dns_question_decode(payload, shorter, &received), -EBADMSG);
    assert_int_equal(dns_question_decode(payload, size + 1, &received), -EBADMSG);
    payload[size - 1] = 'x';
    assert_int_equal(dns_question_decode(payload, size, &received), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_bytes_are_escaped_and_never_plain),
        cmocka_unit_test(only_the_chain_is_relayed),
        cmocka_unit_test(dropped_addresses_are_left_out_and_the_ttl_is_capped),
        cmocka_unit_test(service_records_lose_hints_and_ech),
        cmocka_unit_test(other_replies_are_no_answer),
        cmocka_unit_test(damaged_messages_still_give_well_formed_replies),
        cmocka_unit_test(the_cache_counts_down_and_is_bounded),
        cmocka_unit_test(resolv_conf_reads_as_the_c_library_does),
        cmocka_unit_test(a_question_that_lies_about_its_size_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
