#include "cli/run/broker/families.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/netns.h"
#include "cli/run/broker/as_user.h"
#include "cli/run/broker/ping_network.h"
#include "cli/run/broker/refusals.h"
#include "cli/run/filter.h"

#define NAME_LIMIT 64

static const char *const names[AF_MAX] = {
    [AF_AX25] = "ax25",   [AF_APPLETALK] = "appletalk",
    [AF_X25] = "x25",     [AF_RDS] = "rds",
    [AF_PPPOX] = "pppox", [AF_LLC] = "llc",
    [AF_IB] = "ib",       [AF_CAN] = "can",
    [AF_TIPC] = "tipc",   [AF_BLUETOOTH] = "bluetooth",
    [AF_RXRPC] = "rxrpc", [AF_IEEE802154] = "ieee802154",
    [AF_NFC] = "nfc",     [AF_VSOCK] = "vsock",
    [AF_KCM] = "kcm",     [AF_QIPCRTR] = "qipcrtr",
    [AF_SMC] = "smc",     [AF_XDP] = "xdp",
    [AF_MCTP] = "mctp",
};

static int refuse(const struct broker_context *context, const struct caller *caller, int family)
{
    const bool is_named = family >= 0 && family < AF_MAX && names[family];
    AUTO_FREE char *name = is_named ? xstrdup(names[family]) : xasprintf("family-%d", family);

    refusals_report(context, caller,
                    &(struct refusal){.reason = REASON_SOCKET_FAMILY, .socket = name});
    return -EAFNOSUPPORT;
}

struct creation {
    const struct call *call;
    int ends[2];
    const char *name; /* the caller's, or NULL */
};

static long create(void *context)
{
    struct creation *creation = context;
    const uint64_t *arguments = creation->call->arguments;
    const int family = (int)arguments[0], type = (int)arguments[1] | SOCK_CLOEXEC;

    if (creation->call->kind == CALL_SOCKETPAIR)
        return socketpair(family, type, (int)arguments[2], creation->ends) < 0 ? -errno : 0;
    creation->ends[0] = socket(family, type, (int)arguments[2]);
    return creation->ends[0] < 0 ? -errno : 0;
}

static int64_t hand_over(const struct creation *creation)
{
    const struct call *call = creation->call;
    const bool close_on_exec = call->arguments[1] & SOCK_CLOEXEC;
    int numbers[2] = {call_give_fd(call, creation->ends[0], close_on_exec)};

    if (call->kind == CALL_SOCKET || numbers[0] < 0)
        return numbers[0];
    numbers[1] = call_give_fd(call, creation->ends[1], close_on_exec);
    return numbers[1] < 0 ? numbers[1]
                          : call_write(call, call->arguments[3], numbers, sizeof(numbers));
}

/* A socket's events name the process that made it. */
static long create_as_caller(void *context)
{
    const struct creation *creation = context;

    if (creation->name)
        prctl(PR_SET_NAME, creation->name);
    return syscall(SYS_setresuid, geteuid(), -1, -1) < 0 ? -errno : create(context);
}

static int64_t create_in(const struct broker_context *context, const struct caller *caller,
                         int network)
{
    AUTO_FREE char *name = NULL;

    if (file_read_at(caller->directory, "comm", NAME_LIMIT, &name, NULL) == 0)
        name[strcspn(name, "\n")] = '\0';

    struct creation creation = {caller->call, {-1, -1}, name};
    int64_t result = as_user_run(&(struct as_user){.user = context->user,
                                                   .cgroup = context->cgroup,
                                                   .network = network,
                                                   .act = create_as_caller,
                                                   .context = &creation});
    if (result == 0)
        result = hand_over(&creation);
    closep(&creation.ends[0]);
    closep(&creation.ends[1]);
    return result;
}

/* For socketcall(), whose family could change if the kernel read it again. */
static int64_t create_for(const struct broker_context *context, const struct caller *caller)
{
    AUTO_CLOSE const int network = openat(caller->directory, "ns/net", O_RDONLY | O_CLOEXEC);

    return network < 0 ? -errno : create_in(context, caller, network);
}

static bool asks_for_ping_socket(const struct call *call)
{
    const int family = (int)call->arguments[0], protocol = (int)call->arguments[2];
    const int type = (int)call->arguments[1] & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);

    return call->kind == CALL_SOCKET && type == SOCK_DGRAM &&
           ((family == AF_INET && protocol == IPPROTO_ICMP) ||
            (family == AF_INET6 && protocol == IPPROTO_ICMPV6));
}

/* A network namespace of the workload's own has its own settings, and must keep having no way out.
 */
static bool host_refuses(const struct broker_context *context, const struct caller *caller)
{
    struct creation creation = {caller->call, {-1, -1}, NULL};
    struct stat network;

    if (fstatat(caller->directory, "ns/net", &network, 0) < 0 ||
        network.st_ino != netns_inode(NETNS_OWN_PATH))
        return false;

    const long result =
        as_user_run(&(struct as_user){.user = context->user, .act = create, .context = &creation});

    closep(&creation.ends[0]);
    return result == -EACCES;
}

static int64_t create_ping_socket(const struct broker_context *context, const struct caller *caller)
{
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    const int network = ping_network_prepare(context->user->gid);

    if (network >= 0)
        return create_in(context, caller, network);
    if (!atomic_flag_test_and_set(&has_said))
        log_message("cannot relay pings through /dev/net/tun: %s; add the group %u to "
                    "net.ipv4.ping_group_range instead",
                    strerror(-network), context->user->gid);
    return -EACCES;
}

int64_t families_answer(const struct broker_context *context, const struct caller *caller)
{
    const int family = (int)caller->call->arguments[0];

    if (!filter_allows_family(family))
        return refuse(context, caller, family);
    if (asks_for_ping_socket(caller->call) && host_refuses(context, caller))
        return create_ping_socket(context, caller);
    return caller->call->is_multiplexed ? create_for(context, caller) : CALL_CONTINUE;
}
