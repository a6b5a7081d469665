#include "workers/relay/redial.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/strings.h"
#include "workers/relay/tls_dial.h"

struct redial {
    struct tls_dial *dial;
    bool is_http2;
    dial_done *done;
    void *context;
};

static void on_dialled(void *context, struct stream *server, const char *protocol,
                       const struct refusal *refusal)
{
    const struct redial redial = *(struct redial *)context;
    struct refusal own;

    free(context);
    if (server && string_equal(protocol, "h2") != redial.is_http2) {
        stream_close(TAKE_PTR(server));
        refusal_set(&own, 502, REFUSAL_HANDSHAKE, "the server no longer offers HTTP/2");
        refusal = &own;
    }
    redial.done(redial.context, server, refusal);
}

struct redial *redial_start(const struct site *site, bool is_http2, dial_done *done, void *context)
{
    static const struct protocols http1 = {"\10http/1.1", 9}, http2 = {"\2h2", 3};
    struct redial *redial = xcalloc(1, sizeof(*redial));

    *redial = (struct redial){.is_http2 = is_http2, .done = done, .context = context};
    redial->dial = tls_dial_start(site, is_http2 ? &http2 : &http1, on_dialled, redial);
    return redial;
}

void redial_cancel(struct redial *redial)
{
    if (redial)
        tls_dial_cancel(redial->dial);
    free(redial);
}
