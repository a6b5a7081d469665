/* Domain names and record types as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "address.h"

#define DNS_WIRE_NAME_MAX 255

#define DNS_TYPE_A 1
#define DNS_TYPE_PTR 12
#define DNS_TYPE_AAAA 28

/* Room for a name whose every byte is escaped. */
#define DNS_TEXT_SIZE 1024

/*
 * Writes an uncompressed name in lower case, with no trailing dot; the root is ".". A byte that no
 * host name has, a dot inside a label among them, becomes \DDD, so different names stay different.
 */
void dns_name_to_text(const uint8_t *wire, size_t size, char text[DNS_TEXT_SIZE]);

/* Whether `text` is labels of a-z, 0-9, '-' and '_' within DNS's limits. No other name is allowed.
 */
bool dns_name_is_plain(const char *text);

/* The length of what stands before ".SUFFIX" in `name`, or 0 if the name does not end that way. */
size_t dns_name_stem(const char *name, const char *suffix);

/* Whether `name` is the in-addr.arpa or ip6.arpa form of one address. */
bool dns_name_is_reverse(const char *name);

/* The address that such a name stands for. False for any other name. */
bool dns_name_parse_reverse(const char *name, struct address *address);

/* Whether it is `localhost` or a name below that, which RFC 6761 keeps for loopback. */
bool dns_name_is_localhost(const char *name);

/* Whether it is a single label, or in a domain that is kept for private networks. */
bool dns_name_is_site_local(const char *name);

struct dns_type_text {
    char text[sizeof("TYPE65535")];
};

struct dns_type_text dns_type_format(uint16_t type);

/* The type is 16 bits of the workload's choosing, so only those in common use go upstream. */
bool dns_type_is_forwarded(uint16_t type);
