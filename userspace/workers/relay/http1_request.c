#include "workers/relay/http1_request.h"

#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "workers/relay/fields.h"

/* Beyond this, a server that counts in doubles or with a sign would get another number. */
#define CONTENT_LENGTH_MAX (UINT64_C(1) << 53)

static const char *examine_framing(const struct http1_reader *reader)
{
    const struct http1_section *head = &reader->head;
    const char *coding = http1_section_find(head, HTTP1_TRANSFER_ENCODING);

    if (coding && (head->counts[HTTP1_TRANSFER_ENCODING] > 1 || strcasecmp(coding, "chunked") ||
                   reader->framing != HTTP1_BY_CHUNKS))
        return "Transfer-Encoding is not just `chunked`";
    if (coding && reader->is_1_0)
        return "HTTP/1.0 has no Transfer-Encoding";
    if (reader->content_length > CONTENT_LENGTH_MAX)
        return "Content-Length is too large";

    /* A proxy in front of the server would remove the field. */
    if (http1_section_lists(head, HTTP1_CONNECTION, "host") ||
        http1_section_lists(head, HTTP1_CONNECTION, "content-length") ||
        http1_section_lists(head, HTTP1_CONNECTION, "transfer-encoding"))
        return "Connection names Host, Content-Length or Transfer-Encoding";
    return NULL;
}

static const char *examine_host(const struct http1_section *head, struct http1_target *target)
{
    const char *host = http1_section_find(head, HTTP1_HOST);

    if (head->counts[HTTP1_HOST] > 1)
        return "there is more than one Host";
    if (!host || !*host || fields_parse_authority(host, strlen(host), target->host, &target->port))
        return NULL;
    target->host[0] = '\0';
    return "Host is not a name or an address, with an optional port";
}

/* Makes the authority in the request line the target. Host must agree, as far as it goes. */
static const char *take_authority(const char *text, size_t length, uint16_t port,
                                  struct http1_target *target)
{
    char host[NAME_SIZE];

    if (memchr(text, '@', length))
        return "the URL has a user name";
    if (!fields_parse_authority(text, length, host, &port) || !port)
        return "the request line has no valid host and port";
    if ((target->host[0] && strcmp(host, target->host)) || (target->port && target->port != port))
        return "the request line and Host name different servers";
    memcpy(target->host, host, strlen(host) + 1);
    target->port = port;
    return NULL;
}

static const char *examine_url(char *url, bool is_tls, struct http1_target *target,
                               struct gate_request *request)
{
    const char *scheme = is_tls ? "https://" : "http://";

    if (strncasecmp(url, scheme, strlen(scheme)))
        return is_tls ? "the target is neither a path nor an https:// URL"
                      : "the target is neither a path nor an http:// URL";

    char *authority = url + strlen(scheme);
    char *path = authority + strcspn(authority, "/?");
    const char *why = take_authority(authority, path - authority, is_tls ? 443 : 80, target);

    if (why)
        return why;
    if (*path != '/') {
        const bool is_for_server = !*path && strcmp(request->method, "OPTIONS") == 0;

        *--path = is_for_server ? '*' : '/';
    }
    request->path = path;
    target->is_whole_url = true;
    return NULL;
}

static const char *examine_target(char *text, bool is_tls, struct http1_target *target,
                                  struct gate_request *request)
{
    if (strcasecmp(request->method, "CONNECT") == 0) {
        /* Clients put all sorts of things in this one's Host, which goes nowhere. */
        *target = (struct http1_target){.is_connect = true};
        return take_authority(text, strlen(text), 0, target);
    }
    return request->path ? NULL : examine_url(text, is_tls, target, request);
}

/* Whether the protocol would carry further requests, which no one could judge. */
static bool carries_requests(struct http1_item protocol)
{
    static const char *const prefixes[] = {"h2", "h3", "http", "tls"};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncasecmp(protocol.text, prefixes[i], strlen(prefixes[i])) == 0)
            return true;

    /* Or might, to a server that strips quotes or control characters. */
    for (size_t i = 0; i < protocol.length; i++)
        if (protocol.text[i] <= '"' || protocol.text[i] > 'z' || protocol.text[i] == ';')
            return true;
    return false;
}

static bool asks_upgrade(const struct http1_section *head)
{
    struct http1_item protocol;
    bool asks = false;

    for (size_t i = 0; head->counts[HTTP1_UPGRADE] && i < head->count; i++) {
        const char *list = head->fields[i].value;

        while (head->fields[i].known == HTTP1_UPGRADE && http1_list_next(&list, &protocol)) {
            if (carries_requests(protocol))
                return false;
            asks = true;
        }
    }
    return asks;
}

bool http1_request_has_stray_body(const struct gate_request *request)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "DELETE", "TRACE"};

    for (size_t i = 0; request->has_body && i < ARRAY_SIZE(methods); i++)
        if (strcasecmp(request->method, methods[i]) == 0)
            return true;
    return false;
}

const char *http1_request_examine(struct http1_reader *reader, bool is_tls,
                                  struct http1_target *target, struct gate_request *request)
{
    const struct http1_section *head = &reader->head;
    char *text = http1_reader_word(reader);

    target->host[0] = '\0';
    target->port = 0;
    target->is_whole_url = target->is_connect = false;
    request->method = http1_reader_method(reader);
    request->path = text[0] == '/' || strcmp(text, "*") == 0 ? text : NULL;
    request->head = http1_section_head(head);
    request->has_body = reader->framing != HTTP1_NO_BODY;
    request->is_upgrade = asks_upgrade(head) && !http1_request_has_stray_body(request);
    for (size_t i = 0; i < head->count; i++)
        fields_note_override(request, head->fields[i].name, head->fields[i].name_length);
    return examine_host(head, target)
               ?: examine_target(text, is_tls, target, request) ?: examine_framing(reader);
}

const char *http1_request_examine_trailers(const struct http1_reader *reader,
                                           const struct gate_request *request)
{
    const struct http1_section *trailers = &reader->trailers;

    if (trailers->count && request->refuses_trailers)
        return WHY_NO_TRAILERS;
    for (size_t i = 0; i < trailers->count; i++)
        if (!fields_may_trail(trailers->fields[i].name, trailers->fields[i].name_length))
            return "a trailer has a field that belongs in the head";
    return NULL;
}
