/*
 * nghttp2 can check these rules itself, but answers a breach with a bare reset. The relay owes the
 * client a reply that names the cause.
 */
#include "workers/relay/http2_head.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/inet.h"
#include "workers/relay/fields.h"

#define IS_NAMED(field, text)                                                                      \
    ((field)->namelen == sizeof(text) - 1 && memcmp((field)->name, text, sizeof(text) - 1) == 0)

static const struct http2_fault TOO_LARGE = {REASON_MALFORMED, 431,
                                             "the header fields are too large, or too many"};

void http2_head_add(struct http2_head *head, nghttp2_rcbuf *name, nghttp2_rcbuf *value,
                    uint8_t flags)
{
    const nghttp2_vec name_text = nghttp2_rcbuf_get_buf(name);
    const nghttp2_vec value_text = nghttp2_rcbuf_get_buf(value);
    const size_t bytes = head->bytes + name_text.len + value_text.len;

    head->is_too_large |= bytes > HEAD_MAX_BYTES || head->count == HEAD_MAX_FIELDS;
    if (head->is_too_large)
        return;
    if (head->count == head->capacity) {
        head->capacity = head->capacity ? 2 * head->capacity : 16;
        head->fields = xreallocarray(head->fields, head->capacity, sizeof(nghttp2_nv));
        head->texts = xreallocarray(head->texts, 2 * head->capacity, sizeof(nghttp2_rcbuf *));
    }
    nghttp2_rcbuf_incref(name);
    nghttp2_rcbuf_incref(value);
    head->texts[2 * head->count] = name;
    head->texts[2 * head->count + 1] = value;
    head->fields[head->count++] = (nghttp2_nv){name_text.base, value_text.base, name_text.len,
                                               value_text.len, flags & NGHTTP2_NV_FLAG_NO_INDEX};
    head->bytes = bytes;
}

void http2_head_empty(struct http2_head *head)
{
    for (size_t i = 0; i < 2 * head->count; i++)
        nghttp2_rcbuf_decref(head->texts[i]);
    head->count = head->bytes = 0;
    head->is_too_large = false;
}

void http2_head_clear(struct http2_head *head)
{
    http2_head_empty(head);
    free(head->fields);
    free(head->texts);
    *head = (struct http2_head){0};
}

const char *http2_head_find(const struct http2_head *head, const char *name)
{
    const size_t length = strlen(name);

    for (size_t i = 0; i < head->count; i++)
        if (head->fields[i].namelen == length && memcmp(head->fields[i].name, name, length) == 0)
            return (const char *)head->fields[i].value;
    return NULL;
}

static struct head_field field_at(const void *fields, size_t index)
{
    const nghttp2_nv *field = (const nghttp2_nv *)fields + index;

    return (struct head_field){(const char *)field->name, (const char *)field->value,
                               field->namelen, field->valuelen};
}

struct head http2_head_view(const struct http2_head *head)
{
    return (struct head){head->fields, head->count, field_at};
}

/* A secret stays out of HPACK's table, where the size of a later head could give it away. */
static nghttp2_nv edited_field(uint8_t *name, size_t name_length, const struct head_edit *edit)
{
    return (nghttp2_nv){name, (uint8_t *)edit->value, name_length, strlen(edit->value),
                        edit->is_secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0};
}

nghttp2_nv *http2_head_edit(const struct http2_head *head, const struct head_edits *edits,
                            size_t *count)
{
    nghttp2_nv *fields = xreallocarray(NULL, head->count + edits->count, sizeof(*fields));

    *count = 0;
    for (size_t i = 0; i < head->count; i++) {
        const nghttp2_nv *field = &head->fields[i];
        const struct head_edit *edit = head_edits_find(edits, i);

        if (!edit || edit->value)
            fields[(*count)++] = edit ? edited_field(field->name, field->namelen, edit) : *field;
    }
    for (const struct head_edit *edit = edits->all; edit < edits->all + edits->count; edit++)
        if (edit->name)
            fields[(*count)++] = edited_field((uint8_t *)edit->name, strlen(edit->name), edit);
    return fields;
}

/* Or -1. */
static int64_t number_in(const nghttp2_nv *field)
{
    const char *text = (const char *)field->value;

    if (field->valuelen == 0 || field->valuelen > 18 ||
        strspn(text, "0123456789") != field->valuelen)
        return -1;
    return strtoll(text, NULL, 10);
}

unsigned http2_head_status(const struct http2_head *head)
{
    if (head->count == 0 || !IS_NAMED(head->fields, ":status") || head->fields->valuelen != 3)
        return 0;

    const int64_t status = number_in(head->fields);
    return status < 100 || status == 101 ? 0 : (unsigned)status;
}

static struct http2_fault malformed(const char *why)
{
    return (struct http2_fault){REASON_MALFORMED, 400, why};
}

/* These checks return what is wrong, or NULL. */
static const char *check_field(const nghttp2_nv *field)
{
    if (!nghttp2_check_header_name(field->name, field->namelen))
        return "a field's name has a capital letter or a forbidden character";
    if (!nghttp2_check_header_value(field->value, field->valuelen))
        return "a field's value has a control character";
    if (IS_NAMED(field, "connection") || IS_NAMED(field, "keep-alive") ||
        IS_NAMED(field, "proxy-connection") || IS_NAMED(field, "transfer-encoding") ||
        IS_NAMED(field, "upgrade"))
        return "HTTP/2 forbids Connection, Keep-Alive, Transfer-Encoding and Upgrade";
    if (IS_NAMED(field, "te") && strcasecmp((const char *)field->value, "trailers") != 0)
        return "HTTP/2 forbids any TE but \"trailers\"";
    return NULL;
}

static const char *read_pseudo_field(const nghttp2_nv *field, struct http2_request *request)
{
    const char **place = IS_NAMED(field, ":method")      ? &request->method
                         : IS_NAMED(field, ":scheme")    ? &request->scheme
                         : IS_NAMED(field, ":authority") ? &request->authority
                         : IS_NAMED(field, ":path")      ? &request->path
                         : IS_NAMED(field, ":protocol")  ? &request->protocol
                                                         : NULL;

    if (!place || *place)
        return "a pseudo-header is unknown or repeated";
    *place = (const char *)field->value;
    return NULL;
}

static const char *read_regular_field(const nghttp2_nv *field, struct http2_request *request)
{
    const char *value = (const char *)field->value;

    if (IS_NAMED(field, "host")) {
        if (request->host)
            return "there are two Host fields";
        request->host = value;
    } else if (IS_NAMED(field, "content-length")) {
        if (request->length >= 0)
            return "there are two Content-Length fields";
        request->length = number_in(field);
        if (request->length < 0)
            return "Content-Length is not a number";
    } else if (IS_NAMED(field, "content-type")) {
        request->is_grpc = strncmp(value, "application/grpc", strlen("application/grpc")) == 0;
    }
    return NULL;
}

static const char *read_fields(const struct http2_head *head, struct http2_request *request,
                               struct gate_request *gate)
{
    bool has_regular = false;

    for (size_t i = 0; i < head->count; i++) {
        const nghttp2_nv *field = &head->fields[i];
        const char *why = check_field(field);

        if (why)
            return why;
        if (field->name[0] == ':') {
            why = has_regular ? "a pseudo-header comes after another field"
                              : read_pseudo_field(field, request);
        } else {
            has_regular = true;
            fields_note_override(gate, (const char *)field->name, field->namelen);
            why = read_regular_field(field, request);
        }
        if (why)
            return why;
    }
    return NULL;
}

static const char *check_target(const struct http2_request *request)
{
    const char *method = request->method, *path = request->path;

    if (!method || !nghttp2_check_method((const uint8_t *)method, strlen(method)))
        return ":method is missing or malformed";
    if (strcmp(method, "CONNECT") != 0) {
        if (request->protocol)
            return ":protocol needs the method CONNECT";
    } else if (!request->protocol || strcasecmp(request->protocol, "websocket") != 0) {
        return "CONNECT may open a WebSocket, and no other tunnel";
    }
    if (!request->scheme || strcasecmp(request->scheme, "https") != 0)
        return ":scheme is not https";
    if (!path || !nghttp2_check_path((const uint8_t *)path, strlen(path)) ||
        (path[0] != '/' && (strcmp(path, "*") != 0 || strcmp(method, "OPTIONS") != 0)))
        return ":path is missing or malformed";
    if (!request->authority && !request->host)
        return "there is no :authority";
    return NULL;
}

static bool is_site(const struct site *site, const char *host, uint16_t port)
{
    return port == site->to.port &&
           strcmp(host, site->name[0] ? site->name : inet_format(&site->to.address).text) == 0;
}

static struct http2_fault check_authority(const char *text, const struct site *site)
{
    char host[NAME_SIZE];
    uint16_t port = 443;

    if (!text)
        return (struct http2_fault){0};
    if (!fields_parse_authority(text, strlen(text), host, &port))
        return malformed(":authority or Host is malformed");
    /* Not 421: a certificate of the relay has one name, so no browser has pooled two here. */
    if (!is_site(site, host, port))
        return (struct http2_fault){
            REASON_WRONG_NAME, 403,
            ":authority or Host is not the name and port that this connection was made for"};
    return (struct http2_fault){0};
}

struct http2_fault http2_read_request(const struct http2_head *head, struct http2_request *request,
                                      struct gate_request *gate)
{
    *request = (struct http2_request){.length = -1};

    const char *why = read_fields(head, request, gate);
    if (head->is_too_large)
        return TOO_LARGE;
    why = why ?: check_target(request);
    if (why)
        return malformed(why);

    const struct http2_fault fault = check_authority(request->authority, gate->site);
    return fault.why ? fault : check_authority(request->host, gate->site);
}

struct http2_fault http2_check_trailers(const struct http2_head *head)
{
    if (head->is_too_large)
        return TOO_LARGE;
    for (size_t i = 0; i < head->count; i++) {
        const nghttp2_nv *field = &head->fields[i];
        const char *why = check_field(field);

        if (why)
            return malformed(why);
        if (field->name[0] == ':' || !fields_may_trail((const char *)field->name, field->namelen))
            return malformed("a trailer would change the method, the target or the length");
    }
    return (struct http2_fault){0};
}
