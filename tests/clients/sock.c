/*
 * Makes the socket calls that its arguments spell out, in order, on one socket:
 *
 *     sock open udp4  connect 192.0.2.1 7  send hello  recv
 *
 * A step that fails prints "STEP: error text" and ends the program with status 1, unless "try"
 * comes before it. The table at the end of this file lists the steps.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <unistd.h>

#include "endpoint.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static int fd = -1;
static int listener = -1;
static int next_flags;         /* for the next send only */
static size_t padded_size;     /* of every later message */
static struct endpoint sender; /* of the last message received */
static char buffer[65536];

static int adopt(int new_fd)
{
    if (new_fd >= 0)
        fd = new_fd;
    return status_of(new_fd);
}

/* The earlier socket stays open. */
static int step_open(char **args)
{
    static const struct {
        const char *name;
        int family, type, protocol;
    } kinds[] = {
        {"tcp4", AF_INET, SOCK_STREAM, 0},
        {"tcp6", AF_INET6, SOCK_STREAM, 0},
        {"udp4", AF_INET, SOCK_DGRAM, 0},
        {"udp6", AF_INET6, SOCK_DGRAM, 0},
        {"mptcp4", AF_INET, SOCK_STREAM, IPPROTO_MPTCP},
        {"mptcp6", AF_INET6, SOCK_STREAM, IPPROTO_MPTCP},
        {"ping4", AF_INET, SOCK_DGRAM, IPPROTO_ICMP},
        {"ping6", AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6},
    };

    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (strcmp(args[0], kinds[i].name) == 0)
            return adopt(socket(kinds[i].family, kinds[i].type, kinds[i].protocol));
    return -EINVAL;
}

static int step_close_listener(char **args)
{
    (void)args;
    return status_of(close(listener));
}

static int step_set(char **args)
{
    static const struct {
        const char *name;
        int level, option;
    } options[] = {
        {"broadcast", SOL_SOCKET, SO_BROADCAST},
        {"reuseaddr", SOL_SOCKET, SO_REUSEADDR},
        {"freebind", IPPROTO_IP, IP_FREEBIND},
        {"fastopen-connect", IPPROTO_TCP, TCP_FASTOPEN_CONNECT},
        {"fastopen-no-cookie", IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE},
        {"segment", IPPROTO_UDP, UDP_SEGMENT},
    };
    const int value = number_of(args[1]);

    for (size_t i = 0; i < LENGTH(options); i++)
        if (strcmp(args[0], options[i].name) == 0)
            return status_of(
                setsockopt(fd, options[i].level, options[i].option, &value, sizeof(value)));
    return -EINVAL;
}

static int step_device(char **args)
{
    return status_of(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, args[0], strlen(args[0])));
}

/* Packets go to this hop first: a loose source route, or an IPv6 segment routing header. */
static int step_via(char **args)
{
    unsigned char route[8] = {IPOPT_NOP, IPOPT_LSRR, 7, IPOPT_MINOFF};
    unsigned char segments[40] = {0, 4, 4, 1, 1}; /* length, type, segments left, last entry */

    if (inet_pton(AF_INET, args[0], &route[4]) == 1)
        return status_of(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, route, sizeof(route)));
    if (inet_pton(AF_INET6, args[0], &segments[24]) == 1)
        return status_of(setsockopt(fd, IPPROTO_IPV6, IPV6_RTHDR, segments, sizeof(segments)));
    return -EINVAL;
}

static int step_bind(char **args)
{
    const struct endpoint local = endpoint_of(args[0], args[1]);

    return status_of(bind(fd, endpoint_address(&local), local.length));
}

static int step_listen(char **args)
{
    (void)args;
    listener = fd;
    return status_of(listen(fd, SOMAXCONN));
}

static int step_accept(char **args)
{
    (void)args;
    return adopt(accept(listener, NULL, NULL));
}

static int step_connect(char **args)
{
    const struct endpoint peer = endpoint_of(args[0], args[1]);
    int status = status_of(connect(fd, endpoint_address(&peer), peer.length));

    return status == -EINPROGRESS ? 0 : status;
}

static int step_nonblocking(char **args)
{
    (void)args;
    return status_of(fcntl(fd, F_SETFL, O_NONBLOCK));
}

static int step_disconnect(char **args)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    (void)args;
    return status_of(connect(fd, &nowhere, sizeof(nowhere)));
}

static int step_flag(char **args)
{
    if (strcmp(args[0], "more") == 0)
        next_flags = MSG_MORE;
    else if (strcmp(args[0], "fastopen") == 0)
        next_flags = MSG_FASTOPEN;
    else
        return -EINVAL;
    return 0;
}

static int step_pad(char **args)
{
    padded_size = (size_t)number_of(args[0]);
    return padded_size <= sizeof(buffer) ? 0 : -EMSGSIZE;
}

/* Sends text and a newline, to the socket's peer if `to` is NULL. */
static int send_line(const struct endpoint *to, const char *text)
{
    const int flags = next_flags | MSG_NOSIGNAL;
    size_t size;

    next_flags = 0;
    memset(buffer, 0, sizeof(buffer));
    size = (size_t)snprintf(buffer, sizeof(buffer), "%s\n", text);
    if (size < padded_size)
        size = padded_size;
    return status_of(
        sendto(fd, buffer, size, flags, to ? endpoint_address(to) : NULL, to ? to->length : 0));
}

static int step_send(char **args)
{
    return send_line(NULL, args[0]);
}

static int step_sendto(char **args)
{
    const struct endpoint to = endpoint_of(args[0], args[1]);

    return send_line(&to, args[2]);
}

/* IPv4 UDP takes an address whose family says AF_UNSPEC as an ordinary destination. */
static int step_sendto_unspec(char **args)
{
    struct endpoint to = endpoint_of(args[0], args[1]);

    to.address.ss_family = AF_UNSPEC;
    return send_line(&to, args[2]);
}

/* One sendmmsg() call with a datagram for each of two destinations. */
static int step_send_pair(char **args)
{
    struct endpoint to[] = {endpoint_of(args[0], args[1]), endpoint_of(args[2], args[3])};
    struct iovec text = {.iov_base = args[4], .iov_len = strlen(args[4])};
    struct mmsghdr messages[LENGTH(to)] = {0};
    int sent;

    for (size_t i = 0; i < LENGTH(to); i++)
        messages[i].msg_hdr = (struct msghdr){.msg_name = &to[i].address,
                                              .msg_namelen = to[i].length,
                                              .msg_iov = &text,
                                              .msg_iovlen = 1};
    sent = sendmmsg(fd, messages, LENGTH(messages), 0);
    if (sent < 0)
        return -errno;
    printf("sent %d\n", sent);
    return 0;
}

static int step_send_ping(char **args)
{
    const struct endpoint to = endpoint_of(args[0], "0");
    const unsigned char request[8] = {to.address.ss_family == AF_INET ? ICMP_ECHO
                                                                      : ICMP6_ECHO_REQUEST};

    return status_of(sendto(fd, request, sizeof(request), 0, endpoint_address(&to), to.length));
}

static int step_ping(char **args)
{
    const int status = step_send_ping(args);

    return status < 0 ? status : status_of(recv(fd, buffer, sizeof(buffer), 0));
}

/* Prints the first line of the next message. */
static int step_recv(char **args)
{
    ssize_t size;

    (void)args;
    sender.length = sizeof(sender.address);
    size = recvfrom(fd, buffer, sizeof(buffer) - 1, 0, (struct sockaddr *)&sender.address,
                    &sender.length);
    if (size <= 0)
        return size < 0 ? -errno : -ENODATA;
    buffer[size] = '\0';
    printf("got %.*s\n", (int)strcspn(buffer, "\n"), buffer);
    return 0;
}

static int step_reply(char **args)
{
    return send_line(sender.length ? &sender : NULL, args[0]);
}

/* Prints and echoes each datagram, or the first message of each connection, for ever. */
static int step_serve(char **args)
{
    const bool stream = listen(fd, SOMAXCONN) == 0;

    listener = fd;
    for (;;) {
        char line[256] = "";

        if (stream) {
            require("accept", step_accept(args));
            puts("accepted");
        }
        if (step_recv(args) == 0 && sscanf(buffer, "%255[^\n]", line) == 1)
            send_line(stream ? NULL : &sender, line);
        if (stream)
            close(fd);
    }
    return 0;
}

/* Prints a name's addresses in the order that the C library prefers. */
static int step_lookup(char **args)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    char text[NI_MAXHOST];

    if (getaddrinfo(args[0], "443", &hints, &found))
        return -ENOENT;
    for (const struct addrinfo *one = found; one; one = one->ai_next)
        if (!getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof(text), NULL, 0,
                         NI_NUMERICHOST))
            puts(text);
    freeaddrinfo(found);
    return 0;
}

/* "mark" and "await" let a test act between two steps. */
static int step_mark(char **args)
{
    int file = open(args[0], O_WRONLY | O_CREAT, 0644);

    return status_of(file < 0 ? file : close(file));
}

static int step_await(char **args)
{
    while (access(args[0], F_OK))
        usleep(2000);
    return 0;
}

static const struct step {
    const char *name;
    int arity;
    int (*run)(char **args);
} steps[] = {
    {"open", 1, step_open}, /* KIND */
    {"close-listener", 0, step_close_listener},
    {"set", 2, step_set},       /* OPTION VALUE */
    {"device", 1, step_device}, /* INTERFACE */
    {"via", 1, step_via},       /* ADDRESS */
    {"bind", 2, step_bind},     /* HOST PORT */
    {"listen", 0, step_listen},
    {"accept", 0, step_accept},
    {"connect", 2, step_connect}, /* HOST PORT */
    {"nonblocking", 0, step_nonblocking},
    {"disconnect", 0, step_disconnect},
    {"flag", 1, step_flag},                   /* more|fastopen */
    {"pad", 1, step_pad},                     /* BYTES */
    {"send", 1, step_send},                   /* TEXT */
    {"sendto", 3, step_sendto},               /* HOST PORT TEXT */
    {"sendto-unspec", 3, step_sendto_unspec}, /* HOST PORT TEXT */
    {"send-pair", 5, step_send_pair},         /* HOST PORT HOST PORT TEXT */
    {"send-ping", 1, step_send_ping},         /* HOST */
    {"ping", 1, step_ping},                   /* HOST */
    {"recv", 0, step_recv},
    {"reply", 1, step_reply}, /* TEXT */
    {"serve", 0, step_serve},
    {"lookup", 1, step_lookup}, /* NAME */
    {"mark", 1, step_mark},     /* FILE */
    {"await", 1, step_await},   /* FILE */
};

static const struct step *step_named(const char *name)
{
    for (size_t i = 0; name && i < LENGTH(steps); i++)
        if (strcmp(name, steps[i].name) == 0)
            return &steps[i];
    return NULL;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    for (int i = 1; i < argc;) {
        const bool may_fail = strcmp(argv[i], "try") == 0;
        const struct step *step;
        int status;

        i += may_fail;
        step = step_named(argv[i]);
        if (!step || i + step->arity >= argc) {
            printf("usage: no complete step at argument %d\n", i);
            return 2;
        }
        status = step->run(&argv[i + 1]);
        if (status < 0)
            printf("%s: %s\n", step->name, strerror(-status));
        if (status < 0 && !may_fail)
            return EXIT_FAILURE;
        i += 1 + step->arity;
    }
    return EXIT_SUCCESS;
}
