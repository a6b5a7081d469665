/* What the socket clients share: addresses from the command line, and failures that tests match. */
#pragma once

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct endpoint {
    struct sockaddr_storage address;
    socklen_t length;
};

/* Takes the first address of a name. The family is the address's, whatever the socket's is. */
static inline struct endpoint endpoint_of(const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = AI_NUMERICSERV};
    struct endpoint endpoint = {0};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(host, port, &hints, &found);

    if (error) {
        printf("lookup: %s\n", gai_strerror(error));
        exit(EXIT_FAILURE);
    }
    memcpy(&endpoint.address, found->ai_addr, found->ai_addrlen);
    endpoint.length = found->ai_addrlen;
    freeaddrinfo(found);
    return endpoint;
}

static inline const struct sockaddr *endpoint_address(const struct endpoint *endpoint)
{
    return (const struct sockaddr *)&endpoint->address;
}

static inline int number_of(const char *text)
{
    return (int)strtol(text, NULL, 0);
}

/* Turns the result of a system call into 0 or a negative errno. */
static inline int status_of(long result)
{
    return result < 0 ? -errno : 0;
}

/* Ends the program with "WHAT: error text" if status is a negative errno. */
static inline void require(const char *what, int status)
{
    if (status >= 0)
        return;
    printf("%s: %s\n", what, strerror(-status));
    exit(EXIT_FAILURE);
}
