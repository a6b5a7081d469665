#include "cli/run/broker/families.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "cli/run/broker/as_user.h"
#include "cli/run/broker/refusals.h"
#include "cli/run/filter.h"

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

/* For socketcall(), whose family could change if the kernel read it again. */
static int64_t create_for(const struct broker_context *context, const struct caller *caller)
{
    AUTO_CLOSE const int network = openat(caller->directory, "ns/net", O_RDONLY | O_CLOEXEC);
    struct creation creation = {caller->call, {-1, -1}};

    if (network < 0)
        return -errno;

    int64_t result = as_user_run(&(struct as_user){.user = context->user,
                                                   .cgroup = context->cgroup,
                                                   .network = network,
                                                   .act = create,
                                                   .context = &creation});
    if (result == 0)
        result = hand_over(&creation);
    closep(&creation.ends[0]);
    closep(&creation.ends[1]);
    return result;
}

int64_t families_answer(const struct broker_context *context, const struct caller *caller)
{
    const int family = (int)caller->call->arguments[0];

    if (!filter_allows_family(family))
        return refuse(context, caller, family);
    return caller->call->is_multiplexed ? create_for(context, caller) : CALL_CONTINUE;
}
