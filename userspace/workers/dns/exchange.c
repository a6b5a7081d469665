#include "workers/dns/exchange.h"

#include <string.h>
#include <sys/random.h>

#include "abi.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "workers/dns/descriptors.h"
#include "workers/dns/stream.h"

/* Before musl gives up, at five seconds, so that a run that ends then has its event. */
#define OVERDUE_SECONDS 4

/* What glibc waits for one server, and for three, by default. */
#define CROWDED_SECONDS 10
#define PATIENCE_SECONDS 30

#define SHUN_NS (30 * NS_PER_SECOND)

/* The query to one server. It stays open while the next server is tried, so a slow answer counts.
 */
struct attempt {
    struct dns_exchange *exchange;
    struct name_server server;
    size_t index; /* among the upstreams */
    struct event *datagrams;
    struct bufferevent *stream;
    struct dns_job reading;
    uint16_t id;
    bool without_edns;
    bool failed;
    bool is_silent; /* asked, and not heard from */
};

struct dns_exchange {
    struct dns_share *share;
    struct dns_upstreams *upstreams;
    const struct dns_key *key;
    const struct dns_exchange_handler *handler;
    void *context;
    struct event *timer;
    unsigned seconds;
    bool was_heard; /* a server has responded, if only with a failure */
    size_t turn;
    size_t count;
    struct attempt attempts[DNS_SERVERS_MAX];
};

static void close_attempt(struct attempt *attempt)
{
    dns_share_cancel(attempt->exchange->share, &attempt->reading);
    if (attempt->datagrams) {
        const int fd = event_get_fd(attempt->datagrams);

        event_free(TAKE_PTR(attempt->datagrams));
        close(fd);
    }
    if (attempt->stream)
        bufferevent_free(TAKE_PTR(attempt->stream));
}

void dns_exchange_cancel(struct dns_exchange *exchange)
{
    for (size_t i = 0; i < exchange->count; i++)
        close_attempt(&exchange->attempts[i]);
    if (exchange->timer)
        event_free(exchange->timer);
    free(exchange);
}

static void finish(struct dns_exchange *exchange, struct dns_answer *answer)
{
    const struct dns_exchange_handler *handler = exchange->handler;
    void *context = exchange->context;

    if (!exchange->was_heard && exchange->seconds < OVERDUE_SECONDS)
        handler->unanswered(context);
    dns_exchange_cancel(exchange);
    handler->done(context, answer);
}

/* Only silence while another server answers tells a dead server from a slow name. */
static void shun_silent_servers(const struct attempt *winner)
{
    const struct dns_exchange *exchange = winner->exchange;

    for (const struct attempt *other = exchange->attempts; other < winner; other++)
        if (other->is_silent)
            exchange->upstreams->shunned_until[other->index] = clock_ns(CLOCK_BOOTTIME) + SHUN_NS;
    exchange->upstreams->shunned_until[winner->index] = 0;
}

/* Connecting makes the kernel pick a random port, and drop datagrams from any other source. */
static int connect_to(const struct name_server *server, int type)
{
    struct sockaddr_storage peer;
    const socklen_t size = name_server_to_sockaddr(server, &peer);
    const bool v4 = peer.ss_family == AF_INET;
    const int hops = DNS_UPSTREAM_HOPS;
    AUTO_CLOSE int fd =
        dns_descriptor_claim(socket(peer.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (fd < 0)
        return fd;
    if (setsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TTL : IPV6_UNICAST_HOPS, &hops,
                   sizeof(hops)) < 0)
        return -errno;
    if (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)
        return -errno;
    return TAKE_FD(fd);
}

static void on_datagram(evutil_socket_t fd, short what, void *context);
static void on_stream_data(struct bufferevent *stream, void *context);
static void on_stream_event(struct bufferevent *stream, short what, void *context);

static int open_datagrams(struct attempt *attempt)
{
    if (getrandom(&attempt->id, sizeof(attempt->id), 0) != sizeof(attempt->id))
        return -EIO;

    AUTO_CLOSE int fd = connect_to(&attempt->server, SOCK_DGRAM);

    if (fd < 0)
        return fd;
    attempt->datagrams =
        event_new(attempt->exchange->share->loop, fd, EV_READ | EV_PERSIST, on_datagram, attempt);
    if (!attempt->datagrams)
        return -ENOMEM;
    TAKE_FD(fd);
    attempt->is_silent = true;
    return event_add(attempt->datagrams, NULL) < 0 ? -ENOMEM : 0;
}

static int ask_by_datagram(struct attempt *attempt)
{
    uint8_t query[LDNS_MIN_BUFLEN];
    const int result = attempt->datagrams ? 0 : open_datagrams(attempt);

    if (result < 0)
        return result;

    const size_t size =
        dns_query_render(attempt->exchange->key, attempt->id, !attempt->without_edns, query);

    return send(event_get_fd(attempt->datagrams), query, size, 0) < 0 ? -errno : 0;
}

static int ask_by_stream(struct attempt *attempt)
{
    uint8_t query[LDNS_MIN_BUFLEN];
    const size_t size = dns_query_render(attempt->exchange->key, attempt->id, false, query);

    close_attempt(attempt);

    AUTO_CLOSE int fd = connect_to(&attempt->server, SOCK_STREAM);

    if (fd < 0)
        return fd;
    attempt->stream =
        bufferevent_socket_new(attempt->exchange->share->loop, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!attempt->stream)
        return -ENOMEM;
    TAKE_FD(fd);
    bufferevent_setcb(attempt->stream, on_stream_data, NULL, on_stream_event, attempt);
    dns_stream_write(bufferevent_get_output(attempt->stream), query, size);
    return bufferevent_enable(attempt->stream, EV_READ) < 0 ? -ENOMEM : 0;
}

/* Asks the next server in turn that has not failed. Returns false when none is left. */
static bool ask_next(struct dns_exchange *exchange)
{
    for (size_t tried = 0; tried < exchange->count; tried++) {
        struct attempt *attempt = &exchange->attempts[exchange->turn++ % exchange->count];

        if (attempt->failed)
            continue;
        if (attempt->stream || ask_by_datagram(attempt) == 0)
            return true;
        close_attempt(attempt);
        attempt->failed = true;
    }
    return false;
}

static void fail_attempt(struct attempt *attempt)
{
    close_attempt(attempt);
    attempt->failed = true;
    if (!ask_next(attempt->exchange))
        finish(attempt->exchange, NULL);
}

static void handle_response(struct attempt *attempt, const uint8_t *message, size_t size)
{
    struct dns_answer answer;
    const enum dns_response response =
        dns_answer_parse(message, size, attempt->exchange->key, attempt->id, &answer);
    const bool by_datagram = !attempt->stream;

    if (response == DNS_RESPONSE_UNRELATED && by_datagram)
        return;
    attempt->is_silent = false;
    attempt->exchange->was_heard = true;
    if (response == DNS_RESPONSE_ANSWER) {
        shun_silent_servers(attempt);
        finish(attempt->exchange, &answer);
        return;
    }
    if (response == DNS_RESPONSE_TRUNCATED && by_datagram && ask_by_stream(attempt) == 0)
        return;
    if (response == DNS_RESPONSE_NO_EDNS && by_datagram && !attempt->without_edns) {
        attempt->without_edns = true;
        if (ask_by_datagram(attempt) == 0)
            return;
    }
    fail_attempt(attempt);
}

static void read_response(void *context)
{
    struct attempt *attempt = context;
    uint8_t message[DNS_MESSAGE_MAX];
    ssize_t size;

    if (attempt->stream) {
        bufferevent_enable(attempt->stream, EV_READ);
        size = dns_stream_read(bufferevent_get_input(attempt->stream), message, sizeof(message));
    } else {
        size = recv(event_get_fd(attempt->datagrams), message, sizeof(message), 0);
    }
    if (size >= 0)
        handle_response(attempt, message, (size_t)size);
    else if (!attempt->stream && errno != EAGAIN && errno != EINTR)
        fail_attempt(attempt);
}

static void on_datagram(evutil_socket_t fd, short what, void *context)
{
    struct attempt *attempt = context;

    (void)fd, (void)what;
    if (dns_share_claim(attempt->exchange->share, &attempt->reading))
        read_response(attempt);
}

static void on_stream_data(struct bufferevent *stream, void *context)
{
    struct attempt *attempt = context;

    if (dns_share_claim(attempt->exchange->share, &attempt->reading))
        read_response(attempt);
    else
        bufferevent_disable(stream, EV_READ); /* or its end would overtake the response */
}

static void on_stream_event(struct bufferevent *stream, short what, void *context)
{
    (void)stream;
    (void)what;
    fail_attempt(context);
}

static bool is_out_of_time(const struct dns_exchange *exchange)
{
    return exchange->seconds >= PATIENCE_SECONDS ||
           (exchange->seconds >= CROWDED_SECONDS &&
            exchange->handler->is_in_the_way(exchange->context));
}

/* A client's own retries join this exchange, so it goes on asking for them, at half the pace. */
static void on_second(evutil_socket_t fd, short what, void *context)
{
    struct dns_exchange *exchange = context;
    const unsigned seconds = ++exchange->seconds;
    const bool asks = seconds < OVERDUE_SECONDS || seconds % 2;

    (void)fd, (void)what;
    if (seconds == OVERDUE_SECONDS)
        exchange->handler->unanswered(exchange->context);
    if (is_out_of_time(exchange) || (asks && !ask_next(exchange)))
        finish(exchange, NULL);
}

static void add_attempts(struct dns_exchange *exchange, bool shunned, uint64_t now)
{
    const struct dns_upstreams *upstreams = exchange->upstreams;

    for (size_t i = 0; i < upstreams->servers.count; i++) {
        if ((upstreams->shunned_until[i] > now) != shunned)
            continue;

        struct attempt *attempt = &exchange->attempts[exchange->count++];

        *attempt = (struct attempt){.exchange = exchange,
                                    .server = upstreams->servers.list[i],
                                    .index = i,
                                    .reading = {.run = read_response, .context = attempt}};
    }
}

struct dns_exchange *dns_exchange_start(struct dns_share *share, struct dns_upstreams *upstreams,
                                        const struct dns_key *key,
                                        const struct dns_exchange_handler *handler, void *context)
{
    static const struct timeval second = {.tv_sec = 1};
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    struct dns_exchange *exchange = xcalloc(1, sizeof(*exchange));

    *exchange = (struct dns_exchange){
        .share = share, .upstreams = upstreams, .key = key, .handler = handler, .context = context};
    add_attempts(exchange, false, now);
    add_attempts(exchange, true, now);
    exchange->timer = event_new(share->loop, -1, EV_PERSIST, on_second, exchange);
    if (!exchange->timer || event_add(exchange->timer, &second) < 0 || !ask_next(exchange)) {
        dns_exchange_cancel(exchange);
        return NULL;
    }
    return exchange;
}
