/*
 * The relay's HTTP/1, from both sides. The first byte picks how the connection began. Each NEXT
 * byte starts a step: a letter for who does what, and the bytes to send.
 *
 * What the servers got is read here by a parser that takes one spelling alone. It must be the
 * admitted requests, in order, and nothing else.
 */
#include <ctype.h>

#include "../unit/relay_harness.h"
#include "fuzz.h"
#include "workers/relay/connection.h"
#include "workers/relay/fields.h"
#include "workers/relay/http1.h"

#define NEXT 0xfe

struct input {
    char *at, *end;
};

static bool has_repeated; /* so a server got one of them twice */

void connection_start(struct stream *client, const struct site *site)
{
    http1_serve_plain(client, site);
}

static void start(uint8_t mode)
{
    const struct site secure = harness_site("a.test", FORM_TLS);
    const struct site plain = harness_site("", FORM_HTTP);
    struct stream *client = peer_open(&harness.client);

    harness.has_proxy = mode & 4;
    harness.upload_cap = mode & 8 ? 20 : 0;
    if (mode % 4 == 1)
        http1_serve_plain(client, &plain);
    else if (mode % 4 == 2)
        http1_serve_proxy(client, &(struct process){0});
    else
        http1_serve(client, harness_open_server(), &secure, NULL);
}

static void cut(void)
{
    const struct judged *last =
        harness.judged_count ? &harness.judged[harness.judged_count - 1] : 0;

    if (last && last->open)
        last->open->cut(last->open);
    harness_settle();
}

static void answer(bool is_yes)
{
    struct judged *last = harness.judged_count ? &harness.judged[harness.judged_count - 1] : NULL;

    has_repeated |= last && last->open && last->reconsidered && is_yes;
    if (last && harness_answer(last, is_yes))
        harness_settle();
}

/* Capitals are the server's. */
static void act(uint8_t letter, const uint8_t *bytes, size_t size)
{
    const bool is_server = isupper(letter) && harness.server_count;
    struct peer *peer = is_server ? &harness.servers[harness.server_count - 1] : &harness.client;

    switch (tolower(letter)) {
    case 'b':
        for (size_t i = 0; i < size; i++)
            peer_send(peer, bytes + i, 1);
        break;
    case 'h':
        peer_shutdown(peer);
        break;
    case 'c':
        peer_close(peer);
        break;
    case 'x':
        cut();
        break;
    case 'y':
    case 'n':
        answer(tolower(letter) == 'y');
        break;
    default:
        peer_send(peer, bytes, size);
    }
}

/* NULL if the line is unfinished. */
static char *next_line(struct input *input)
{
    char *line = input->at;
    char *end = memchr(line, '\n', input->end - line);

    if (!end)
        return NULL;
    REQUIRE(end > line && end[-1] == '\r');
    end[-1] = '\0';
    REQUIRE(line + strcspn(line, "\r") == end - 1);
    input->at = end + 1;
    return line;
}

/* Leaves the name in `line`. */
static const char *split_field(char *line)
{
    char *colon = strchr(line, ':');

    REQUIRE(colon && colon > line && colon[1] == ' ');
    *colon = '\0';
    for (const char *c = line; *c; c++)
        REQUIRE(*c > ' ' && *c < 0x7f && !strchr("\"(),/;<=>?@[\\]{}", *c));
    return colon + 2;
}

static uint64_t read_number(const char *text, int base)
{
    const uint64_t number = strtoull(text, NULL, base);
    AUTO_FREE char *again = xasprintf(base == 10 ? "%llu" : "%llx", (unsigned long long)number);

    REQUIRE(strcmp(text, again) == 0);
    return number;
}

static uint64_t skip(struct input *input, uint64_t size)
{
    const uint64_t left = input->end - input->at;

    size = size < left ? size : left;
    input->at += size;
    return size;
}

/* Returns the size of the data. */
static uint64_t read_chunks(struct input *input)
{
    uint64_t total = 0;
    char *line;

    while ((line = next_line(input)) && strcmp(line, "0")) {
        total += skip(input, read_number(line, 16));
        line = next_line(input);
        REQUIRE(!line || !*line);
    }
    while (line && (line = next_line(input)) && *line) {
        split_field(line);
        REQUIRE(fields_may_trail(line, strlen(line)));
    }
    return total;
}

static void check_request_line(char *line, const struct judged *judged, bool is_via_proxy)
{
    REQUIRE(line && strcmp(strsep(&line, " "), judged->method) == 0 && line);

    const char *target = strsep(&line, " ");

    if (is_via_proxy) {
        char host[NAME_SIZE];
        uint16_t port = 80;

        REQUIRE(strncmp(target, "http://", strlen("http://")) == 0);
        target += strlen("http://");
        REQUIRE(fields_parse_authority(target, strcspn(target, "/"), host, &port));
        REQUIRE(port == judged->site.to.port);
        REQUIRE(!judged->site.name[0] || strcmp(host, judged->site.name) == 0);
        target = strchr(target, '/') ?: "*";
    }
    REQUIRE(strcmp(target, judged->path) == 0 && strcasecmp(judged->method, "CONNECT"));
    for (; *target; target++)
        REQUIRE((uint8_t)*target > ' ');
    REQUIRE(line && (strcmp(line, "HTTP/1.1") == 0 || strcmp(line, "HTTP/1.0") == 0));
}

static void check_request(struct input *input, const struct judged *judged)
{
    struct gate_request found = {0};
    char host[NAME_SIZE] = "";
    unsigned hosts = 0, framings = 0;
    uint64_t length = 0;
    uint16_t port;
    bool is_chunked = false;
    char *line;

    check_request_line(next_line(input), judged,
                       harness.has_proxy && judged->site.form != FORM_TLS &&
                           !judged->last.is_upgrade);
    while (REQUIRE(line = next_line(input)), *line) {
        const char *value = split_field(line);

        fields_note_override(&found, line, strlen(line));
        if (strcasecmp(line, "host") == 0) {
            REQUIRE(!hosts++);
            REQUIRE(!*value || fields_parse_authority(value, strlen(value), host, &port));
        } else if (strcasecmp(line, "content-length") == 0) {
            REQUIRE(!framings++);
            length = read_number(value, 10);
        } else if (strcasecmp(line, "transfer-encoding") == 0) {
            REQUIRE(!framings++ && strcasecmp(value, "chunked") == 0);
            is_chunked = true;
        } else if (strcasecmp(line, "upgrade") == 0) {
            REQUIRE(judged->last.is_upgrade && strncasecmp(value, "h2", 2));
        }
    }
    REQUIRE(strcmp(host, judged->site.name) == 0);
    REQUIRE(!found.has_override && !found.has_path_override);
    REQUIRE(judged->last.has_body == (is_chunked || length));

    uint64_t sent = is_chunked ? read_chunks(input) : skip(input, length);

    if (judged->last.status == 101) {
        REQUIRE(judged->last.is_upgrade);
        sent += skip(input, UINT64_MAX);
    }
    REQUIRE(sent <= judged->last.sent_bytes);
}

/* Returns `harness.judged_count` if there is none. */
static size_t next_sent(size_t index)
{
    while (index < harness.judged_count &&
           (!harness.judged[index].is_admitted || strstr(harness.judged[index].site.name, "down")))
        index++;
    return index;
}

static void check_servers(void)
{
    size_t index = next_sent(0);

    for (size_t i = 0; i < harness.server_count; i++) {
        const struct peer *server = &harness.servers[i];
        struct input input = {server->got, server->got + server->size};
        const char *name = index < harness.judged_count ? harness.judged[index].site.name : "";

        for (; input.at < input.end; index = next_sent(index + 1)) {
            REQUIRE(index < harness.judged_count);
            REQUIRE(strcmp(name, harness.judged[index].site.name) == 0);
            check_request(&input, &harness.judged[index]);
        }
    }

    /* Only the last can have been lost with its connection. */
    REQUIRE(harness.server_count == HARNESS_SERVERS ||
            next_sent(index + 1) >= harness.judged_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;

    if (!size)
        return 0;
    start(data[0]);
    for (const uint8_t *step = data + 1; step < end;) {
        const uint8_t *next = memchr(step + 1, NEXT, end - step - 1) ?: end;

        act(*step, step + 1, next - step - 1);
        step = next + (next < end);
    }
    harness_hang_up();
    if (!TAKE(has_repeated, false))
        check_servers();
    harness_clear();
    return 0;
}
