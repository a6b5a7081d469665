/*
 * The hooks in connect() and sendmsg() on a Unix socket, for `run` on Linux 6.7 and later. They see
 * only a path's text and cannot tell whose socket it is, so they leave every such call to the
 * broker (userspace/cli/run/broker/). They stop the ways past it: io_uring, and changing a call's
 * arguments after the broker has let it go.
 */
#include "report.h"

static __always_inline enum outcome admit_broker(void)
{
    struct socket_state caller = {};
    struct attempt attempt = {.state = &caller, .layer = LAYER_CONNECT};
    struct sandbox sandbox;

    /* The broker keeps root as its real user, which the workload can never have. */
    socket_note_process(&caller);
    if (caller.process.uid == 0)
        return PASS;
    if (sandbox_from_cgroup(&sandbox))
        refuse(&sandbox, &attempt, REASON_UNIX_SOCKET);
    return REFUSE;
}

/* libbpf 1.1 has no section for these hooks, so the loader sets their attach types. */
SEC("cgroup/connect4")
int egress_unix(struct bpf_sock_addr *context)
{
    return admit_broker();
}

SEC("cgroup/sendmsg4")
int egress_unix_to(struct bpf_sock_addr *context)
{
    return admit_broker();
}
