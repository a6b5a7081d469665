/*
 * The Unix sockets on which the C library asks a service of the host's for a name, before it tries
 * DNS. Such a lookup is not judged and opens no address. When one is closed, it goes on to DNS.
 */
#pragma once

#define SOCKET_OF_NSCD "/run/nscd/socket"
#define SOCKET_OF_AVAHI "/run/avahi-daemon/socket"
#define SOCKET_OF_RESOLVED "/run/systemd/resolve/io.systemd.Resolve"

#define RESOLVER_SOCKETS SOCKET_OF_NSCD, SOCKET_OF_AVAHI, SOCKET_OF_RESOLVED
