#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/inet.h"
#include "policy/syntax.h"

uint8_t syntax_protocol(const char *text)
{
    static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};

    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
        if (strcmp(text, inet_format_protocol(protocols[i]).text) == 0)
            return protocols[i];
    return 0;
}

void syntax_add_protocol(struct rule *rule, uint8_t protocol)
{
    portmap_append(&rule->ports, PORT_POINT(protocol, 0), PORT_POINT(protocol, UINT16_MAX),
                   rule->action);
    if (protocol == IPPROTO_ICMP)
        portmap_append(&rule->ports, PORT_POINT(IPPROTO_ICMPV6, 0),
                       PORT_POINT(IPPROTO_ICMPV6, UINT16_MAX), rule->action);
}

/* The length of the word for every port, if that is what `text` starts with. */
static size_t any_length(const char *text)
{
    const size_t length = (size_t)(scanner_word_end(text) - text);

    if ((length == 3 && strncasecmp(text, "any", 3) == 0) || (length == 1 && *text == '*'))
        return length;
    return 0;
}

bool syntax_at_ports(struct scanner *scanner)
{
    return !scanner_at_end(scanner) &&
           (isdigit((unsigned char)*scanner->next) || any_length(scanner->next));
}

static int parse_port(struct scanner *scanner, uint16_t *port)
{
    if (scanner_at_end(scanner) || !isdigit((unsigned char)*scanner->next))
        return scanner_fail(
            scanner, scanner->next,
            "a port is missing here; write ports as numbers, like 22,443 or 8000-8999");

    const char *at = scanner->next;
    char *end;
    const unsigned long value = strtoul(at, &end, 10);
    const int shown = end - at > 20 ? 20 : (int)(end - at);

    if (value == 0 || value > UINT16_MAX)
        return scanner_fail(
            scanner, at,
            "there is no port %.*s; ports go from 1 to 65535, and 'any' is all of them", shown, at);
    if (*at == '0')
        return scanner_fail(scanner, at, "the port %.*s has a leading zero; write %lu", shown, at,
                            value);
    if (!strchr(",-/", *end) && scanner_word_end(end) != end)
        return scanner_fail(
            scanner, at, "'%.*s' is not a port; write ports as numbers, like 22,443 or 8000-8999",
            (int)MIN(scanner_word_end(at) - at, 40), at);
    scanner->next = end;
    *port = (uint16_t)value;
    return 0;
}

static bool take(struct scanner *scanner, char mark)
{
    if (scanner_at_end(scanner) || *scanner->next != mark)
        return false;
    scanner->next++;
    return true;
}

int syntax_ports(struct scanner *scanner, uint8_t protocol, struct rule *rule)
{
    const size_t any = any_length(scanner->next);

    if (any) {
        scanner->next += any;
        syntax_add_protocol(rule, protocol);
        return 0;
    }
    do {
        const char *at = scanner->next;
        uint16_t first = 0;

        if (parse_port(scanner, &first) < 0)
            return -EINVAL;

        uint16_t last = first;

        if (take(scanner, '-') && parse_port(scanner, &last) < 0)
            return -EINVAL;
        if (last < first)
            return scanner_fail(scanner, at, "the range %u-%u runs backwards; write %u-%u", first,
                                last, last, first);
        portmap_append(&rule->ports, PORT_POINT(protocol, first), PORT_POINT(protocol, last),
                       rule->action);
    } while (take(scanner, ','));
    return 0;
}

#define SPAN_TEXT_SIZE sizeof(" tcp 65534-65535")

static char *format_protocol(char *out, const struct portmap *ports, uint8_t protocol)
{
    char separator = ' ';

    for (size_t i = 0; i < ports->count; i++) {
        const uint16_t first = (uint16_t)ports->spans[i].first;
        const uint16_t last = (uint16_t)ports->spans[i].last;

        if (ports->spans[i].first >> 16 != protocol)
            continue;
        if (separator == ' ')
            out = stpcpy(stpcpy(out, " "), inet_format_protocol(protocol).text);
        if (protocol == IPPROTO_ICMP)
            break;
        if (first == 0)
            out = stpcpy(out, " any");
        else if (first == last)
            out += snprintf(out, SPAN_TEXT_SIZE, "%c%u", separator, first);
        else
            out += snprintf(out, SPAN_TEXT_SIZE, "%c%u-%u", separator, first, last);
        separator = ',';
    }
    return out;
}

char *syntax_format_ports(const struct portmap *ports)
{
    char *text = xcalloc(ports->count + 1, SPAN_TEXT_SIZE);

    if (!portmap_is_full(ports)) {
        char *out = format_protocol(text, ports, IPPROTO_TCP);

        out = format_protocol(out, ports, IPPROTO_UDP);
        format_protocol(out, ports, IPPROTO_ICMP);
    }
    return text;
}
