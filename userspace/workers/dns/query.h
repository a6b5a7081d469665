/* The workload's side of a lookup: its query, and the reply that it gets. Pure functions. */
#pragma once

#include <stdbool.h> /* before ldns, which would define its own */

#include <ldns/ldns.h>

#include "base/cleanup.h"
#include "base/dns_name.h"

#define DNS_QUERY_MAX 2048
#define DNS_MESSAGE_MAX 65535

/* The largest datagram that is safe from fragmentation. */
#define DNS_DATAGRAM_MAX 1232
#define DNS_OPT_SIZE 11
#define DNS_RCODE_BADVERS 16

DEFINE_CLEANUP(ldns_pkt *, ldns_pkt_free)

/* Has no implicit padding, and its first dns_key_size() bytes identify it. */
struct dns_key {
    uint16_t type;
    uint8_t name_size;
    uint8_t name[DNS_WIRE_NAME_MAX]; /* uncompressed, in lower case */
};

static inline size_t dns_key_size(const struct dns_key *key)
{
    return offsetof(struct dns_key, name) + key->name_size;
}

struct dns_key dns_key_make(const ldns_rdf *name, uint16_t type);

struct dns_query {
    struct dns_key key;                  /* with no name if the message had no one question */
    uint8_t spelling[DNS_WIRE_NAME_MAX]; /* the name in the client's own case */
    uint8_t opcode;
    uint8_t fault; /* the response code for a query that cannot be served, else 0 */
    uint16_t id;
    uint16_t class;
    uint16_t datagram_limit;
    bool wants_recursion;
    bool has_edns;
};

/* Returns -EBADMSG for what deserves no reply: less than a header, or itself a reply. */
int dns_query_parse(const uint8_t *message, size_t size, struct dns_query *query);

/* What follows the question in a reply. Its compression pointers hold for any case of the name. */
struct dns_reply {
    uint8_t rcode;
    uint16_t record_count;
    uint16_t size;
    uint8_t *records;
    uint16_t *ttl_offsets; /* one for each record */
};

void dns_reply_clear(struct dns_reply *reply);

/*
 * Writes the reply with `ttl` on every record, or marked as truncated and with no record if it
 * exceeds `limit`, which is at least 512. Returns its size.
 */
size_t dns_reply_render(const struct dns_query *query, const struct dns_reply *reply, uint32_t ttl,
                        uint8_t *out, size_t limit);

/* Writes a query that holds nothing but `key` and `id`. Returns its size, which is below 512. */
size_t dns_query_render(const struct dns_key *key, uint16_t id, bool edns, uint8_t *out);
