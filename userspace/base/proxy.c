#include "base/proxy.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/dns_name.h"
#include "base/inet.h"

#define SPACE " \t\r\n"
#define DIGITS "0123456789"
#define SCHEME_END "://"
#define EXAMPLE "as in http://proxy.example:3128"

/* Those of a URL that names none. The first is the only scheme that is spoken. */
static const struct {
    const char *scheme;
    uint16_t port;
} usual_ports[] = {{"http://", 80}, {"https://", 443}, {"socks", 1080}};

/* With its "://", or 0. */
static size_t scheme_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '+')
        length++;
    return strncmp(text + length, SCHEME_END, strlen(SCHEME_END)) == 0 ? length + strlen(SCHEME_END)
                                                                       : 0;
}

static size_t find_scheme(const char *text)
{
    size_t row = 0;

    while (scheme_length(text) && row < ARRAY_SIZE(usual_ports) &&
           strncasecmp(text, usual_ports[row].scheme, strlen(usual_ports[row].scheme)) != 0)
        row++;
    return row;
}

/* After the last @, since people leave @, / and # in a password unencoded. */
static const char *find_host(const char *text)
{
    const char *at = strrchr(text, '@');

    return at ? at + 1 : text + scheme_length(text);
}

/* Cuts the port and the brackets off `text`. Returns the host, or NULL. */
static char *split_host(char *text, const char **port)
{
    char *end = strchr(text, *text == '[' ? ']' : ':');

    *port = "";
    if (*text == '[') {
        if (!end || (end[1] && end[1] != ':'))
            return NULL;
        *port = end[1] ? end + 2 : "";
        *end = '\0';
        return text + 1;
    }
    /* A second colon makes it an IPv6 address. */
    if (end && !strchr(end + 1, ':')) {
        *port = end + 1;
        *end = '\0';
    }
    return text;
}

static void normalise_name(char *name)
{
    const size_t length = strlen(name);

    for (size_t i = 0; i < length; i++)
        name[i] = (char)tolower((unsigned char)name[i]);
    if (length && name[length - 1] == '.')
        name[length - 1] = '\0';
}

static bool read_number(const char *text, unsigned long most, unsigned long *number)
{
    *number = strtoul(text, NULL, 10);
    return *text && !text[strspn(text, DIGITS)] && *number <= most;
}

/* No message quotes the text: with its @ left out, a password stands where the port should. */
static int read_endpoint(const char *text, unsigned long port, struct proxy_url *url,
                         struct error *error)
{
    AUTO_FREE char *copy = xasprintf("%.*s", (int)strcspn(text, "/?#"), text);
    const char *port_text;
    struct address address;

    for (size_t length = strlen(copy); length && strchr(SPACE, copy[length - 1]);)
        copy[--length] = '\0';

    char *host = split_host(copy, &port_text);
    if (host)
        normalise_name(host);

    const bool is_address = host && inet_parse(host, &address) == 0;
    if (!is_address && (host != copy || !dns_name_is_plain(host)))
        return error_set(error, -EINVAL, "the proxy's URL needs a name or an address, " EXAMPLE);
    if (*port_text && (!read_number(port_text, UINT16_MAX, &port) || port == 0))
        return error_set(error, -EINVAL, "the port of a proxy is from 1 to 65535, " EXAMPLE);
    snprintf(url->host, sizeof(url->host), "%s", is_address ? inet_format(&address).text : host);
    url->port = (uint16_t)port;
    return 0;
}

/* A % that starts no escape stands for itself, as it does for curl. */
static int read_credentials(const char *text, const char *end, struct proxy_url *url,
                            struct error *error)
{
    const bool has_password = memchr(text, ':', (size_t)(end - text));
    size_t length = 0;

    for (; text < end; text++) {
        char byte = *text;

        if (byte == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            byte = (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        if (iscntrl((unsigned char)byte))
            return error_set(error, -EINVAL,
                             "the proxy's user or password has a control character");
        if (length == sizeof(url->credentials) - sizeof(":"))
            return error_set(error, -EINVAL, "the proxy's user and password exceed %zu bytes",
                             length);
        url->credentials[length++] = byte;
    }
    if (length && !has_password)
        url->credentials[length] = ':';
    return 0;
}

int proxy_url_parse(const char *text, struct proxy_url *url, struct error *error)
{
    text += strspn(text, SPACE);

    const size_t row = find_scheme(text);
    const char *user = text + scheme_length(text), *host = find_host(text);
    const uint16_t port = row < ARRAY_SIZE(usual_ports) ? usual_ports[row].port : 0;

    *url = (struct proxy_url){0};
    if ((host > user && read_credentials(user, host - 1, url, error) < 0) ||
        read_endpoint(host, port, url, error) < 0)
        return -EINVAL;
    if (row != 0)
        return error_set(error, -EINVAL, "only http:// proxies are supported, " EXAMPLE);
    return 0;
}

char *proxy_url_endpoint(const struct proxy_url *url)
{
    return xasprintf(strchr(url->host, ':') ? "[%s]:%u" : "%s:%u", url->host, url->port);
}

char *proxy_url_format(const struct proxy_url *url)
{
    AUTO_FREE char *endpoint = proxy_url_endpoint(url);

    return xasprintf("http://%s", endpoint);
}

char *proxy_without_credentials(const char *text)
{
    const size_t space = strspn(text, SPACE);

    return xasprintf("%.*s%s", (int)(space + scheme_length(text + space)), text,
                     find_host(text + space));
}

static bool covers_address(char *entry, const struct address *address)
{
    const char *port, *first = split_host(strsep(&entry, "/"), &port);
    unsigned long bits = ADDRESS_BITS;
    struct address network;

    if (!first || inet_parse(first, &network) < 0 ||
        address_is_v4(&network) != address_is_v4(address))
        return false;
    if (entry) {
        const unsigned long offset = strchr(first, ':') ? 0 : ADDRESS_V4_OFFSET_BITS;

        if (!read_number(entry, ADDRESS_BITS - offset, &bits))
            return false;
        bits += offset;
    }
    return memcmp(network.bytes, address->bytes, bits / 8) == 0 &&
           (bits % 8 == 0 ||
            (network.bytes[bits / 8] ^ address->bytes[bits / 8]) >> (8 - bits % 8) == 0);
}

/* "example.com" and ".example.com" are that name and all below it; "*.example.com" only those. */
static bool covers_name(char *entry, const char *name)
{
    const char *port;
    char *suffix = split_host(entry, &port);

    if (!suffix)
        return false;
    normalise_name(suffix);
    if (strncmp(suffix, "*.", 2) == 0)
        return dns_name_stem(name, suffix + 2) > 0;
    suffix += *suffix == '.';
    return *suffix && (strcmp(name, suffix) == 0 || dns_name_stem(name, suffix) > 0);
}

bool proxy_is_bypassed(const char *list, const char *host)
{
    if (!list)
        return false;

    AUTO_FREE char *entries = xstrdup(list);
    AUTO_FREE char *copy = xstrdup(host);
    const char *port;
    char *name = split_host(copy, &port), *rest = entries;
    struct address address;

    if (!name)
        return false;
    normalise_name(name);

    const bool is_address = inet_parse(name, &address) == 0;
    for (char *entry; (entry = strsep(&rest, "," SPACE));)
        if (strcmp(entry, "*") == 0 ||
            (is_address ? covers_address(entry, &address) : covers_name(entry, name)))
            return true;
    return false;
}
