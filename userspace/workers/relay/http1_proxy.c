/* Which site a request is for, when the client takes the relay for the company's proxy. */
#include <netinet/in.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/inet.h"
#include "workers/relay/connection.h"
#include "workers/relay/http1.h"
#include "workers/relay/http1_loop.h"

/* The name is judged again, and the server dialled, once the tunnel's first bytes show its form. */
static void open_tunnel(struct http1_session *session)
{
    static const char reply[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    struct stream *client = session->client;
    struct refusal refusal;

    if (gate_route(&session->site, &refusal) == GATE_REFUSE) {
        http1_session_answer(session, &refusal);
        return;
    }
    session->site.asked_address = inet_parse(session->site.name, &(struct address){0}) == 0;
    session->client = NULL;
    http1_session_close(session);
    stream_write(client, reply, strlen(reply));
    stream_flush(client);
    connection_start(client, &session->site);
}

static void on_looked_up(void *context, const struct address *addresses, size_t count)
{
    struct http1_session *session = context;
    struct refusal refusal;

    session->lookup = NULL;
    if (!count) {
        gate_explain_lookup(&session->site, &refusal);
        http1_session_answer(session, &refusal);
    } else {
        session->site.to.address = addresses[0];
        if (session->site.form == FORM_ANY)
            open_tunnel(session);
        else
            http1_loop_admit(session);
    }
    http1_loop_run(session);
}

static void route(struct http1_session *session, const struct http1_target *target,
                  const char *fault)
{
    if (!fault && !target->is_connect && !target->is_whole_url)
        fault = "a request to a proxy is CONNECT, or has a whole http:// URL";
    if (!fault && target->is_connect && session->request.has_body)
        fault = "CONNECT has a body";
    if (target->is_connect) {
        stream_close(TAKE_PTR(session->server));
        session->is_last = true;
    }

    const bool is_same = http1_loop_aim(session, target->host, target->port);

    session->site.form = target->is_connect ? FORM_ANY : FORM_HTTP;
    if (!is_same)
        session->site.to.address = (struct address){0};
    if (fault)
        http1_session_reject(session, REASON_MALFORMED, 400, fault);
    else if (is_same)
        http1_loop_admit(session);
    else
        session->lookup = lookup_start(target->host, on_looked_up, session);
}

void http1_serve_proxy(struct stream *client, const struct process *process)
{
    const struct site site = {
        .to.protocol = IPPROTO_TCP,
        .form = FORM_HTTP,
        .process = *process,
        .asked_proxy = true,
    };

    http1_loop_start(client, NULL, &site, route);
}
