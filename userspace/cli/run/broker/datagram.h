/* A message of the caller's, copied into the broker so that it cannot change. */
#pragma once

#include "cli/run/broker/caller.h"
#include "cli/run/broker/own.h"

/* The kernel's limit for one message. */
#define DATAGRAM_MAX_FDS 253

/* A struct msghdr of either word size, of which every member takes a word. */
enum header_word {
    HEADER_NAME,
    HEADER_NAME_SIZE,
    HEADER_PARTS,
    HEADER_PART_COUNT,
    HEADER_CONTROL,
    HEADER_CONTROL_SIZE,
    HEADER_FLAGS,
    HEADER_SENT, /* only in a struct mmsghdr */
    HEADER_WORDS,
};

/* Starts zeroed. */
struct datagram {
    char *data;
    size_t size;
    int fds[DATAGRAM_MAX_FDS];
    size_t fd_count;
};

/* Adds bytes of the caller's. -EMSGSIZE past what `socket` could send. */
int datagram_append(const struct call *call, int socket, uint64_t address, uint64_t size,
                    struct datagram *datagram);

/* Takes the data and the descriptors that a header lists. */
int datagram_read(const struct caller *caller, int socket, const uint64_t header[HEADER_WORDS],
                  struct datagram *datagram);
void datagram_clear(struct datagram *datagram);

/* Sends it in the name of `sender`. An address of size 0 is the socket's peer. */
long datagram_send(int socket, const struct datagram *datagram, const struct unix_address *address,
                   const struct ucred *sender, int flags);
