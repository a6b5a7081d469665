#include "workers/relay/fields.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/dns_name.h"
#include "base/inet.h"

struct name {
    const char *text;
    size_t length;
};

#define NAME(text)                                                                                 \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

static const struct name method_overrides[] = {
    NAME("x-http-method-override"),
    NAME("x-http-method"),
    NAME("x-method-override"),
};

static const struct name path_overrides[] = {NAME("x-original-url"), NAME("x-rewrite-url")};

static const struct name head_only[] = {
    NAME("host"),       NAME("content-length"), NAME("transfer-encoding"),
    NAME("connection"), NAME("upgrade"),        NAME("proxy-authorization"),
};

static char lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

bool fields_is_spelling(const char *known, const char *name, size_t length)
{
    for (size_t i = length; i-- > 0;)
        if ((name[i] == '_' || name[i] == '.' ? '-' : lower(name[i])) != known[i] &&
            lower(name[i]) != known[i])
            return false;
    return true;
}

static bool is_among(const struct name *known, size_t count, const char *name, size_t length)
{
    for (size_t i = 0; i < count; i++)
        if (length == known[i].length && fields_is_spelling(known[i].text, name, length))
            return true;
    return false;
}

bool fields_overrides_method(const char *name, size_t length)
{
    return is_among(method_overrides, ARRAY_SIZE(method_overrides), name, length);
}

void fields_note_override(struct gate_request *request, const char *name, size_t length)
{
    if (fields_overrides_method(name, length))
        request->has_override = true;
    if (is_among(path_overrides, ARRAY_SIZE(path_overrides), name, length))
        request->has_path_override = true;
}

bool fields_may_trail(const char *name, size_t length)
{
    return !is_among(head_only, ARRAY_SIZE(head_only), name, length) &&
           !fields_overrides_method(name, length) &&
           !is_among(path_overrides, ARRAY_SIZE(path_overrides), name, length);
}

/* Takes nothing, or a colon and digits, of which there may be none. */
static bool parse_port(const char *text, const char *end, uint16_t *port)
{
    unsigned value = 0;

    if (text < end && *text++ != ':')
        return false;
    if (text == end)
        return true;
    for (; text < end; text++) {
        if (*text < '0' || *text > '9')
            return false;
        value = value * 10 + (*text - '0');
        if (value > UINT16_MAX)
            return false;
    }
    *port = value;
    return true;
}

static bool copy_host(const char *text, size_t length, char host[NAME_SIZE])
{
    if (length >= NAME_SIZE || memchr(text, '\0', length))
        return false;
    for (size_t i = 0; i < length; i++)
        host[i] = lower(text[i]);
    host[length] = '\0';
    return true;
}

static bool parse_bracketed(const char *text, size_t length, char host[NAME_SIZE], uint16_t *port)
{
    const char *bracket = memchr(text, ']', length);
    struct address address;

    return bracket && copy_host(text + 1, bracket - text - 1, host) && strchr(host, ':') &&
           inet_parse(host, &address) == 0 && parse_port(bracket + 1, text + length, port);
}

bool fields_parse_authority(const char *text, size_t length, char host[NAME_SIZE], uint16_t *port)
{
    if (!length)
        return false;
    if (text[0] == '[')
        return parse_bracketed(text, length, host, port);

    const char *end = memchr(text, ':', length) ?: text + length;
    const bool has_dot = end > text && end[-1] == '.';

    return copy_host(text, end - text - has_dot, host) && dns_name_is_plain(host) &&
           parse_port(end, text + length, port);
}
