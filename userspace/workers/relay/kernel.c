#include "workers/relay/kernel.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

/* Never connected. Any socket of the relay's cgroup reaches the hooks. */
static int handle = -1;

int relay_kernel_open(struct error *error)
{
    handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return handle < 0 ? error_errno(error, -errno, "cannot create a socket") : 0;
}

bool relay_kernel_origin(const struct destination *peer, struct origin *origin)
{
    const int option = RELAY_ORIGIN_OPTION(!address_is_v4(&peer->address), peer->port);
    socklen_t size = sizeof(*origin);

    return getsockopt(handle, SOL_RELAY, option, origin, &size) == 0 && size == sizeof(*origin) &&
           address_equal(&origin->source, &peer->address);
}

struct relay_query relay_kernel_query(const struct site *site, enum relay_counting counting)
{
    struct relay_query query = {.counting = counting,
                                .form = site->form,
                                .to = site->to,
                                .process = site->process,
                                .name.bits = KEY_BITS(struct name_key),
                                .name_length = (__u32)strnlen(site->name, NAME_SIZE - 1)};

    query.to.protocol = IPPROTO_TCP;
    memcpy(query.name.name, site->name, query.name_length);
    return query;
}

/* Most answers are the same as the last, and then take one system call. */
unsigned relay_kernel_ask(int fd, enum relay_option option, struct relay_query *query)
{
    static __u32 last[RELAY_LEND + 1];
    __u32 answer[sizeof(struct origin) / sizeof(__u32)];

    query->expected = last[option];
    if (setsockopt(fd < 0 ? handle : fd, SOL_RELAY, option, query, sizeof(*query)) == 0)
        return last[option];
    if (errno != EPERM || getsockopt(handle, SOL_RELAY, RELAY_ANSWER_OPTION, answer,
                                     &(socklen_t){sizeof(answer)}) < 0)
        return REASON_NO_RESOURCES;
    return last[option] = answer[0];
}
