#include "workers/dns/answer.h"

#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/inet.h"

#define CHAIN_MAX 16
#define NEGATIVE_TTL_MAX 30

/* Positions among a record's fields. */
#define SOA_MINIMUM 6
#define SRV_TARGET 3
#define SVCB_PARAMETERS 2

/* RFC 9460, section 14.3.2. */
enum svcb_key {
    SVCB_MANDATORY = 0,
    SVCB_IPV4_HINT = 4,
    SVCB_ECH = 5,
    SVCB_IPV6_HINT = 6,
};

static bool is_address(const ldns_rr *record)
{
    return ldns_rr_get_type(record) == LDNS_RR_TYPE_A ||
           ldns_rr_get_type(record) == LDNS_RR_TYPE_AAAA;
}

/* ldns accepts a record that ends before its last field. */
static bool matches(const ldns_rr *record, const ldns_rdf *owner, uint16_t type)
{
    return ldns_rr_get_type(record) == type && ldns_rr_get_class(record) == LDNS_RR_CLASS_IN &&
           ldns_rr_rd_count(record) >= MAX(1, ldns_rr_descriptor_minimum(ldns_rr_descript(type))) &&
           ldns_dname_compare(ldns_rr_owner(record), owner) == 0;
}

static bool same_data(const ldns_rr *a, const ldns_rr *b)
{
    if (ldns_rr_get_type(a) != ldns_rr_get_type(b) || ldns_rr_rd_count(a) != ldns_rr_rd_count(b))
        return false;
    for (size_t i = 0; i < ldns_rr_rd_count(a); i++)
        if (ldns_rdf_compare(ldns_rr_rdf(a, i), ldns_rr_rdf(b, i)) != 0)
            return false;
    return true;
}

static unsigned hash_data(const ldns_rr *record)
{
    unsigned sum = 0, hash;

    for (size_t i = 0; i < ldns_rr_rd_count(record); i++) {
        const ldns_rdf *field = ldns_rr_rdf(record, i);

        HASH_VALUE(ldns_rdf_data(field), ldns_rdf_size(field), hash);
        sum = sum * 31 + hash;
    }
    return sum;
}

/* `hashes` has one for each kept record, and gains this one's. They spare a million comparisons. */
static bool is_duplicate(const struct dns_answer *answer, const ldns_rr *record, unsigned *hashes)
{
    const size_t count = ldns_rr_list_rr_count(answer->records);

    hashes[count] = hash_data(record);
    for (size_t i = 0; i < count; i++)
        if (hashes[i] == hashes[count] && same_data(ldns_rr_list_rr(answer->records, i), record))
            return true;
    return false;
}

/*
 * Hints would lead a client to addresses that no lookup opened, and ECH would hide the server's
 * name. The list of mandatory keys goes too, since it may name them.
 */
static void strip_service_parameters(ldns_rr *record)
{
    ldns_rdf *parameters = ldns_rr_rdf(record, SVCB_PARAMETERS);
    const size_t header = 2 * sizeof(uint16_t);
    size_t kept = 0;

    if (!parameters)
        return;

    uint8_t *bytes = ldns_rdf_data(parameters);

    for (size_t at = 0; at + header <= ldns_rdf_size(parameters);) {
        const uint16_t key = ldns_read_uint16(bytes + at);
        const size_t size = header + ldns_read_uint16(bytes + at + sizeof(key));

        if (at + size > ldns_rdf_size(parameters))
            break;
        if (key != SVCB_MANDATORY && key != SVCB_IPV4_HINT && key != SVCB_ECH &&
            key != SVCB_IPV6_HINT) {
            memmove(bytes + kept, bytes + at, size);
            kept += size;
        }
        at += size;
    }
    ldns_rdf_set_size(parameters, kept);
}

static void limit_ttl(struct dns_answer *answer, uint32_t ttl)
{
    /* RFC 2181, section 8: with the top bit set, it counts as zero. */
    answer->ttl = MIN(answer->ttl, ttl > INT32_MAX ? 0 : ttl);
}

static void add_address(struct dns_answer *answer, const ldns_rr *record)
{
    APPEND(answer->addresses, answer->address_count,
           inet_from_bytes(ldns_rr_get_type(record) == LDNS_RR_TYPE_A ? AF_INET : AF_INET6,
                           ldns_rdf_data(ldns_rr_rdf(record, 0))));
}

static void keep(struct dns_answer *answer, const ldns_rr *original)
{
    const ldns_rr_type type = ldns_rr_get_type(original);
    const bool has_target = type == LDNS_RR_TYPE_CNAME || type == LDNS_RR_TYPE_SRV;

    if (ldns_rr_list_rr_count(answer->records) == DNS_RECORDS_MAX ||
        (has_target && answer->target_count == DNS_TARGETS_MAX))
        return;

    ldns_rr *record = ldns_rr_clone(original);

    if (!record || !ldns_rr_list_push_rr(answer->records, record))
        abort(); /* out of memory */
    limit_ttl(answer, ldns_rr_ttl(record));
    if (has_target)
        answer->targets[answer->target_count++] =
            ldns_rr_rdf(record, type == LDNS_RR_TYPE_SRV ? SRV_TARGET : 0);
    else if (type == LDNS_RR_TYPE_HTTPS || type == LDNS_RR_TYPE_SVCB)
        strip_service_parameters(record);
    else if (is_address(record))
        add_address(answer, record);
}

static const ldns_rr *find(const ldns_rr_list *records, const ldns_rdf *owner, uint16_t type)
{
    for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++)
        if (matches(ldns_rr_list_rr(records, i), owner, type))
            return ldns_rr_list_rr(records, i);
    return NULL;
}

/* Returns the name at the chain's end, or NULL if the chain loops or is too long. */
static const ldns_rdf *follow_chain(const ldns_rr_list *records, const ldns_rdf *name,
                                    struct dns_answer *answer)
{
    for (int links = 0; links <= CHAIN_MAX; links++) {
        const ldns_rr *link = find(records, name, LDNS_RR_TYPE_CNAME);

        if (!link)
            return name;
        keep(answer, link);
        name = ldns_rr_rdf(link, 0);
    }
    return NULL;
}

/* RFC 2308: an absence lasts as long as the zone's SOA record says, and without one not at all. */
static uint32_t negative_ttl(const ldns_rr_list *authority)
{
    for (size_t i = 0; i < ldns_rr_list_rr_count(authority); i++) {
        const ldns_rr *record = ldns_rr_list_rr(authority, i);

        if (matches(record, ldns_rr_owner(record), LDNS_RR_TYPE_SOA))
            return MIN(MIN(ldns_rr_ttl(record), NEGATIVE_TTL_MAX),
                       ldns_rdf2native_int32(ldns_rr_rdf(record, SOA_MINIMUM)));
    }
    return 0;
}

/* Some clients would use such an address, so its loss deserves an event. */
static void find_stray(const ldns_rr_list *records, uint16_t type, struct dns_answer *answer)
{
    for (size_t i = 0; i < ldns_rr_list_rr_count(records) && !answer->has_stray; i++) {
        const ldns_rr *record = ldns_rr_list_rr(records, i);

        answer->has_stray = is_address(record) && matches(record, ldns_rr_owner(record), type);
        if (answer->has_stray)
            add_address(answer, record);
    }
}

static enum dns_response extract(const ldns_pkt *packet, uint16_t type, struct dns_answer *answer)
{
    const ldns_rr_list *records = ldns_pkt_answer(packet);
    const ldns_rdf *name = ldns_rr_owner(ldns_rr_list_rr(ldns_pkt_question(packet), 0));

    *answer = (struct dns_answer){
        .rcode = ldns_pkt_get_rcode(packet), .ttl = DNS_TTL_MAX, .records = ldns_rr_list_new()};
    if (type != LDNS_RR_TYPE_CNAME)
        name = follow_chain(records, name, answer);
    if (!name) {
        dns_answer_clear(answer);
        return DNS_RESPONSE_FAILURE;
    }

    const size_t links = ldns_rr_list_rr_count(answer->records);
    unsigned hashes[DNS_RECORDS_MAX + 1] = {0};

    for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++) {
        const ldns_rr *record = ldns_rr_list_rr(records, i);

        if (matches(record, name, type) && !is_duplicate(answer, record, hashes))
            keep(answer, record);
    }
    if (ldns_rr_list_rr_count(answer->records) == links) {
        limit_ttl(answer, negative_ttl(ldns_pkt_authority(packet)));
        find_stray(records, type, answer);
    }
    return DNS_RESPONSE_ANSWER;
}

/* Takes `data`. */
static void keep_made(struct dns_answer *answer, const struct dns_key *key, ldns_rdf *data)
{
    ldns_rr *record = ldns_rr_new_frm_type(key->type);

    if (!record || !data)
        abort(); /* out of memory */
    ldns_rr_set_owner(record, ldns_dname_new_frm_data(key->name_size, key->name));
    ldns_rr_set_rdf(record, data, 0);
    keep(answer, record);
    ldns_rr_free(record);
}

void dns_answer_make(const struct dns_key *key, const struct dns_ruling *ruling,
                     struct dns_answer *answer)
{
    *answer = (struct dns_answer){.records = ldns_rr_list_new()};
    for (size_t i = 0; i < ruling->neighbours.count; i++) {
        const struct address *address = &ruling->neighbours.list[i];
        const bool is_v4 = address_is_v4(address);
        const size_t size = is_v4 ? LDNS_IP4ADDRLEN : LDNS_IP6ADDRLEN;

        if (key->type == (is_v4 ? LDNS_RR_TYPE_A : LDNS_RR_TYPE_AAAA))
            keep_made(answer, key,
                      ldns_rdf_new_frm_data(is_v4 ? LDNS_RDF_TYPE_A : LDNS_RDF_TYPE_AAAA, size,
                                            address->bytes + LDNS_IP6ADDRLEN - size));
    }
    if (key->type == LDNS_RR_TYPE_PTR && dns_name_is_plain(ruling->pointer))
        keep_made(answer, key, ldns_dname_new_frm_str(ruling->pointer));
}

static bool repeats_question(const ldns_pkt *packet, const struct dns_key *key)
{
    if (ldns_rr_list_rr_count(ldns_pkt_question(packet)) != 1)
        return false;

    const ldns_rr *question = ldns_rr_list_rr(ldns_pkt_question(packet), 0);
    const struct dns_key echo = dns_key_make(ldns_rr_owner(question), ldns_rr_get_type(question));

    return ldns_rr_get_class(question) == LDNS_RR_CLASS_IN &&
           memcmp(&echo, key, dns_key_size(key)) == 0;
}

enum dns_response dns_answer_parse(const uint8_t *message, size_t size, const struct dns_key *key,
                                   uint16_t id, struct dns_answer *answer)
{
    CLEANUP(ldns_pkt_freep) ldns_pkt *packet = NULL;

    if (size < LDNS_HEADER_SIZE || !LDNS_QR_WIRE(message) || LDNS_ID_WIRE(message) != id)
        return DNS_RESPONSE_UNRELATED;

    /* These are judged by the header alone: they may be cut anywhere, or lack the question. */
    const uint8_t rcode = LDNS_RCODE_WIRE(message);

    if (LDNS_TC_WIRE(message))
        return DNS_RESPONSE_TRUNCATED;
    if (rcode == LDNS_RCODE_FORMERR || rcode == LDNS_RCODE_NOTIMPL)
        return DNS_RESPONSE_NO_EDNS;
    if (rcode != LDNS_RCODE_NOERROR && rcode != LDNS_RCODE_NXDOMAIN)
        return DNS_RESPONSE_FAILURE;

    if (ldns_wire2pkt(&packet, message, size) != LDNS_STATUS_OK ||
        ldns_pkt_edns_extended_rcode(packet))
        return DNS_RESPONSE_FAILURE;
    if (!repeats_question(packet, key))
        return DNS_RESPONSE_UNRELATED;
    return extract(packet, key->type, answer);
}

void dns_answer_clear(struct dns_answer *answer)
{
    ldns_rr_list_deep_free(answer->records);
    free(answer->addresses);
    *answer = (struct dns_answer){0};
}

static ldns_pkt *build_packet(const struct dns_answer *answer, const struct dns_key *key,
                              const struct dns_address_set *dropped)
{
    ldns_pkt *packet = ldns_pkt_query_new(ldns_dname_new_frm_data(key->name_size, key->name),
                                          key->type, LDNS_RR_CLASS_IN, 0);
    size_t addresses = 0;

    for (size_t i = 0; packet && i < ldns_rr_list_rr_count(answer->records); i++) {
        const ldns_rr *record = ldns_rr_list_rr(answer->records, i);

        if (is_address(record) && dns_address_set_has(dropped, addresses++))
            continue;
        ldns_pkt_push_rr(packet, LDNS_SECTION_ANSWER, ldns_rr_clone(record));
    }
    return packet;
}

/* Finds each record's TTL, so that a cached reply can count down without being encoded again. */
static int locate_ttls(const uint8_t *wire, size_t size, size_t start, struct dns_reply *reply)
{
    size_t at = start;

    for (size_t i = 0; i < reply->record_count; i++) {
        ldns_rdf *owner = NULL;

        if (ldns_wire2dname(&owner, wire, size, &at) != LDNS_STATUS_OK)
            return -EMSGSIZE;
        ldns_rdf_deep_free(owner);
        at += 2 * sizeof(uint16_t); /* the type and the class */
        reply->ttl_offsets[i] = at - start;
        at += sizeof(uint32_t);
        if (at + sizeof(uint16_t) > size)
            return -EMSGSIZE;
        at += sizeof(uint16_t) + ldns_read_uint16(wire + at);
    }
    return 0;
}

int dns_answer_encode(const struct dns_answer *answer, const struct dns_key *key,
                      const struct dns_address_set *dropped, struct dns_reply *reply)
{
    CLEANUP(ldns_pkt_freep) ldns_pkt *packet = build_packet(answer, key, dropped);
    const size_t start = LDNS_HEADER_SIZE + key->name_size + 2 * sizeof(uint16_t);
    AUTO_FREE uint8_t *wire = NULL;
    size_t size = 0;

    if (!packet || ldns_pkt2wire(&wire, packet, &size) != LDNS_STATUS_OK || size < start ||
        size > DNS_MESSAGE_MAX - DNS_OPT_SIZE)
        return -EMSGSIZE;
    *reply = (struct dns_reply){
        .rcode = answer->rcode,
        .record_count = ldns_pkt_ancount(packet),
        .size = size - start,
        .records = memcpy(xcalloc(size - start, 1), wire + start, size - start),
        .ttl_offsets = xcalloc(ldns_pkt_ancount(packet), sizeof(uint16_t)),
    };

    const int result = locate_ttls(wire, size, start, reply);

    if (result < 0)
        dns_reply_clear(reply);
    return result;
}
