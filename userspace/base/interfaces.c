#include "base/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <string.h>

#include "base/error.h"
#include "base/inet.h"

static bool is_interface_address(const struct sockaddr *own, const struct address *address)
{
    if (!own || (own->sa_family != AF_INET && own->sa_family != AF_INET6))
        return false;

    const void *bytes = own->sa_family == AF_INET
                            ? (const void *)&((const struct sockaddr_in *)own)->sin_addr
                            : (const void *)&((const struct sockaddr_in6 *)own)->sin6_addr;
    const struct address found = inet_from_bytes(own->sa_family, bytes);

    return address_equal(&found, address);
}

bool interfaces_have(const struct address *address)
{
    struct ifaddrs *interfaces;
    bool found = false;

    if (address_is_loopback(address))
        return true;
    if (getifaddrs(&interfaces) < 0) {
        log_message("cannot list this host's addresses (%s); assuming that this is not one",
                    strerror(errno));
        return false;
    }
    for (const struct ifaddrs *entry = interfaces; entry && !found; entry = entry->ifa_next)
        found = is_interface_address(entry->ifa_addr, address);
    freeifaddrs(interfaces);
    return found;
}
