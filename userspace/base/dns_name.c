#include "base/dns_name.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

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
        else if (!is_plain_byte((uint8_t)text[length]) || ++label > NS_MAXLABEL)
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

bool dns_name_parse_reverse(const char *name, struct address *address)
{
    const bool is_v4 = dns_name_stem(name, "in-addr.arpa");
    const int labels = is_v4 ? 4 : 32, bits = is_v4 ? 8 : 4;

    if (!dns_name_is_reverse(name))
        return false;
    *address = is_v4 ? address_from_v4(0) : (struct address){0};
    for (int i = 0; i < labels; i++, name = strchr(name, '.') + 1) {
        const unsigned long value = strtoul(name, NULL, is_v4 ? 10 : 16);

        if (value > UINT8_MAX)
            return false;
        address->bytes[sizeof(address->bytes) - 1 - i * bits / 8] |= value << i * bits % 8;
    }
    return true;
}

bool dns_name_is_localhost(const char *name)
{
    return strcmp(name, "localhost") == 0 || dns_name_stem(name, "localhost");
}

bool dns_name_is_site_local(const char *name)
{
    static const char *const domains[] = {"internal", "local", "lan", "home.arpa", "localhost"};

    for (size_t i = 0; i < ARRAY_SIZE(domains); i++)
        if (strcmp(name, domains[i]) == 0 || dns_name_stem(name, domains[i]))
            return true;
    return !strchr(name, '.');
}

struct known_type {
    uint16_t number;
    char name[sizeof(struct dns_type_text)];
};

/* clang-format off */
static const struct known_type forwarded_types[] = {
    {1, "A"}, {2, "NS"}, {5, "CNAME"}, {6, "SOA"}, {12, "PTR"}, {15, "MX"}, {16, "TXT"},
    {28, "AAAA"}, {33, "SRV"}, {44, "SSHFP"}, {64, "SVCB"}, {65, "HTTPS"}, {257, "CAA"},
};

static const struct known_type other_types[] = {
    {3, "MD"}, {4, "MF"}, {7, "MB"}, {8, "MG"}, {9, "MR"}, {10, "NULL"}, {11, "WKS"}, {13, "HINFO"},
    {14, "MINFO"}, {17, "RP"}, {18, "AFSDB"}, {19, "X25"}, {20, "ISDN"}, {21, "RT"}, {22, "NSAP"},
    {23, "NSAP-PTR"}, {24, "SIG"}, {25, "KEY"}, {26, "PX"}, {27, "GPOS"}, {29, "LOC"}, {30, "NXT"},
    {31, "EID"}, {32, "NIMLOC"}, {34, "ATMA"}, {35, "NAPTR"}, {36, "KX"}, {37, "CERT"}, {38, "A6"},
    {39, "DNAME"}, {40, "SINK"}, {41, "OPT"}, {42, "APL"}, {43, "DS"}, {45, "IPSECKEY"},
    {46, "RRSIG"}, {47, "NSEC"}, {48, "DNSKEY"}, {49, "DHCID"}, {50, "NSEC3"}, {52, "TLSA"},
    {53, "SMIMEA"}, {55, "HIP"}, {58, "TALINK"}, {59, "CDS"}, {60, "CDNSKEY"}, {62, "CSYNC"},
    {63, "ZONEMD"}, {99, "SPF"}, {104, "NID"}, {105, "L32"}, {106, "L64"}, {107, "LP"},
    {108, "EUI48"}, {109, "EUI64"}, {249, "TKEY"}, {250, "TSIG"}, {251, "IXFR"}, {252, "AXFR"},
    {253, "MAILB"}, {254, "MAILA"}, {255, "ANY"}, {256, "URI"}, {32769, "DLV"},
};
/* clang-format on */

static const char *find_type(const struct known_type *types, size_t count, uint16_t type)
{
    for (size_t i = 0; i < count; i++)
        if (types[i].number == type)
            return types[i].name;
    return NULL;
}

struct dns_type_text dns_type_format(uint16_t type)
{
    const char *name = find_type(forwarded_types, ARRAY_SIZE(forwarded_types), type)
                           ?: find_type(other_types, ARRAY_SIZE(other_types), type);
    struct dns_type_text out;

    if (name)
        memcpy(out.text, name, sizeof(out.text));
    else
        snprintf(out.text, sizeof(out.text), "TYPE%u", type);
    return out;
}

bool dns_type_is_forwarded(uint16_t type)
{
    return find_type(forwarded_types, ARRAY_SIZE(forwarded_types), type);
}
