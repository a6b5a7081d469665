/*
 * A client's first bytes, up to the relay's answer to a TLS hello. The input is a byte of choices,
 * a byte for the size of the pieces, and what the client sends.
 *
 * A server hears nothing without a verdict, and through a tunnel gets the client's bytes unchanged.
 */
#include "../unit/relay_harness.h"
#include "base/dns_name.h"
#include "base/inet.h"
#include "fuzz.h"
#include "workers/relay/authority.h"
#include "workers/relay/connection.h"
#include "workers/relay/tls.h"

enum choice {
    ROUTE_BITS = 3,
    ADMITS_SILENCE = 4,
    AFTER_CONNECT = 8,
};

static uint8_t choices;
static enum gate_route given;

int LLVMFuzzerInitialize(int *argc, char ***argv);
enum gate_route __wrap_gate_route(const struct site *site, struct refusal *refusal);

enum gate_route __wrap_gate_route(const struct site *site, struct refusal *refusal)
{
    struct address address;

    REQUIRE(!site->name[0] || dns_name_is_plain(site->name) || !inet_parse(site->name, &address));
    REQUIRE(!(choices & AFTER_CONNECT) || strcmp(site->name, "allowed.test") == 0);
    refusal_set(refusal, 403, "no-rule", "no rule\n");
    return given = (choices & ROUTE_BITS) % (GATE_INSPECT + 1);
}

enum gate_silence gate_silence(const struct site *site)
{
    (void)site;
    return (choices & ADMITS_SILENCE) ? SILENCE_ADMITTED : SILENCE_REFUSED;
}

void gate_refuse_site(const struct site *site, enum reason reason, unsigned status, const char *why,
                      struct refusal *refusal)
{
    (void)site;
    if (refusal)
        refusal_set(refusal, status, harness_reason(reason), "%s\n", why);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct text_stream printed;
    struct error error;
    FILE *const real_stdout = stdout;

    (void)argc, (void)argv;
    stdout = text_stream_open(&printed);
    REQUIRE(authority_print_new(&error) == 0);
    stdout = real_stdout;

    AUTO_FREE char *pem = text_stream_close(&printed);

    REQUIRE(tls_prepare(&error) == 0);
    tls_configure(pem, pem, "");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    choices = data[0];
    given = GATE_REFUSE;

    const struct site site = harness_site(choices & AFTER_CONNECT ? "allowed.test" : "", FORM_ANY);
    const size_t piece = data[1] ?: size;
    const struct peer *server = &harness.servers[0];

    data += 2;
    size -= 2;
    connection_start(peer_open(&harness.client), &site);
    for (size_t at = 0; at < size; at += piece)
        peer_send(&harness.client, data + at, size - at < piece ? size - at : piece);
    if (harness.server_count) {
        REQUIRE(given != GATE_REFUSE || harness.judged_count);
        REQUIRE(given != GATE_PASS || (server->size == size && !memcmp(server->got, data, size)));

        /* With no server, the relay still answers the hello. */
        peer_close(&harness.servers[0]);
    }
    harness_clear();
    return 0;
}
