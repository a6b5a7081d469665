/*
 * The relay's HTTP/2, from both sides. The first byte picks how the connection began. Each step is
 * four bytes (who does what, flags, a stream, a size) and then so many more.
 *
 * Each stream that the server got must be a request that was admitted, with no more of a body than
 * was judged and counted.
 */
#include <nghttp2/nghttp2.h>
#include <sys/param.h>

#include "../unit/relay_harness.h"
#include "fuzz.h"
#include "workers/relay/fields.h"
#include "workers/relay/http2.h"

#define HEADER_SIZE 9
#define FRAME_SIZE 16384
#define BY_SERVER 0x80
#define UNSENT 0x40 /* it goes in one write with that side's next step */

/* The numbers below these are frames of that type. */
enum step_action {
    FIELDS = 10,
    BULK,
    BYTES,
    HALF_CLOSE,
    CLOSE,
    CUT,
    DEAFEN,
    ANSWER,
    ACTIONS
};

struct bytes {
    uint8_t *data;
    size_t size;
};

struct sent_request {
    char *method, *path;
    bool is_upgrade;
    int64_t length;
    uint64_t body;
};

static const char *const FIELD_CHOICES[][2] = {
    {":method", "GET"},
    {":method", "POST"},
    {":method", "HEAD"},
    {":method", "CONNECT"},
    {":scheme", "https"},
    {":authority", "a.test"},
    {":authority", "b.test"},
    {":path", "/"},
    {":path", "/denied"},
    {":protocol", "websocket"},
    {":status", "200"},
    {":status", "103"},
    {"host", "b.test"},
    {"content-length", "0"},
    {"content-length", "3"},
    {"content-type", "application/grpc"},
    {"location", "/there"},
    {"x-http-method", "DELETE"},
    {"transfer-encoding", "chunked"},
    {"a", "b"},
    {":path", "/hold"},
    {":path", "/start"},
    {":path", "/wait"},
    {":path", "/secret"},
    {":path", "/rotate"},
    {":status", "401"},
    {"content-encoding", "deflate"},
    {"expect", "100-continue"},
    {"key", "SECRET"},
};

static struct bytes unsent[2];

void gate_refuse_site(const struct site *site, enum reason reason, unsigned status, const char *why,
                      struct refusal *refusal)
{
    REQUIRE(site && reason == REASON_MALFORMED && status == 400 && *why && !refusal);
}

static void add(struct bytes *bytes, const void *data, size_t size)
{
    bytes->data = xreallocarray(bytes->data, bytes->size + size + 1, 1);
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

static void add_frame(struct bytes *out, uint8_t type, uint8_t flags, uint8_t id,
                      const void *payload, size_t size)
{
    add(out, (uint8_t[HEADER_SIZE]){0, size >> 8, size, type, flags, 0, 0, 0, id}, HEADER_SIZE);
    add(out, payload, size);
}

static void add_fields(struct bytes *out, uint8_t flags, uint8_t id, const uint8_t *choices,
                       size_t count)
{
    struct bytes block = {0};

    add(&block, "", 0);
    for (size_t i = 0; i < count; i++) {
        add(&block, "", 1);
        for (int part = 0; part < 2; part++) {
            const char *text = FIELD_CHOICES[choices[i] % ARRAY_SIZE(FIELD_CHOICES)][part];

            add(&block, &(uint8_t){strlen(text)}, 1);
            add(&block, text, strlen(text));
        }
    }
    add_frame(out, NGHTTP2_HEADERS, (flags & NGHTTP2_FLAG_END_STREAM) | NGHTTP2_FLAG_END_HEADERS,
              id, block.data, block.size);
    free(block.data);
}

static void cut(size_t index)
{
    struct gate_request *request = index < harness.judged_count ? harness.judged[index].open : NULL;

    if (request)
        request->cut(request);
    harness_settle();
}

static void act(const uint8_t step[4], const uint8_t *payload, size_t size)
{
    static const uint8_t zeros[FRAME_SIZE];
    const bool is_server = step[0] & BY_SERVER && harness.server_count;
    const uint8_t action = step[0] % UNSENT % ACTIONS, flags = step[1], id = step[2];
    struct peer *peer = is_server ? &harness.servers[harness.server_count - 1] : &harness.client;
    struct bytes *out = &unsent[is_server];

    if (action < FIELDS)
        add_frame(out, action, flags, id, payload, size);
    else if (action == FIELDS)
        add_fields(out, flags, id, payload, size);
    else if (action == BULK)
        for (int i = 0; i <= flags % 16; i++)
            add_frame(out, NGHTTP2_DATA, 0, id, zeros, sizeof(zeros) - size);
    else if (action == BYTES)
        add(out, payload, size);
    if (!(step[0] & UNSENT))
        peer_send(peer, out->data, TAKE(out->size, 0));

    if (action == HALF_CLOSE)
        peer_shutdown(peer);
    else if (action == CLOSE)
        peer_close(peer);
    else if (action == CUT)
        cut(id);
    else if (action == DEAFEN)
        peer->is_deaf = !peer->is_deaf;
    else if (action == ANSWER && id < harness.judged_count &&
             harness_answer(&harness.judged[id], flags & 1))
        harness_settle();
}

static void start(uint8_t mode)
{
    static const uint8_t offers_websockets[] = {
        0, NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 0, 0, 0, 1};
    const struct site site = harness_site("a.test", FORM_TLS);
    const struct refusal failure = {.status = 502, .reason = "unreachable", .text = "no way\n"};
    struct stream *client = peer_open(&harness.client);

    harness.upload_cap = mode & 1 ? 20 : 0;
    http2_serve(client, mode & 2 ? NULL : harness_open_server(), &site, &failure);
    if (!(mode & 4)) {
        add(&unsent[0], NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
        add_frame(&unsent[0], NGHTTP2_SETTINGS, 0, 0, "", 0);
    }
    if (!(mode & 8))
        add_frame(&unsent[1], NGHTTP2_SETTINGS, 0, 0, offers_websockets, sizeof(offers_websockets));
}

static void check_field(struct sent_request *request, const nghttp2_nv *field, bool is_trailer)
{
    const char *name = (const char *)field->name, *value = (const char *)field->value;
    struct gate_request found = {0};
    char host[NAME_SIZE];
    uint16_t port = 443;

    REQUIRE(strcspn(name, "\r\n ") == field->namelen && strcspn(value, "\r\n") == field->valuelen);
    fields_note_override(&found, name, field->namelen);
    REQUIRE(!found.has_override && !found.has_path_override);
    REQUIRE(strcmp(name, "transfer-encoding") != 0);
    REQUIRE(!is_trailer || (name[0] != ':' && fields_may_trail(name, field->namelen)));
    if (strcmp(name, ":method") == 0) {
        REQUIRE(!request->method);
        request->is_upgrade = strcmp(value, "CONNECT") == 0;
        request->method = xstrdup(request->is_upgrade ? "GET" : value);
    } else if (strcmp(name, ":path") == 0) {
        REQUIRE(!request->path);
        request->path = xstrdup(value);
    } else if (strcmp(name, "content-length") == 0) {
        REQUIRE(request->length < 0);
        request->length = strtoll(value, NULL, 10);
    } else if (strcmp(name, ":authority") == 0 || strcmp(name, "host") == 0) {
        REQUIRE(fields_parse_authority(value, field->valuelen, host, &port));
        REQUIRE(strcmp(host, "a.test") == 0 && port == 443);
    }
}

static void check_block(nghttp2_hd_inflater *inflater, struct sent_request *request,
                        const uint8_t *block, size_t size, bool is_final, bool is_trailer)
{
    for (int flags = NGHTTP2_HD_INFLATE_EMIT; flags == NGHTTP2_HD_INFLATE_EMIT;) {
        nghttp2_nv field;
        const ssize_t used =
            nghttp2_hd_inflate_hd2(inflater, &field, &flags, block, size, is_final);

        REQUIRE(used >= 0);
        block += used;
        size -= used;
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            check_field(request, &field, is_trailer);
    }
    if (is_final)
        nghttp2_hd_inflate_end_headers(inflater);
}

static bool was_admitted(const struct sent_request *request)
{
    for (size_t i = 0; i < harness.judged_count; i++) {
        const struct judged *judged = &harness.judged[i];

        if (judged->is_admitted && strcmp(judged->method, request->method) == 0 &&
            strcmp(judged->path, request->path) == 0 &&
            judged->last.is_upgrade == request->is_upgrade &&
            request->body <= judged->last.sent_bytes &&
            (!request->body || judged->last.has_body || request->is_upgrade))
            return true;
    }
    return false;
}

/* `requests` has one for each odd number of a stream. */
static void read_frames(const uint8_t *at, const uint8_t *end, struct sent_request *requests)
{
    nghttp2_hd_inflater *inflater;
    bool is_trailer = false;

    REQUIRE(nghttp2_hd_inflate_new(&inflater) == 0);
    while (end - at >= HEADER_SIZE && end - at >= HEADER_SIZE + (at[1] << 8 | at[2])) {
        const size_t size = at[1] << 8 | at[2], index = (at[7] << 8 | at[8]) / 2;
        struct sent_request *request = &requests[index];

        REQUIRE(at[0] == 0 && index <= 2 * harness.judged_count);
        if (at[3] == NGHTTP2_HEADERS)
            is_trailer = request->method;
        if (at[3] == NGHTTP2_HEADERS || at[3] == NGHTTP2_CONTINUATION)
            check_block(inflater, request, at + HEADER_SIZE, size, at[4] & NGHTTP2_FLAG_END_HEADERS,
                        is_trailer);
        if (at[3] == NGHTTP2_DATA) {
            REQUIRE(request->method);
            request->body += size;
        }
        if (at[3] <= NGHTTP2_HEADERS && at[4] & NGHTTP2_FLAG_END_STREAM)
            REQUIRE(request->length < 0 || request->body == (uint64_t)request->length);
        at += HEADER_SIZE + size;
    }
    nghttp2_hd_inflate_del(inflater);
}

static void check_server(const struct peer *server)
{
    const size_t count = 2 * harness.judged_count + 1; /* each may have been repeated */
    AUTO_FREE struct sent_request *requests = xcalloc(count, sizeof(*requests));
    const uint8_t *got = (const uint8_t *)server->got;

    for (size_t i = 0; i < count; i++)
        requests[i].length = -1;
    read_frames(got + NGHTTP2_CLIENT_MAGIC_LEN, got + server->size, requests);
    for (struct sent_request *request = requests; request < requests + count; request++) {
        REQUIRE(!request->method || (request->path && was_admitted(request)));
        REQUIRE(request->length < 0 || request->body <= (uint64_t)request->length);
        free(request->method);
        free(request->path);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    start(data[0]);
    for (size_t at = 1; at + 4 <= size; at += 4 + data[at + 3])
        act(data + at, data + at + 4, MIN(data[at + 3], size - at - 4));
    harness_hang_up();
    for (size_t i = 0; i < harness.server_count; i++)
        if (harness.servers[i].size > NGHTTP2_CLIENT_MAGIC_LEN)
            check_server(&harness.servers[i]);
    harness_clear();
    unsent[0].size = unsent[1].size = 0;
    return 0;
}
