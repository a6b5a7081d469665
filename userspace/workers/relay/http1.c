/* Which site a request is for, on a connection to a server's address. */
#include "workers/relay/http1.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/inet.h"
#include "workers/relay/http1_loop.h"

#define NO_TUNNEL "CONNECT would open a tunnel that cannot be judged"

static bool is_same_site(const struct site *site, const struct http1_target *target)
{
    /* A port in Host picks no other server on plain HTTP, where forwarded ports make it differ. */
    if (site->form == FORM_TLS && target->port && target->port != site->to.port)
        return false;
    return strcmp(target->host, site->name[0] ? site->name : inet_format(&site->to.address).text) ==
           0;
}

static void refuse_other_site(struct http1_session *session, const struct http1_target *target)
{
    const struct site *site = &session->site;
    struct refusal refusal;
    AUTO_FREE char *why =
        xasprintf("the request is for %s, port %u, on a connection to %s, port %u", target->host,
                  target->port ?: site->to.port, site->name, site->to.port);

    gate_reject(&session->request, REASON_WRONG_NAME, 403, why, &refusal);
    http1_session_answer(session, &refusal);
}

/* For a connection that was named by its hello, or by CONNECT. */
static void route_to_named(struct http1_session *session, const struct http1_target *target,
                           const char *fault)
{
    if (!fault && target->is_connect)
        fault = NO_TUNNEL;
    if (!fault && !target->host[0] && !session->from_client.is_1_0)
        fault = "the request has no Host";
    if (fault)
        http1_session_reject(session, REASON_MALFORMED, 400, fault);
    else if (target->host[0] && !is_same_site(&session->site, target))
        refuse_other_site(session, target);
    else
        http1_loop_admit(session);
}

static void route_by_host(struct http1_session *session, const struct http1_target *target,
                          const char *fault)
{
    http1_loop_aim(session, target->host, session->site.to.port);
    if (fault || target->is_connect)
        http1_session_reject(session, REASON_MALFORMED, 400, fault ?: NO_TUNNEL);
    else
        http1_loop_admit(session);
}

void http1_serve(struct stream *client, struct stream *server, const struct site *site,
                 const struct refusal *failure)
{
    struct http1_session *session = http1_loop_start(client, server, site, route_to_named);

    session->site.form = FORM_TLS;
    if (!server)
        session->failure = memcpy(xcalloc(1, sizeof(*failure)), failure, sizeof(*failure));
}

void http1_serve_plain(struct stream *client, const struct site *site)
{
    struct address address;
    const bool is_named = site->name[0] && inet_parse(site->name, &address) < 0;
    struct http1_session *session =
        http1_loop_start(client, NULL, site, is_named ? route_to_named : route_by_host);

    session->site.form = FORM_HTTP;
}
