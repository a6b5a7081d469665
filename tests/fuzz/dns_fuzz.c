/* The first byte says who sent the rest: a workload, an upstream server or the worker. */
#include "fuzz.h"

#include "../unit/policy_text.h"
#include "base/alloc.h"
#include "base/json.h"
#include "daemon/lookups/judge.h"
#include "workers/dns/answer.h"

enum sender {
    WORKLOAD,
    UPSTREAM,
    WORKER,
    AUDITED_WORKER,
    SENDER_COUNT
};

static uint8_t rendered[DNS_MESSAGE_MAX];

static void check_reply(const struct dns_query *query, const struct dns_reply *reply, size_t limit)
{
    const size_t size = dns_reply_render(query, reply, 1, rendered, limit);
    CLEANUP(ldns_pkt_freep) ldns_pkt *packet = NULL;

    REQUIRE(size <= limit);
    REQUIRE(ldns_wire2pkt(&packet, rendered, size) == LDNS_STATUS_OK);
    REQUIRE(ldns_pkt_id(packet) == query->id);
    REQUIRE(ldns_pkt_tc(packet) || ldns_pkt_ancount(packet) == reply->record_count);
}

static void from_workload(const uint8_t *data, size_t size)
{
    struct dns_query query, upstream;
    char text[DNS_TEXT_SIZE];

    if (dns_query_parse(data, size, &query) < 0)
        return;
    check_reply(&query, &(struct dns_reply){.rcode = query.fault}, query.datagram_limit);
    if (query.fault)
        return;
    dns_name_to_text(query.key.name, query.key.name_size, text);
    if (!dns_name_is_plain(text))
        return;

    /* The name that goes upstream is the one that was judged. */
    CLEANUP(ldns_pkt_freep) ldns_pkt *packet = NULL;
    const size_t length = dns_query_render(&query.key, 1, true, rendered);

    REQUIRE(dns_query_parse(rendered, length, &upstream) == 0 && !upstream.fault);
    REQUIRE(memcmp(&upstream.key, &query.key, dns_key_size(&query.key)) == 0);
    REQUIRE(ldns_wire2pkt(&packet, rendered, length) == LDNS_STATUS_OK);

    AUTO_FREE char *sent =
        ldns_rdf2str(ldns_rr_owner(ldns_rr_list_rr(ldns_pkt_question(packet), 0)));
    AUTO_FREE char *judged = xasprintf("%s.", text);

    REQUIRE(strcmp(sent, judged) == 0);
}

/* The query is taken from the answer's own header and question, so that the two match. */
static void from_upstream(const uint8_t *data, size_t size)
{
    CLEANUP(dns_answer_clear) struct dns_answer answer = {0};
    CLEANUP(dns_reply_clear) struct dns_reply reply = {0};
    struct dns_query query;

    if (size < LDNS_HEADER_SIZE || size > sizeof(rendered))
        return;
    memcpy(rendered, data, size);
    memset(rendered + 2, 0, LDNS_HEADER_SIZE - 2);
    rendered[LDNS_QDCOUNT_OFF + 1] = 1;
    if (dns_query_parse(rendered, size < DNS_QUERY_MAX ? size : DNS_QUERY_MAX, &query) < 0 ||
        query.fault || !dns_type_is_forwarded(query.key.type) ||
        dns_answer_parse(data, size, &query.key, query.id, &answer) != DNS_RESPONSE_ANSWER)
        return;

    REQUIRE(answer.address_count <= DNS_RECORDS_MAX && answer.target_count <= DNS_TARGETS_MAX);
    REQUIRE(answer.ttl <= DNS_TTL_MAX);
    if (dns_answer_encode(&answer, &query.key, &(struct dns_address_set){{query.id}}, &reply) < 0)
        return;
    check_reply(&query, &reply, query.datagram_limit);
    check_reply(&query, &reply, DNS_MESSAGE_MAX);
}

static bool is_host(void *context, const struct address *address)
{
    (void)context;
    return address_is_loopback(address);
}

/* Whatever the worker claims, an address opens only for an allowed name, and never a guarded one.
 */
static int learn(void *policy, const char *name, const char *origin, const struct address *address,
                 uint32_t ttl)
{
    REQUIRE(dns_name_is_plain(name) && policy_decide_lookup(policy, origin ?: name).allowed);
    REQUIRE(policy_guard(address, is_host(NULL, address)) == ADDRESS_PUBLIC);
    return ttl % 7 ? 0 : ttl % 2 ? -EAGAIN : -ENOSPC;
}

/* Under audit any name may claim an address, and the policy then gives the pair no port. */
static int learn_audited(void *policy, const char *name, const char *origin,
                         const struct address *address, uint32_t ttl)
{
    const struct policy_target target = {
        .name = origin ?: name, .address = address, .is_host = is_host(NULL, address)};
    CLEANUP(portmap_clear) struct portmap ports = policy_ports(policy, &target);

    REQUIRE(dns_name_is_plain(name) && policy_guard(address, target.is_host) != ADDRESS_METADATA);
    return portmap_allows_any(&ports) ? learn(policy, name, origin, address, ttl) : 0;
}

static void report(void *context, struct record *record, size_t rule)
{
    struct evbuffer *line = evbuffer_new();

    (void)context, (void)rule;
    record_format(record, 1, "host", line);

    const size_t size = evbuffer_get_length(line);
    AUTO_JSON json_t *event = json_loadb((const char *)evbuffer_pullup(line, -1), size, 0, NULL);

    REQUIRE(json_is_object(event));
    evbuffer_free(line);
}

static void from_worker(const uint8_t *data, size_t size, bool audit)
{
    static const struct dns_resolv_conf no_search;
    static struct event_base *loop;
    static struct policy *policy;

    if (!loop) {
        loop = event_base_new();
        policy = policy_from_text("allow a.test\nallow *.b.test tcp 22\ndeny c.b.test\n");
    }

    const struct lookups_owner owner = {.context = policy,
                                        .is_host = is_host,
                                        .learn = audit ? learn_audited : learn,
                                        .report = report};
    CLEANUP(lookup_judge_clear)
    struct lookup_judge judge = {
        .owner = &owner,
        .policy = policy,
        .audit = audit,
        .reports = {.owner = &owner, .loop = loop, .search = {&no_search, &no_search}},
    };

    /* Each question follows its size, in two bytes. */
    while (size >= 2 && ldns_read_uint16(data) <= size - 2) {
        const size_t length = ldns_read_uint16(data);
        AUTO_FREE void *payload = memcpy(xcalloc(length + 1, 1), data + 2, length);
        struct dns_question question;
        struct dns_ruling ruling = {0};

        if (dns_question_decode(payload, length, &question) < 0)
            break;
        for (size_t step = 0; !lookup_judge_rule(&judge, &question, &ruling, &step, 0);)
            REQUIRE(step <= 2 * DNS_RECORDS_MAX + 1 + DNS_TARGETS_MAX);
        data += 2 + length;
        size -= 2 + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;

    const enum sender sender = data[0] % SENDER_COUNT;

    if (sender == WORKLOAD)
        from_workload(data + 1, size - 1);
    else if (sender == UPSTREAM)
        from_upstream(data + 1, size - 1);
    else
        from_worker(data + 1, size - 1, sender == AUDITED_WORKER);
    return 0;
}
