/* What both ends of the control socket share. daemon/client.h describes the requests. */
#pragma once

#include <sys/un.h>

/*
 * Every request has "version", and may have "sudo_user". A reply is {"result": ...}, or {"error":
 * MESSAGE, "errno": NUMBER}.
 */
#define PROTOCOL_VERSION 1

/* Room for the largest policy, packed and then quoted as a JSON string. */
#define PROTOCOL_MAX_BYTES ((size_t)512 << 20)

/*
 * The address of the socket at `path`, however long. It is valid while the descriptor that this
 * returns stays open. Returns a negative errno on failure.
 */
int protocol_address(const char *path, struct sockaddr_un *address);
