#include "workers/dns/query.h"

#include <string.h>
#include <sys/param.h>

#define RCODE_HEADER_BITS 4

struct dns_key dns_key_make(const ldns_rdf *name, uint16_t type)
{
    const uint8_t *bytes = ldns_rdf_data(name);
    struct dns_key key = {.type = type, .name_size = MIN(ldns_rdf_size(name), sizeof(key.name))};

    /* A label's length is below 'A', so it passes unchanged. */
    for (size_t i = 0; i < key.name_size; i++)
        key.name[i] = bytes[i] >= 'A' && bytes[i] <= 'Z' ? bytes[i] + ('a' - 'A') : bytes[i];
    return key;
}

/* Returns the query's fault. */
static uint8_t read_question(const ldns_pkt *packet, struct dns_query *query)
{
    const ldns_rr_list *questions = ldns_pkt_question(packet);

    if (ldns_rr_list_rr_count(questions) != 1)
        return LDNS_RCODE_FORMERR;

    const ldns_rr *question = ldns_rr_list_rr(questions, 0);
    const ldns_rdf *name = ldns_rr_owner(question);

    if (ldns_rdf_size(name) > DNS_WIRE_NAME_MAX)
        return LDNS_RCODE_FORMERR;
    query->key = dns_key_make(name, ldns_rr_get_type(question));
    memcpy(query->spelling, ldns_rdf_data(name), query->key.name_size);
    query->class = ldns_rr_get_class(question);
    query->has_edns = ldns_pkt_edns(packet);
    query->datagram_limit =
        MIN(MAX(ldns_pkt_edns_udp_size(packet), LDNS_MIN_BUFLEN), DNS_DATAGRAM_MAX);

    if (query->opcode != LDNS_PACKET_QUERY)
        return LDNS_RCODE_NOTIMPL;
    if (ldns_pkt_edns_version(packet))
        return DNS_RCODE_BADVERS;
    return query->class == LDNS_RR_CLASS_IN ? LDNS_RCODE_NOERROR : LDNS_RCODE_REFUSED;
}

int dns_query_parse(const uint8_t *message, size_t size, struct dns_query *query)
{
    CLEANUP(ldns_pkt_freep) ldns_pkt *packet = NULL;

    *query = (struct dns_query){.fault = LDNS_RCODE_FORMERR, .datagram_limit = LDNS_MIN_BUFLEN};
    if (size < LDNS_HEADER_SIZE || LDNS_QR_WIRE(message))
        return -EBADMSG;
    query->id = LDNS_ID_WIRE(message);
    query->opcode = LDNS_OPCODE_WIRE(message);
    query->wants_recursion = LDNS_RD_WIRE(message);
    if (ldns_wire2pkt(&packet, message, size) == LDNS_STATUS_OK)
        query->fault = read_question(packet, query);
    return 0;
}

void dns_reply_clear(struct dns_reply *reply)
{
    free(reply->records);
    free(reply->ttl_offsets);
    *reply = (struct dns_reply){0};
}

static uint8_t *put_u16(uint8_t *out, uint16_t value)
{
    ldns_write_uint16(out, value);
    return out + sizeof(value);
}

/* The flags are left clear. */
static uint8_t *put_header(uint8_t *out, uint16_t id, bool question, uint16_t answers, bool edns)
{
    const uint16_t words[] = {id, 0, question, answers, 0, edns};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        out = put_u16(out, words[i]);
    return out;
}

static uint8_t *put_question(uint8_t *out, const struct dns_key *key, const uint8_t *spelling,
                             uint16_t class)
{
    return put_u16(put_u16(mempcpy(out, spelling, key->name_size), key->type), class);
}

static uint8_t *put_opt(uint8_t *out, uint8_t rcode)
{
    *out++ = 0; /* the root */
    out = put_u16(put_u16(out, LDNS_RR_TYPE_OPT), DNS_DATAGRAM_MAX);
    *out++ = rcode >> RCODE_HEADER_BITS;
    *out++ = 0;                         /* the version */
    return put_u16(put_u16(out, 0), 0); /* no flags and no options */
}

size_t dns_reply_render(const struct dns_query *query, const struct dns_reply *reply, uint32_t ttl,
                        uint8_t *out, size_t limit)
{
    const size_t frame = LDNS_HEADER_SIZE + query->key.name_size + 2 * sizeof(uint16_t) +
                         (query->has_edns ? DNS_OPT_SIZE : 0);
    const bool fits = frame + reply->size <= limit;
    const uint16_t count = fits ? reply->record_count : 0;
    uint8_t *end = put_header(out, query->id, query->key.name_size, count, query->has_edns);

    out[2] = LDNS_QR_MASK | query->opcode << LDNS_OPCODE_SHIFT | (fits ? 0 : LDNS_TC_MASK) |
             (query->wants_recursion ? LDNS_RD_MASK : 0);
    out[3] = LDNS_RA_MASK | (reply->rcode & LDNS_RCODE_MASK);
    if (query->key.name_size)
        end = put_question(end, &query->key, query->spelling, query->class);
    if (count) {
        memcpy(end, reply->records, reply->size);
        for (size_t i = 0; i < count; i++)
            ldns_write_uint32(end + reply->ttl_offsets[i], ttl);
        end += reply->size;
    }
    if (query->has_edns)
        end = put_opt(end, reply->rcode);
    return (size_t)(end - out);
}

size_t dns_query_render(const struct dns_key *key, uint16_t id, bool edns, uint8_t *out)
{
    uint8_t *end = put_header(out, id, true, 0, edns);

    LDNS_RD_SET(out);
    end = put_question(end, key, key->name, LDNS_RR_CLASS_IN);
    if (edns)
        end = put_opt(end, 0);
    return (size_t)(end - out);
}
