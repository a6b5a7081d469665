#include "workers/dns/name.h"

#include <stdio.h>
#include <string.h>

#include "workers/dns/library.h"

#define TEXT_NAME_MAX 253

static bool is_plain_byte(uint8_t byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' ||
           byte == '_';
}

static char *append_byte(char *out, uint8_t byte)
{
    if (byte >= 'A' && byte <= 'Z')
        byte += 'a' - 'A';
    if (!is_plain_byte(byte))
        return out + snprintf(out, sizeof("\\255"), "\\%03u", byte);
    *out = (char)byte;
    return out + 1;
}

void dns_name_to_text(const uint8_t *wire, size_t size, char text[DNS_TEXT_SIZE])
{
    char *out = text;

    if (size > DNS_WIRE_NAME_MAX)
        size = DNS_WIRE_NAME_MAX;
    for (size_t at = 0; at < size && wire[at];) {
        const size_t end = at + 1 + wire[at];

        if (at)
            *out++ = '.';
        for (at++; at < end && at < size; at++)
            out = append_byte(out, wire[at]);
    }
    if (out == text)
        *out++ = '.';
    *out = '\0';
}

bool dns_name_is_plain(const char *text)
{
    size_t label = 0;
    size_t length = 0;

    for (; text[length]; length++) {
        if (text[length] == '.' && label)
            label = 0;
        else if (!is_plain_byte((uint8_t)text[length]) || ++label > LDNS_MAX_LABELLEN)
            return false;
    }
    return label && length <= TEXT_NAME_MAX;
}

size_t dns_name_stem(const char *name, const char *suffix)
{
    const size_t length = strlen(name);
    const size_t tail = strlen(suffix) + 1;

    if (length <= tail || name[length - tail] != '.')
        return 0;
    return strcmp(name + length - tail + 1, suffix) == 0 ? length - tail : 0;
}

/* Whether `name` is `count` labels of at most `width` of `digits`, and then `zone`. */
static bool is_numbered(const char *name, int count, size_t width, const char *digits,
                        const char *zone)
{
    for (int i = 0; i < count; i++) {
        const size_t length = strspn(name, digits);

        if (!length || length > width || name[length] != '.')
            return false;
        name += length + 1;
    }
    return strcmp(name, zone) == 0;
}

bool dns_name_is_reverse(const char *name)
{
    return is_numbered(name, 4, 3, "0123456789", "in-addr.arpa") ||
           is_numbered(name, 32, 1, "0123456789abcdef", "ip6.arpa");
}

struct dns_type_text dns_type_format(uint16_t type)
{
    const ldns_rr_descriptor *known =
        libldns_load(&(struct error){0}) < 0 ? NULL : ldns_rr_descript(type);
    struct dns_type_text out;

    if (type == LDNS_RR_TYPE_ANY)
        return (struct dns_type_text){"ANY"};
    if (known && known->_type == type && known->_name && strlen(known->_name) < sizeof(out.text))
        snprintf(out.text, sizeof(out.text), "%s", known->_name);
    else
        snprintf(out.text, sizeof(out.text), "TYPE%u", type);
    return out;
}

bool dns_type_is_forwarded(uint16_t type)
{
    switch (type) {
    case LDNS_RR_TYPE_A:
    case LDNS_RR_TYPE_AAAA:
    case LDNS_RR_TYPE_CAA:
    case LDNS_RR_TYPE_CNAME:
    case LDNS_RR_TYPE_HTTPS:
    case LDNS_RR_TYPE_MX:
    case LDNS_RR_TYPE_NS:
    case LDNS_RR_TYPE_PTR:
    case LDNS_RR_TYPE_SOA:
    case LDNS_RR_TYPE_SRV:
    case LDNS_RR_TYPE_SSHFP:
    case LDNS_RR_TYPE_SVCB:
    case LDNS_RR_TYPE_TXT:
        return true;
    default:
        return false;
    }
}
