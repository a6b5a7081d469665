/*
 * The hook in connect() on a Unix socket for a unit or a cgroup, on Linux 6.7 and later. It sends
 * the C library's lookups to DNS, also in a process that is running already. It goes by the text of
 * the path, so it does not stop a workload that finds another way to the same socket.
 */
#include "resolver_sockets.h"
#include "sandbox.h"

#define VAR "/var"

/*
 * The start of the kernel's bpf_sock_addr_kern, to which a context really points. The context has
 * no field for a path, and the kernel's own way to one would need its BTF.
 */
struct kernel_context {
    const char *socket, *address;
};

struct unix_address {
    __u16 family;
    char path[sizeof(SOCKET_OF_RESOLVED)];
};

/* Unrolled, so that the text needs no map. */
#define STARTS_WITH(path, text)                                                                    \
    ({                                                                                             \
        char difference = 0;                                                                       \
        _Pragma("unroll") for (unsigned i = 0; i < sizeof(text) - 1; i++) difference |=            \
            (path)[i] ^ (text)[i];                                                                 \
        !difference;                                                                               \
    })

/* libbpf 1.1 has no section for this hook, so the loader sets its attach type. */
SEC("cgroup/connect4")
int egress_resolver(struct bpf_sock_addr *context)
{
    struct kernel_context kernel;
    struct unix_address address;

    /* A read that fails gives zeroes. */
    bpf_probe_read_kernel(&kernel, sizeof(kernel), context);
    bpf_probe_read_kernel(&address, sizeof(address), kernel.address);
    if (STARTS_WITH(address.path, VAR))
        bpf_probe_read_kernel(&address, sizeof(address), kernel.address + sizeof(VAR) - 1);
    return STARTS_WITH(address.path, SOCKET_OF_NSCD) ||
                   STARTS_WITH(address.path, SOCKET_OF_AVAHI) ||
                   STARTS_WITH(address.path, SOCKET_OF_RESOLVED)
               ? REFUSE
               : PASS;
}
