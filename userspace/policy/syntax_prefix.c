#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/inet.h"
#include "policy/syntax.h"

#define DIGITS "0123456789"

bool syntax_is_numeric(const char *text)
{
    size_t length = strcspn(text, "/");

    if (memchr(text, ':', length))
        return true;
    if (isdigit((unsigned char)*text) && strspn(text, DIGITS ".*") >= length)
        return true;
    if (length > 0 && text[length - 1] == '.')
        length--;

    /* No top-level domain is a number, and resolvers read such a name as an address. */
    const char *dot = memrchr(text, '.', length);
    const char *last = dot ? dot + 1 : text;
    const size_t size = length - (size_t)(last - text);

    if (strncmp(last, "0x", 2) == 0)
        return strspn(last + 2, DIGITS "abcdef") + 2 >= size;
    return size > 0 && strspn(last, DIGITS) >= size;
}

static bool has_leading_zero(const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c == '0' && isdigit((unsigned char)c[1]) && (c == text || c[-1] == '.'))
            return true;
    return false;
}

static const char *address_advice(const char *text)
{
    if (strchr(text, '%'))
        return "a rule cannot name an interface; remove the % and what follows it";
    if (strpbrk(text, "*?"))
        return "wildcards are for names; write a prefix, like 10.1.0.0/16";
    if (strchr(text, '-'))
        return "write a range as prefixes, like 10.1.0.0/16";
    if (strchr(text, ':'))
        return "write IPv6 like 2001:db8::7, and with a port like [2001:db8::7]:443";
    if (has_leading_zero(text))
        return "some programs read a leading zero as octal and others as decimal; write it without leading zeros";
    return "write four decimal numbers from 0 to 255, like 192.0.2.7";
}

static int parse_length(struct scanner *scanner, const char *at, const char *text, unsigned most,
                        unsigned *length)
{
    char *end;
    const unsigned long value = strtoul(text, &end, 10);
    struct address mask;

    if (inet_parse(text, &mask) == 0 && address_is_v4(&mask))
        return scanner_fail(scanner, at, "write a prefix length and not a netmask, like /%d",
                            __builtin_popcount(mask.words[3]));
    if (!isdigit((unsigned char)*text) || *end || value > most || has_leading_zero(text))
        return scanner_fail(
            scanner, at, "'%.40s' is not a prefix length; write a number from 0 to %u", text, most);
    *length = (unsigned)value;
    return 0;
}

int syntax_prefix(struct scanner *scanner, const char *at, const char *text, struct rule *rule)
{
    const size_t size = strcspn(text, "/");
    char spelled[WORD_SIZE];
    struct address address;

    *(char *)mempcpy(spelled, text, size) = '\0';
    if (inet_parse(spelled, &address) < 0)
        return scanner_fail(scanner, at, "'%.80s' is not an address: %s", spelled,
                            address_advice(spelled));

    const unsigned offset = strchr(spelled, ':') ? 0 : ADDRESS_V4_OFFSET_BITS;
    unsigned length = ADDRESS_BITS - offset;

    if (text[size] && parse_length(scanner, at + size + 1, text + size + 1, length, &length) < 0)
        return -EINVAL;
    rule->kind = RULE_PREFIX;
    rule->prefix = prefix_around(&address, offset + length);
    if (!address_equal(&rule->prefix.address, &address))
        return scanner_fail(
            scanner, at,
            "'%s' has host bits set; write %s for the network, or %s for the one address", text,
            prefix_format(&rule->prefix).text, inet_format(&address).text);
    return 0;
}
