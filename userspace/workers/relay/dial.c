/*
 * The client's own connect() has succeeded, so it will not try its name's other addresses. The
 * relay does that for it, as in RFC 8305.
 */
#include "workers/relay/dial.h"

#include <netinet/tcp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/inet.h"
#include "workers/relay/lookup.h"
#include "workers/relay/proxy_connect.h"

#define MAX_ATTEMPTS 8
#define STAGGER_NS (250 * NS_PER_MS)
#define CONNECT_NS (30 * NS_PER_SECOND)
#define TUNNEL_NS (90 * NS_PER_SECOND) /* longer than a proxy tries, so that its answer is seen */
#define KEEPALIVE_SECONDS 60

_Static_assert(PROXY_ENDPOINTS <= MAX_ATTEMPTS, "each endpoint is tried");

struct attempt {
    struct dial *dial;
    struct destination peer;
    struct stream *stream;
    int failure;
};

struct dial {
    struct site site;
    dial_done *done;
    void *context;

    struct attempt attempts[MAX_ATTEMPTS];
    size_t count, started;
    struct event *timer;
    uint64_t deadline_ns;
    bool may_look_up;
    struct lookup *lookup;

    bool is_proxied;
    struct proxy_connect *request;
    struct stream *winner;
};

static void stop_racing(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++)
        stream_reset(TAKE_PTR(dial->attempts[i].stream));
    lookup_cancel(TAKE_PTR(dial->lookup));
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    stop_racing(dial);
    stream_reset(dial->winner);
    proxy_connect_free(dial->request);
    event_free(dial->timer);
    free(dial);
}

static void finish(struct dial *dial, const struct refusal *refusal)
{
    struct stream *server = refusal ? NULL : TAKE_PTR(dial->winner);
    dial_done *done = dial->done;
    void *context = dial->context;

    dial_cancel(dial);
    if (server)
        stream_watch(server, NULL, NULL);
    done(context, server, refusal);
}

/* An event too, since a client whose TLS is not inspected sees only a reset. */
static void blame_proxy(struct dial *dial, unsigned status, const char *why)
{
    struct refusal refusal;

    gate_refuse_site(&dial->site, REASON_NO_ROUTE, 0, why, NULL);
    refusal_set(&refusal, status, REFUSAL_PROXY, "%s", why);
    finish(dial, &refusal);
}

static void give_up(struct dial *dial)
{
    const struct attempt *first = &dial->attempts[0];
    const int code = first->failure ? -first->failure : ETIMEDOUT;
    const unsigned status = code == ETIMEDOUT ? 504 : 502;
    const char *peer = dial->is_proxied   ? "the proxy"
                       : *dial->site.name ? dial->site.name
                                          : "the server";
    AUTO_FREE char *why =
        xasprintf("cannot connect to %s at %s: %s", peer,
                  inet_format_endpoint(&first->peer.address, first->peer.port).text,
                  code == EPERM ? "the firewall refuses it" : strerror(code));
    struct refusal refusal;

    if (dial->winner) {
        blame_proxy(dial, 504, "the proxy does not answer a request for a tunnel");
    } else if (!dial->count) {
        blame_proxy(dial, 502, "the proxy's name has no address");
    } else if (dial->is_proxied && code != EPERM) {
        blame_proxy(dial, status, why);
    } else {
        refusal_set(&refusal, status, "unreachable", "%s", why);
        finish(dial, &refusal);
    }
}

static void set_timer(struct dial *dial, uint64_t delay_ns)
{
    const struct timeval delay = clock_timeval(delay_ns);

    evtimer_add(dial->timer, &delay);
}

static void on_proxy_ready(void *context)
{
    struct dial *dial = context;
    struct error error;
    const int result = proxy_connect_advance(dial->request, dial->winner, &error);

    if (result == 0)
        finish(dial, NULL);
    else if (result != -EAGAIN)
        blame_proxy(dial, 502, error.text);
}

static void on_attempt_ready(void *context)
{
    struct attempt *attempt = context;
    struct dial *dial = attempt->dial;

    attempt->failure = stream_failure(attempt->stream);
    /* After these two the server had accepted, and may have said why it left. */
    if (attempt->failure && attempt->failure != -ECONNRESET && attempt->failure != -EPIPE) {
        stream_reset(TAKE_PTR(attempt->stream));
        set_timer(dial, 0);
        return;
    }
    if (!stream_is_connected(attempt->stream))
        return;
    dial->winner = TAKE_PTR(attempt->stream);
    if (!dial->request) {
        finish(dial, NULL);
        return;
    }
    stop_racing(dial);
    set_timer(dial, TUNNEL_NS);
    stream_watch(dial->winner, on_proxy_ready, dial);
}

static int start_attempt(struct dial *dial, struct attempt *attempt)
{
    const int on = 1, idle = KEEPALIVE_SECONDS;
    struct sockaddr_storage address;
    const socklen_t size = inet_to_sockaddr(&attempt->peer.address, attempt->peer.port, &address);
    AUTO_CLOSE int fd = gate_socket(&dial->site, &attempt->peer);

    if (fd < 0)
        return fd;
    /* The client's own keepalives end at the relay. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
    if (connect(fd, (struct sockaddr *)&address, size) < 0 && errno != EINPROGRESS)
        return -errno;
    attempt->stream = stream_open(TAKE_FD(fd));
    stream_watch(attempt->stream, on_attempt_ready, attempt);
    return 0;
}

static bool start_next(struct dial *dial)
{
    while (dial->started < dial->count) {
        struct attempt *attempt = &dial->attempts[dial->started++];

        attempt->failure = start_attempt(dial, attempt);
        if (!attempt->failure)
            return true;
    }
    return false;
}

static void add_peer(struct dial *dial, const struct destination *peer)
{
    for (size_t i = 0; i < dial->count; i++)
        if (address_equal(&dial->attempts[i].peer.address, &peer->address) &&
            dial->attempts[i].peer.port == peer->port)
            return;
    if (dial->count < MAX_ATTEMPTS)
        dial->attempts[dial->count++] = (struct attempt){.dial = dial, .peer = *peer};
}

/* Takes turns between the families, and begins with the one that has not been tried. */
static void add_addresses(struct dial *dial, const struct address *addresses, size_t count)
{
    struct destination peer = dial->site.to;
    bool wants_v4 = !address_is_v4(&peer.address);
    size_t next[2] = {0};

    for (; next[0] < count || next[1] < count; wants_v4 = !wants_v4) {
        size_t *i = &next[wants_v4];

        while (*i < count && address_is_v4(&addresses[*i]) != wants_v4)
            ++*i;
        if (*i < count) {
            peer.address = addresses[(*i)++];
            add_peer(dial, &peer);
        }
    }
}

/* A client that chose an address which the name does not have meant that very address. */
static void on_addresses(void *context, const struct address *addresses, size_t count)
{
    struct dial *dial = context;

    dial->lookup = NULL;
    for (size_t i = 0; i < count; i++)
        if (address_equal(&addresses[i], &dial->site.to.address))
            add_addresses(dial, addresses, count);
    set_timer(dial, 0);
}

static bool has_hope(const struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++)
        if (dial->attempts[i].stream)
            return true;
    return dial->lookup;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    (void)fd, (void)what;
    if (dial->winner || now >= dial->deadline_ns) {
        give_up(dial);
        return;
    }
    if (TAKE(dial->may_look_up, false))
        dial->lookup = lookup_start(dial->site.name, on_addresses, dial);
    if (start_next(dial))
        set_timer(dial, STAGGER_NS);
    else if (has_hope(dial))
        set_timer(dial, dial->deadline_ns - now);
    else
        give_up(dial);
}

struct dial *dial_start(const struct site *site, dial_done *done, void *context)
{
    struct dial *dial = xcalloc(1, sizeof(*dial));
    struct gate_proxy proxy;

    dial->site = *site;
    dial->done = done;
    dial->context = context;
    dial->timer = evtimer_new(gate_loop(), on_timer, dial);
    dial->deadline_ns = clock_ns(CLOCK_MONOTONIC) + CONNECT_NS;
    dial->is_proxied = gate_find_proxy(site, &proxy);
    if (dial->is_proxied) {
        for (size_t i = 0; i < proxy.count; i++)
            add_peer(dial, &proxy.endpoints[i]);
        if (site->form != FORM_HTTP || site->needs_tunnel)
            dial->request = proxy_connect_new(&proxy, site->to.port);
    } else {
        add_peer(dial, &site->to);
        dial->may_look_up = *site->name;
    }
    set_timer(dial, start_next(dial) ? STAGGER_NS : 0);
    return dial;
}
