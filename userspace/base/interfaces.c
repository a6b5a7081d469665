#include "base/interfaces.h"

#include <errno.h>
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

struct ifaddrs *interfaces_list(void)
{
    struct ifaddrs *list = NULL;

    if (getifaddrs(&list) < 0)
        log_message("cannot list this host's addresses (%s); assuming that it has only loopback",
                    strerror(errno));
    return list;
}

bool interfaces_list_has(const struct ifaddrs *list, const struct address *address)
{
    while (list && !is_interface_address(list->ifa_addr, address))
        list = list->ifa_next;
    return list || address_is_loopback(address);
}

bool interfaces_have(const struct address *address)
{
    CLEANUP(freeifaddrsp) struct ifaddrs *list = interfaces_list();

    return interfaces_list_has(list, address);
}
