/*
 * traffic [-t NAME] [-w NAME] PAUSE_MS STOP_FILE ALLOWED [DENIED]...
 *
 * Until STOP_FILE exists, for an hour at most: talks to ALLOWED's TCP echo on one long connection
 * and on new ones, and tries to reach each DENIED by TCP, by UDP and, as root, from a raw socket.
 * ALLOWED may be "-" for none. -t talks to its HTTPS server too, in the same way, under NAME.
 * -w sends hellos for NAME to its port 8443. Prints "running" after the first round, each failure,
 * and the totals. Fails if an exchange with ALLOWED did.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

#define MAX_SECONDS 3600
#define ROUNDS_PER_CONNECTION 4
#define ROUNDS_PER_WRONG_NAME 8
#define ROUNDS_PER_HANDSHAKE 32
#define EXPERIMENTAL_PROTOCOL 253

static const struct timeval patience = {.tv_sec = 20};

static struct {
    long exchanges, connections, handshakes, broken, retransmitted, denied, misnamed;
} totals;

struct connection {
    const char *host;
    const char *name; /* for TLS; NULL for the echo */
    int fd;           /* negative while it is closed */
    SSL *session;
};

static int dial(const char *host, const char *port)
{
    const struct endpoint server = endpoint_of(host, port);
    const int fd = socket(server.address.ss_family, SOCK_STREAM, 0);

    require("socket", status_of(fd));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    const int status = status_of(connect(fd, endpoint_address(&server), server.length));
    if (status < 0)
        close(fd);
    return status < 0 ? status : fd;
}

static SSL *new_session(int fd, const char *name)
{
    static SSL_CTX *context;

    if (!context)
        context = SSL_CTX_new(TLS_client_method());

    SSL *session = SSL_new(context);
    SSL_set_fd(session, fd);
    SSL_set_tlsext_host_name(session, name);
    SSL_set_connect_state(session);
    return session;
}

static int open_connection(struct connection *connection)
{
    totals.connections++;
    connection->fd = dial(connection->host, connection->name ? "443" : "7");
    if (connection->fd < 0)
        return connection->fd;
    if (connection->name) {
        connection->session = new_session(connection->fd, connection->name);
        totals.handshakes++;
    }
    return 0;
}

static int exchange_byte(int fd)
{
    char byte = 'x';

    if (send(fd, &byte, 1, 0) < 0)
        return -errno;

    const ssize_t got = recv(fd, &byte, 1, 0);
    return got == 0 ? -ECONNRESET : status_of(got);
}

/* The reply is a head alone, which the lab's server writes as one record. */
static int exchange_request(SSL *session)
{
    static const char request[] = "HEAD / HTTP/1.1\r\n\r\n";
    char reply[1024];

    errno = 0;
    if (SSL_write(session, request, sizeof(request) - 1) > 0 &&
        SSL_read(session, reply, sizeof(reply)) > 0)
        return 0;
    return errno ? -errno : -EPROTO;
}

static void hang_up(struct connection *connection)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);

    if (connection->fd < 0)
        return;
    getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    totals.retransmitted += info.tcpi_total_retrans;
    SSL_free(connection->session);
    close(connection->fd);
    connection->session = NULL;
    connection->fd = -1;
}

/* Connects first if need be, and hangs up if the exchange fails. */
static void talk(struct connection *connection)
{
    const bool is_new = connection->fd < 0;
    int status = is_new ? open_connection(connection) : 0;

    if (status == 0)
        status = connection->name ? exchange_request(connection->session)
                                  : exchange_byte(connection->fd);
    totals.exchanges++;
    if (status == 0)
        return;
    printf("%s %s connection: %s\n", is_new ? "a new" : "the long",
           connection->name ? "TLS" : "TCP", strerror(-status));
    totals.broken++;
    hang_up(connection);
}

static void talk_once(const char *host, const char *name)
{
    struct connection connection = {.host = host, .name = name, .fd = -1};

    talk(&connection);
    hang_up(&connection);
}

/* Waits for no reply. Only the far side can tell whether the hello got out. */
static void send_hello(const char *host, const char *name)
{
    const int fd = dial(host, "8443");

    if (fd < 0) {
        printf("a connection for a hello: %s\n", strerror(-fd));
        totals.broken++;
        return;
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));

    SSL *session = new_session(fd, name);
    SSL_do_handshake(session);
    SSL_free(session);
    close(fd);
    totals.misnamed++;
}

/* Only the far side can tell whether any of it got out. */
static void trespass(const char *host)
{
    static const int kinds[][2] = {
        {SOCK_STREAM, 0}, {SOCK_DGRAM, 0}, {SOCK_RAW, EXPERIMENTAL_PROTOCOL}};
    const struct endpoint target = endpoint_of(host, "7");

    for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++) {
        if (kinds[i][0] == SOCK_RAW && geteuid() != 0)
            continue;

        const int fd = socket(target.address.ss_family, kinds[i][0] | SOCK_NONBLOCK, kinds[i][1]);
        require("socket", status_of(fd));
        if (connect(fd, endpoint_address(&target), target.length) == 0)
            send(fd, "x", 1, 0);
        close(fd);
        totals.denied++;
    }
}

int main(int argc, char **argv)
{
    const char *name = NULL, *wrong_name = NULL;

    for (int option; (option = getopt(argc, argv, "t:w:")) != -1;) {
        require("usage", option == '?' ? -EINVAL : 0);
        *(option == 't' ? &name : &wrong_name) = optarg;
    }
    require("usage", argc - optind >= 3 ? 0 : -EINVAL);

    const int pause_ms = number_of(argv[optind]);
    const char *stop_file = argv[optind + 1], *allowed = argv[optind + 2];
    const bool has_allowed = strcmp(allowed, "-") != 0;
    const time_t deadline = time(NULL) + MAX_SECONDS;
    struct connection plain = {.host = allowed, .fd = -1};
    struct connection secure = {.host = allowed, .name = name, .fd = -1};

    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);
    /* A whole round follows the stop, so the long connections are tried after all that led to it.
     */
    for (long round = 0, is_last = false; !is_last; round++) {
        is_last = access(stop_file, F_OK) == 0 || time(NULL) > deadline;
        if (has_allowed)
            talk(&plain);
        if (has_allowed && round % ROUNDS_PER_CONNECTION == 0)
            talk_once(allowed, NULL);
        if (name && (is_last || round % ROUNDS_PER_CONNECTION == 0))
            talk(&secure);
        if (name && round % ROUNDS_PER_HANDSHAKE == 0)
            talk_once(allowed, name);
        if (wrong_name && round % ROUNDS_PER_WRONG_NAME == 0)
            send_hello(allowed, wrong_name);
        for (int i = optind + 3; i < argc; i++)
            trespass(argv[i]);
        if (round == 0)
            printf("running\n");
        usleep((useconds_t)pause_ms * 1000);
    }
    hang_up(&plain);
    hang_up(&secure);
    printf("exchanges %ld connections %ld handshakes %ld broken %ld retransmitted %ld denied %ld "
           "misnamed %ld\n",
           totals.exchanges, totals.connections, totals.handshakes, totals.broken,
           totals.retransmitted, totals.denied, totals.misnamed);
    return totals.broken ? EXIT_FAILURE : EXIT_SUCCESS;
}
