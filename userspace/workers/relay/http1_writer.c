#include "workers/relay/http1_writer.h"

#include <string.h>
#include <strings.h>

#include "workers/relay/fields.h"
#include "workers/relay/http1_request.h"

/*
 * A chunk keeps its size, since some programs take each for one record. A larger one than this is
 * split, so that no size can overflow in the receiver.
 */
#define WHOLE_CHUNK_MAX (16 * 1024 * 1024)

static void put(struct stream *to, const char *text)
{
    stream_write(to, text, strlen(text));
}

static void put_number(struct stream *to, uint64_t number, unsigned base)
{
    char digits[20];
    size_t start = sizeof(digits);

    do
        digits[--start] = "0123456789abcdef"[number % base];
    while (number /= base);
    stream_write(to, digits + start, sizeof(digits) - start);
}

static void put_name(struct stream *to, const struct http1_field *field)
{
    stream_write(to, field->name, field->name_length);
    put(to, ": ");
}

static void put_field(struct stream *to, const struct http1_field *field)
{
    put_name(to, field);
    stream_write(to, field->value, field->value_length);
    put(to, "\r\n");
}

/* As edited. False if it is dropped. */
static bool edit_field(struct http1_field *field, const struct head_edits *edits, size_t index)
{
    const struct head_edit *edit = edits ? head_edits_find(edits, index) : NULL;

    if (edit && edit->value) {
        field->value = edit->value;
        field->value_length = (uint32_t)strlen(edit->value);
    }
    return !edit || edit->value;
}

static void put_added_fields(struct stream *to, const struct head_edits *edits)
{
    for (size_t i = 0; edits && i < edits->count; i++) {
        if (!edits->all[i].name)
            continue;
        put(to, edits->all[i].name);
        put(to, ": ");
        put(to, edits->all[i].value);
        put(to, "\r\n");
    }
}

/* With no leading zero, which some would take for octal. */
static void put_length(struct stream *to, const struct http1_field *field, uint64_t length)
{
    put_name(to, field);
    put_number(to, length, 10);
    put(to, "\r\n");
}

static void put_authority(struct stream *to, const char *host, const struct site *site)
{
    const bool is_v6 = strchr(host, ':');

    put(to, is_v6 ? "[" : "");
    put(to, host);
    put(to, is_v6 ? "]" : "");
    if (site->to.port != (site->form == FORM_TLS ? 443 : 80)) {
        put(to, ":");
        put_number(to, site->to.port, 10);
    }
}

static void put_connection_without_upgrade(struct stream *to, const struct http1_field *field)
{
    const char *list = field->value;
    struct http1_item option;
    bool is_begun = false;

    while (http1_list_next(&list, &option)) {
        if (http1_item_is(option, "upgrade") || http1_item_is(option, "http2-settings"))
            continue;
        if (is_begun)
            put(to, ", ");
        else
            put_name(to, field);
        stream_write(to, option.text, option.length);
        is_begun = true;
    }
    if (is_begun)
        put(to, "\r\n");
}

static void put_request_field(struct stream *to, const struct http1_reader *reader,
                              const struct http1_field *field, bool drops_upgrade)
{
    if (field->known == HTTP1_LOOKALIKE ||
        (drops_upgrade && (field->known == HTTP1_UPGRADE || field->known == HTTP1_HTTP2_SETTINGS)))
        return;
    if (field->known == HTTP1_CONTENT_LENGTH)
        put_length(to, field, reader->content_length);
    else if (field->known == HTTP1_CONNECTION && drops_upgrade)
        put_connection_without_upgrade(to, field);
    else
        put_field(to, field);
}

static bool is_about_connection(const struct http1_field *field)
{
    return field->known == HTTP1_CONNECTION || field->known == HTTP1_KEEP_ALIVE;
}

static void put_request_line(struct stream *to, const struct http1_reader *reader,
                             const struct gate_request *request, const struct gate_proxy *proxy)
{
    put(to, request->method);
    put(to, " ");
    if (proxy) {
        put(to, "http://");
        put_authority(to, proxy->host, request->site);
    }
    if (!proxy || request->path[0] != '*')
        put(to, request->path);
    put(to, reader->is_1_0 ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n");
}

void http1_write_request(struct stream *server, const struct http1_reader *reader,
                         const struct gate_request *request, const struct gate_proxy *proxy)
{
    const struct http1_section *head = &reader->head;
    const struct site *site = request->site;
    const bool drops_upgrade = head->counts[HTTP1_UPGRADE] && !request->is_upgrade;
    const bool drops_proxy_fields = proxy || (site->asked_proxy && site->form != FORM_TLS);
    const bool adds_close = http1_request_has_stray_body(request);
    const char *host = http1_section_find(head, HTTP1_HOST);

    /* With none, the server would pick a site of its own. */
    const bool adds_host = (!host || !*host) && site->name[0];

    put_request_line(server, reader, request, proxy);
    if (adds_host) {
        put(server, "Host: ");
        put_authority(server, site->name, site);
        put(server, "\r\n");
    }
    for (size_t i = 0; i < head->count; i++) {
        struct http1_field field = head->fields[i];

        if ((adds_host && field.known == HTTP1_HOST) ||
            (adds_close && is_about_connection(&field)) ||
            (drops_proxy_fields && strncasecmp(field.name, "proxy-", strlen("proxy-")) == 0) ||
            !edit_field(&field, request->edits, i))
            continue;
        put_request_field(server, reader, &field, drops_upgrade);
    }
    put_added_fields(server, request->edits);
    if (proxy && proxy->authorization) {
        put(server, "Proxy-Authorization: ");
        put(server, proxy->authorization);
        put(server, "\r\n");
    }
    put(server, adds_close ? "Connection: close\r\n\r\n" : "\r\n");
}

/* Whether the field would make the client find the reply's end elsewhere than the relay does. */
static bool misleads(const struct http1_reader *reader, const struct http1_field *field,
                     bool has_chunks)
{
    const unsigned status = reader->parser.status_code;
    const bool never_has_body = status < 200 || status == 204;

    if (field->known == HTTP1_CONTENT_LENGTH)
        return reader->parser.flags & F_TRANSFER_ENCODING ||
               (never_has_body && reader->content_length);
    if (field->known == HTTP1_TRANSFER_ENCODING)
        return never_has_body || !field->value_length ||
               (reader->framing == HTTP1_BY_CHUNKS && !has_chunks);
    return false;
}

void http1_write_reply(struct stream *client, const struct http1_reader *reader,
                       const struct head_edits *edits, bool is_last, bool has_chunks)
{
    const struct http1_section *head = &reader->head;
    const bool adds_close = is_last && reader->keeps_alive;

    put(client, reader->is_1_0 ? "HTTP/1.0 " : "HTTP/1.1 ");
    put_number(client, reader->parser.status_code, 10);
    put(client, " ");
    put(client, http1_reader_word(reader));
    put(client, "\r\n");
    for (size_t i = 0; i < head->count; i++) {
        struct http1_field field = head->fields[i];

        if (!misleads(reader, &field, has_chunks) && !(adds_close && is_about_connection(&field)) &&
            edit_field(&field, edits, i))
            put_field(client, &field);
    }
    if (has_chunks && reader->framing != HTTP1_BY_CHUNKS)
        put(client, "Transfer-Encoding: chunked\r\n");
    put(client, adds_close ? "Connection: close\r\n\r\n" : "\r\n");
}

void http1_write_body(struct stream *to, enum http1_framing framing, struct span bytes)
{
    const bool is_chunk = framing == HTTP1_BY_CHUNKS;

    if (!bytes.size)
        return;
    if (is_chunk) {
        put_number(to, bytes.size, 16);
        put(to, "\r\n");
    }
    stream_write(to, bytes.data, bytes.size);
    if (is_chunk)
        put(to, "\r\n");
}

void http1_write_chunk(struct stream *to, const struct http1_reader *reader,
                       const struct http1_data *data)
{
    const bool is_split = reader->chunk_size > WHOLE_CHUNK_MAX;

    if (is_split || data->opens_chunk) {
        put_number(to, is_split ? data->size : data->opens_chunk, 16);
        put(to, "\r\n");
    }
    stream_write(to, data->bytes, data->size);
    if (is_split || data->ends_chunk)
        put(to, "\r\n");
}

void http1_write_trailers(struct stream *to, const struct http1_reader *reader)
{
    const struct http1_section *trailers = &reader->trailers;

    put(to, "0\r\n");
    for (size_t i = 0; i < trailers->count; i++)
        if (fields_may_trail(trailers->fields[i].name, trailers->fields[i].name_length))
            put_field(to, &trailers->fields[i]);
    put(to, "\r\n");
}

static const char *phrase(unsigned status)
{
    switch (status) {
    case 200:
        return "OK";
    case 400:
        return "Bad Request";
    case 403:
        return "Forbidden";
    case 408:
        return "Request Timeout";
    case 414:
        return "URI Too Long";
    case 431:
        return "Request Header Fields Too Large";
    case 502:
        return "Bad Gateway";
    case 503:
        return "Service Unavailable";
    case 504:
        return "Gateway Timeout";
    default:
        return "Refused";
    }
}

void http1_write_refusal(struct stream *client, const struct http1_reader *reader,
                         const struct refusal *refusal, bool is_last)
{
    const char *method = http1_reader_method(reader);
    const struct span body = refusal_body(refusal);

    put(client, "HTTP/1.1 ");
    put_number(client, refusal->status, 10);
    put(client, " ");
    put(client, phrase(refusal->status));
    put(client, "\r\nEgressctl-Reason: ");
    put(client, refusal->reason);
    put(client, "\r\nContent-Type: ");
    put(client, refusal->type ?: "text/plain");
    put(client, "\r\nContent-Length: ");
    put_number(client, body.size, 10);
    if (is_last || reader->is_1_0)
        put(client, is_last ? "\r\nConnection: close" : "\r\nConnection: keep-alive");
    put(client, "\r\n\r\n");
    if (!method || strcmp(method, "HEAD"))
        stream_write(client, body.data, body.size);
}
