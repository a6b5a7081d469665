/*
 * Usage: tenant DNS_ADDRESS WORK [NUMBER...]
 * The workloads of the isolation row, for the server in upstream.c. The table at the end lists
 * them. Each prints "ready" once it is under way, goes on until standard input ends, and prints its
 * totals as JSON. Times are seconds on CLOCK_MONOTONIC.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "bench.h"

#define PATIENCE_SECONDS 5 /* as long as a C library waits before it asks again */
#define LIFE_SECONDS 900
#define TICK_SECONDS 0.01
#define PROBE_PAUSE_US 500
#define CRAWLER_THREADS 16
#define FEW_ADDRESSES 1024
#define MAX_SOCKETS 16384

static const char *dns;

static struct {
    atomic_long lookups, answered, connects, refused, held, cut;
    double slowest, first_answer, first_refusal;
} totals;

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static bool input_ends_within(int milliseconds)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, milliseconds) > 0;
}

/* Returns -1 if it is refused. */
static int dial(int type, struct in_addr address, uint16_t port)
{
    static const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    const struct sockaddr_in peer = {AF_INET, htons(port), address, {0}};
    const int fd = open_socket(type);

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (connect(fd, (const struct sockaddr *)&peer, sizeof(peer)) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Lookups. Each has a socket of its own, as in a C library, and is never sent again. */

struct name {
    char text[96];
};

/* One that no process has looked up yet, for `count` addresses from nth_address(address) on. */
static struct name fresh_name(long address, long count, const char *speed)
{
    static atomic_long serial;
    struct name name;

    snprintf(name.text, sizeof(name.text), "%ld-%ld-%d-%ld.%s.allowed.test", address, count,
             getpid(), serial++, speed);
    return name;
}

/* Returns the socket, or -1. */
static int send_query(const struct name *name)
{
    uint8_t message[DNS_MESSAGE_SIZE];
    const int fd = dial(SOCK_DGRAM, endpoint(dns, 0).sin_addr, PORT_DNS);

    totals.lookups++;
    if (fd < 0 || write(fd, message, write_query(message, name->text)) > 0)
        return fd;
    close(fd);
    return -1;
}

/* Closes the socket. */
static bool take_answer(int fd)
{
    uint8_t reply[DNS_MESSAGE_SIZE];
    const bool is_good = read(fd, reply, sizeof(reply)) > DNS_HEADER_SIZE && has_address(reply);

    close(fd);
    totals.answered += is_good;
    return is_good;
}

static bool look_up(const struct name *name)
{
    const int fd = send_query(name);

    return fd >= 0 && take_answer(fd);
}

/* Lookups in flight together, by their sockets. */
static struct {
    int poller, count;
    struct {
        double sent;
        long address;
    } by_socket[MAX_SOCKETS];
} flight;

static void launch(const struct name *name, long address)
{
    const double sent = now();
    const int fd = send_query(name);

    if (fd < 0)
        return;
    if (fd >= MAX_SOCKETS)
        errx(1, "too many lookups have no answer");
    flight.by_socket[fd].sent = sent;
    flight.by_socket[fd].address = address;
    flight.count++;
    epoll_ctl(flight.poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

/* Takes one reply, unless the deadline comes first. Returns its address's number, or -1. */
static long land(double deadline)
{
    const double left = deadline - now();
    struct epoll_event event;

    if (epoll_wait(flight.poller, &event, 1, left > 0 ? (int)(left * 1000) + 1 : 0) != 1)
        return -1;

    const double time = now(), taken = time - flight.by_socket[event.data.fd].sent;
    flight.count--;
    if (!take_answer(event.data.fd))
        return -1;
    if (taken > PATIENCE_SECONDS)
        totals.answered--;
    if (taken > totals.slowest)
        totals.slowest = taken;
    if (totals.first_answer == 0)
        totals.first_answer = time;
    return flight.by_socket[event.data.fd].address;
}

/* Connections. */

static int open_connection(long address, uint16_t port)
{
    const int fd = dial(SOCK_STREAM, nth_address(address), port);

    totals.connects++;
    totals.refused += fd < 0;
    return fd;
}

/* Looks a fresh name up first. Returns -1 if either fails. */
static int visit(long address)
{
    const struct name name = fresh_name(address, 1, "fast");

    return look_up(&name) ? open_connection(address, PORT_ECHO) : -1;
}

static void check_and_close(int fd)
{
    char byte = 0;

    if (fd < 0)
        return;
    totals.held++;
    totals.cut += write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1;
    close(fd);
}

static bool echoes_over_tls(SSL *session)
{
    char byte = 0;

    return SSL_write(session, &byte, 1) == 1 && SSL_read(session, &byte, 1) == 1;
}

static SSL *open_session(SSL_CTX *context, long address)
{
    const struct name name = fresh_name(address, 1, "fast");
    SSL *session = SSL_new(context);

    SSL_set_fd(session, look_up(&name) ? open_connection(address, PORT_TLS) : -1);
    SSL_set_tlsext_host_name(session, name.text);
    if (SSL_connect(session) != 1 || !echoes_over_tls(session))
        errx(1, "no TLS connection to %s", name.text);
    return session;
}

/* The workloads. */

/* It keeps its pace whether or not answers come, so that a stall shows in every lookup it hits. */
static void tick(double *next)
{
    const long address = totals.lookups % FEW_ADDRESSES;
    const struct name name = fresh_name(address, 1, "fast");

    launch(&name, address);
    for (*next += TICK_SECONDS; now() < *next;)
        land(*next);
}

static void quiet(const long *numbers)
{
    double next = now();

    (void)numbers;
    tick(&next);
    say_ready();
    while (!input_ends_within(0))
        tick(&next);
    for (next += PATIENCE_SECONDS; flight.count && now() < next;)
        land(next);
}

static void await_answer(const long *numbers)
{
    const double deadline = now() + (double)numbers[0] / 1000;

    say_ready();
    for (double next = now(); totals.first_answer == 0 && next < deadline;)
        tick(&next);
}

static void await_refusal(const long *numbers)
{
    const struct sockaddr_in peer = endpoint(dns, PORT_SINK);
    const int fd = open_socket(SOCK_DGRAM);
    long sent = 0;

    (void)numbers;
    for (; sendto(fd, "", 1, 0, (const struct sockaddr *)&peer, sizeof(peer)) == 1; sent++) {
        if (sent == 0)
            say_ready();
        usleep(PROBE_PAUSE_US);
    }
    if (sent == 0 || errno != EPERM)
        err(1, "packet %ld", sent);
    totals.first_refusal = now();
}

static pthread_barrier_t crawler_is_full;

/* Once it holds its share, each new connection takes the place of its oldest. */
static void *crawl_share(void *context)
{
    static atomic_long address;
    const long share = *(const long *)context;
    int held[MAX_SOCKETS / CRAWLER_THREADS] = {0};

    for (long i = 0; i < share; i++)
        held[i] = visit(address++);
    if (pthread_barrier_wait(&crawler_is_full) != 0)
        say_ready();
    for (long i = 0; !input_ends_within(0); i = (i + 1) % share) {
        const int fd = visit(address++);

        if (fd < 0)
            continue;
        check_and_close(held[i]);
        held[i] = fd;
    }
    for (long i = 0; i < share; i++)
        check_and_close(held[i]);
    return NULL;
}

static void crawl(const long *numbers)
{
    long share = (numbers[0] + CRAWLER_THREADS - 1) / CRAWLER_THREADS;
    pthread_t threads[CRAWLER_THREADS];

    pthread_barrier_init(&crawler_is_full, NULL, CRAWLER_THREADS);
    for (int i = 0; i < CRAWLER_THREADS; i++)
        pthread_create(&threads[i], NULL, crawl_share, &share);
    for (int i = 0; i < CRAWLER_THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void hold(const long *numbers)
{
    static int held[MAX_SOCKETS];

    held[0] = visit(0);
    for (long i = 1; i < numbers[0]; i++)
        held[i] = open_connection(0, PORT_ECHO);
    say_ready();
    input_ends_within(-1);
    for (long i = 0; i < numbers[0]; i++)
        check_and_close(held[i]);
}

static void share_addresses(const long *numbers)
{
    static SSL *sessions[MAX_SOCKETS];
    const long connections = numbers[0], addresses = numbers[1], names = numbers[2];
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    for (long i = 0; i < connections; i++)
        sessions[i] = open_session(context, i % addresses);
    for (long i = 0; i < names; i++) {
        const struct name name = fresh_name(0, addresses, "fast");

        look_up(&name);
    }
    say_ready();
    input_ends_within(-1);
    for (long i = 0; i < connections; i++) {
        totals.held++;
        totals.cut += !echoes_over_tls(sessions[i]);
    }
}

/* Returns whether every lookup had a reply of some kind. */
static bool burst_once(long lookups, long names)
{
    static long answered[MAX_SOCKETS];
    struct name name = {""};
    long count = 0;

    for (long i = 0; i < lookups; i++) {
        const long address = (i < names ? i : names - 1) % FEW_ADDRESSES;

        if (i < names)
            name = fresh_name(address, 1, "slow");
        launch(&name, address);
    }
    for (const double deadline = now() + PATIENCE_SECONDS; flight.count && now() < deadline;) {
        answered[count] = land(deadline);
        count += answered[count] >= 0;
    }
    while (count--) {
        const int fd = open_connection(answered[count], PORT_ECHO);

        if (fd >= 0)
            close(fd);
    }
    return flight.count == 0;
}

static void burst(const long *numbers)
{
    say_ready();
    while (burst_once(numbers[0], numbers[1]) && !input_ends_within(0))
        continue;
}

static const struct {
    const char *name;
    int count;
    void (*run)(const long *numbers);
} works[] = {
    {"quiet", 0, quiet},                 /* A fresh name every 10 ms */
    {"await-answer", 1, await_answer},   /* MILLISECONDS: the same, but ends at the first answer */
    {"await-refusal", 0, await_refusal}, /* Sends datagrams, and ends when one is refused */
    {"crawl", 1, crawl},                 /* CONNECTIONS, each to a new name and address */
    {"hold", 1, hold},                   /* CONNECTIONS to one address */
    {"share", 3, share_addresses},       /* TLS_CONNECTIONS ADDRESSES OTHER_NAMES */
    {"burst", 2, burst},                 /* LOOKUPS NAMES: at once, again and again */
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc >= 3 && i < sizeof(works) / sizeof(*works); i++) {
        long numbers[3] = {0};

        if (strcmp(works[i].name, argv[2]) != 0 || argc != 3 + works[i].count)
            continue;
        for (int n = 0; n < works[i].count; n++) {
            numbers[n] = strtol(argv[3 + n], NULL, 10);
            if (numbers[n] < 1 || numbers[n] >= MAX_SOCKETS)
                errx(2, "out of range: %s", argv[3 + n]);
        }
        dns = argv[1];
        flight.poller = epoll_create1(0);
        signal(SIGPIPE, SIG_IGN);
        alarm(LIFE_SECONDS);
        works[i].run(numbers);
        printf("{\"lookups\": %ld, \"lost\": %ld, \"connects\": %ld, \"refused\": %ld, "
               "\"held\": %ld, \"cut\": %ld, \"slowest\": %f, \"first_answer\": %f, "
               "\"first_refusal\": %f}\n",
               totals.lookups, totals.lookups - totals.answered, totals.connects, totals.refused,
               totals.held, totals.cut, totals.slowest, totals.first_answer, totals.first_refusal);
        return 0;
    }
    errx(2, "usage: tenant DNS_ADDRESS WORK [NUMBER...]");
}
