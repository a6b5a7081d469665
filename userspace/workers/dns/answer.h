/* An upstream server's answer, cut down to what the question asked for. Pure functions. */
#pragma once

#include "api/dns_messages.h"
#include "workers/dns/query.h"

struct dns_answer {
    uint8_t rcode;
    uint32_t ttl;          /* the least on the chain; 0 if the answer must not be kept */
    ldns_rr_list *records; /* the CNAME chain in order, then the records at its end */
    struct address *addresses;
    size_t address_count;
    bool has_stray; /* `records` has no address, and the one above is of a name that is off the
                       chain */
    const ldns_rdf *targets[DNS_TARGETS_MAX]; /* point into `records` */
    size_t target_count;
};

enum dns_response {
    DNS_RESPONSE_ANSWER,    /* the only one that fills `answer` */
    DNS_RESPONSE_UNRELATED, /* not a reply to this query */
    DNS_RESPONSE_TRUNCATED,
    DNS_RESPONSE_NO_EDNS, /* the server may be one that predates EDNS */
    DNS_RESPONSE_FAILURE,
};

enum dns_response dns_answer_parse(const uint8_t *message, size_t size, const struct dns_key *key,
                                   uint16_t id, struct dns_answer *answer);

/* An answer, not to be cached, with the ruling's addresses or name, where they have the key's type.
 */
void dns_answer_make(const struct dns_key *key, const struct dns_ruling *ruling,
                     struct dns_answer *answer);

void dns_answer_clear(struct dns_answer *answer);

/* Encodes the answer without the `dropped` addresses. Returns 0 or -EMSGSIZE. */
int dns_answer_encode(const struct dns_answer *answer, const struct dns_key *key,
                      const struct dns_address_set *dropped, struct dns_reply *reply);
