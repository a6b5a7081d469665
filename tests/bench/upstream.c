/*
 * Usage: upstream DNS_ADDRESS PEM
 * The far side of the isolation row: echo servers, plain and TLS, for thousands of connections at
 * once, and a DNS server. A name that starts with FIRST-COUNT gets so many addresses of
 * 10.20.0.0/16, from nth_address(FIRST) on. One with the label "slow" gets them after 50 ms.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "bench.h"

#define DELAY_SECONDS 0.05
#define MAX_ADDRESSES 16
#define MAX_DELAYED 16384
#define RECEIVE_BUFFER_SIZE (32 << 20)

struct reply {
    double due;
    struct sockaddr_in peer;
    size_t size;
    uint8_t message[2 * DNS_MESSAGE_SIZE];
};

/* A ring. Every delay is the same, so the oldest reply is the first that is due. */
static struct reply delayed[MAX_DELAYED];
static size_t oldest, next;

static SSL_CTX *tls;
static int poller, dns;

static void watch(int fd)
{
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) < 0)
        err(1, "cannot watch a socket");
}

static void send_reply(const struct reply *reply)
{
    sendto(dns, reply->message, reply->size, 0, (const struct sockaddr *)&reply->peer,
           sizeof(reply->peer));
}

static size_t write_reply(uint8_t *message, size_t size)
{
    char *rest;
    const unsigned long first = strtoul((const char *)message + DNS_HEADER_SIZE + 1, &rest, 10);
    const unsigned long count = strtoul(rest + 1, NULL, 10);

    size = answer(message, size, nth_address(first));
    for (unsigned long i = 1; size && has_address(message) && i < count && i < MAX_ADDRESSES; i++)
        size = add_record(message, size, nth_address(first + i));
    return size;
}

static void take_query(void)
{
    struct reply reply = {.due = now() + DELAY_SECONDS};
    socklen_t length = sizeof(reply.peer);
    const ssize_t size =
        recvfrom(dns, reply.message, DNS_MESSAGE_SIZE, 0, (struct sockaddr *)&reply.peer, &length);
    const char *name = (const char *)reply.message + DNS_HEADER_SIZE;

    if (size <= DNS_HEADER_SIZE)
        return;
    reply.size = write_reply(reply.message, size);
    if (!strcasestr(name, "\4slow"))
        send_reply(&reply);
    else if (next - oldest < MAX_DELAYED)
        delayed[next++ % MAX_DELAYED] = reply;
}

/* Returns the milliseconds until the next is due, or -1. */
static int send_due_replies(void)
{
    for (; oldest < next; oldest++) {
        const struct reply *reply = &delayed[oldest % MAX_DELAYED];
        const double left = reply->due - now();

        if (left > 0)
            return (int)(left * 1000) + 1;
        send_reply(reply);
    }
    return -1;
}

static void echo(int fd)
{
    char byte;

    if (read(fd, &byte, 1) != 1 || write(fd, &byte, 1) != 1)
        close(fd);
}

/* Each thread takes one client, and leaves the listener to a new thread. */
static void *serve_tls(void *listener)
{
    const int fd = accept(*(int *)listener, NULL, NULL);
    pthread_t thread;

    if (fd < 0 || pthread_create(&thread, NULL, serve_tls, listener) != 0)
        err(1, "cannot take a TLS client");
    pthread_detach(thread);
    echo_over_tls(tls, fd);
    close(fd);
    return NULL;
}

int main(int argc, char **argv)
{
    static int tls_listener;
    pthread_t thread;

    if (argc != 3)
        errx(2, "usage: upstream DNS_ADDRESS PEM");
    signal(SIGPIPE, SIG_IGN);
    tls = server_context(argv[2]);
    poller = epoll_create1(0);
    dns = bound_socket(SOCK_DGRAM, argv[1], PORT_DNS);
    if (setsockopt(dns, SOL_SOCKET, SO_RCVBUFFORCE, &(int){RECEIVE_BUFFER_SIZE}, sizeof(int)) < 0)
        err(1, "cannot make room for a burst of queries");
    watch(dns);

    const int listener = bound_socket(SOCK_STREAM, "0.0.0.0", PORT_ECHO);
    watch(listener);
    tls_listener = bound_socket(SOCK_STREAM, "0.0.0.0", PORT_TLS);
    pthread_create(&thread, NULL, serve_tls, &tls_listener);

    for (;;) {
        struct epoll_event events[64];
        const int count = epoll_wait(poller, events, 64, send_due_replies());

        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == dns)
                take_query();
            else if (events[i].data.fd == listener)
                watch(accept(listener, NULL, NULL));
            else
                echo(events[i].data.fd);
        }
    }
}
