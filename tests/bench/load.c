/*
 * Usage: load WORK SECONDS NAME ADDRESS [PROXY]
 * Repeats one kind of work, one at a time, and prints its rate a second, its 99th percentile in
 * microseconds, and how often it did it. Any failure ends it with status 1. For lookups, ADDRESS is
 * the DNS server.
 */
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

#define PORT_PROXY 3128
#define PORT_NGINX 8443
#define SAMPLES_MAX (1 << 20)
#define WARM_UP_SHARE 0.1

struct job {
    const char *name, *address, *proxy;
    SSL_CTX *tls;
    int fd; /* for work that keeps one connection */
};

static int dial(int type, const char *address, uint16_t port)
{
    const struct sockaddr_in peer = endpoint(address, port);
    const int fd = open_socket(type);

    if (connect(fd, (const struct sockaddr *)&peer, sizeof(peer)) < 0)
        err(1, "connect");
    return fd;
}

static int open_stream(const struct job *job, uint16_t port)
{
    char reply[256] = "";

    if (!job->proxy)
        return dial(SOCK_STREAM, job->address, port);

    const int fd = dial(SOCK_STREAM, job->proxy, PORT_PROXY);
    dprintf(fd, "CONNECT %s:%u HTTP/1.1\r\nHost: %s\r\n\r\n", job->name, port, job->name);
    if (read(fd, reply, sizeof(reply) - 1) <= 0 || !strstr(reply, " 200 "))
        errx(1, "the proxy said: %.*s", (int)strcspn(reply, "\r"), reply);
    return fd;
}

static void exchange(int fd)
{
    char bytes[64] = "";

    if (write(fd, bytes, sizeof(bytes)) != sizeof(bytes) ||
        recv(fd, bytes, sizeof(bytes), MSG_WAITALL) != sizeof(bytes))
        err(1, "echo");
}

static void new_connection(struct job *job)
{
    const int fd = open_stream(job, PORT_ECHO);

    exchange(fd);
    close(fd);
}

static void round_trip(struct job *job)
{
    if (job->fd < 0)
        job->fd = open_stream(job, PORT_ECHO);
    exchange(job->fd);
}

static void bulk(struct job *job)
{
    static char bytes[BULK_SIZE];

    if (job->fd < 0)
        job->fd = open_stream(job, PORT_SINK);
    if (write(job->fd, bytes, sizeof(bytes)) != sizeof(bytes))
        err(1, "write");
}

static void handshake(struct job *job)
{
    if (!job->tls)
        job->tls = SSL_CTX_new(TLS_client_method());

    const int fd = open_stream(job, PORT_TLS);
    SSL *session = SSL_new(job->tls);
    char byte = 0;

    SSL_set_fd(session, fd);
    SSL_set_tlsext_host_name(session, job->name);
    if (SSL_connect(session) != 1 || SSL_write(session, &byte, 1) != 1 ||
        SSL_read(session, &byte, 1) != 1)
        errx(1, "the TLS handshake failed");
    SSL_free(session);
    close(fd);
}

/* A new connection for one request. */
static void fetch(struct job *job)
{
    if (!job->tls)
        job->tls = SSL_CTX_new(TLS_client_method());

    const int fd = open_stream(job, PORT_NGINX);
    SSL *session = SSL_new(job->tls);
    char text[1024];
    const int size = snprintf(text, sizeof(text), "GET /api/small HTTP/1.1\r\nHost: %s:%u\r\n\r\n",
                              job->name, PORT_NGINX);

    SSL_set_fd(session, fd);
    SSL_set_tlsext_host_name(session, job->name);
    if (SSL_connect(session) != 1 || SSL_write(session, text, size) != size ||
        SSL_read(session, text, sizeof(text)) < 12 || memcmp(text, "HTTP/1.1 200", 12) != 0)
        errx(1, "the request failed");
    SSL_shutdown(session);
    SSL_free(session);
    close(fd);
}

/* On a new socket each time, as a C library does it. */
static void look_up(const struct job *job, const char *name)
{
    uint8_t message[DNS_MESSAGE_SIZE];
    const size_t size = write_query(message, name);
    const int fd = dial(SOCK_DGRAM, job->address, PORT_DNS);

    if (write(fd, message, size) < 0 || read(fd, message, sizeof(message)) < DNS_HEADER_SIZE)
        err(1, "lookup");
    if (!has_address(message))
        errx(1, "the lookup gave no address");
    close(fd);
}

static void cached_lookup(struct job *job)
{
    look_up(job, job->name);
}

static void new_lookup(struct job *job)
{
    char name[256];

    snprintf(name, sizeof(name), "%.0f.%s", now() * 1e9, job->name);
    look_up(job, name);
}

static const struct work {
    const char *name;
    void (*step)(struct job *job);
} works[] = {
    {"connections", new_connection},
    {"round-trips", round_trip},
    {"bulk", bulk},
    {"handshakes", handshake},
    {"cached-lookups", cached_lookup},
    {"new-lookups", new_lookup},
    {"https", fetch},
};

static int compare(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void measure(const struct work *work, struct job *job, double seconds)
{
    static float samples[SAMPLES_MAX];
    const double warm = now() + seconds * WARM_UP_SHARE;
    size_t count = 0, warm_count = 0;

    do {
        work->step(job);
        warm_count++;
    } while (now() < warm);

    const double start = now();
    double last = start;

    do {
        work->step(job);

        const double time = now();
        samples[count++] = (float)(time - last);
        last = time;
    } while (last - start < seconds && count < SAMPLES_MAX);
    qsort(samples, count, sizeof(*samples), compare);
    printf("%f %f %zu\n", (double)count / (last - start), samples[count * 99 / 100] * 1e6,
           warm_count + count);
}

int main(int argc, char **argv)
{
    if (argc < 5 || argc > 6 || strlen(argv[3]) > 200)
        errx(2, "usage: load WORK SECONDS NAME ADDRESS [PROXY]");

    struct job job = {.name = argv[3], .address = argv[4], .proxy = argv[5], .fd = -1};
    const double seconds = strtod(argv[2], NULL);

    alarm((unsigned)seconds + 20);
    for (size_t i = 0; i < sizeof(works) / sizeof(*works); i++) {
        if (strcmp(works[i].name, argv[1]) == 0) {
            measure(&works[i], &job, seconds);
            return 0;
        }
    }
    errx(2, "no such work: %s", argv[1]);
}
