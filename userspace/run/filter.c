#include "run/filter.h"

#include <linux/filter.h>
#include <linux/net.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "util/alloc.h"
#include "util/cleanup.h"

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* The kernel ignores the upper half of an int's register, so the filter has to. */
#define INT_IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, (value))

/* A program of an architecture that the filter does not know is killed. */
static const struct {
    uint32_t native, other;
} architectures[] = {
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X32},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM},
};

/* In ascending order. AF_PACKET needs a capability, and so a network namespace with no way out. */
static const int families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_ALG};

bool filter_allows_family(int family)
{
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (families[i] == family)
            return true;
    return false;
}

struct rules {
    scmp_filter_ctx filter;
    int result; /* the first failure */
};

static void add_rule(struct rules *rules, uint32_t action, int call, unsigned count,
                     const struct scmp_arg_cmp *conditions)
{
    if (rules->result == 0)
        rules->result = seccomp_rule_add_array(rules->filter, action, call, count, conditions);
}

static void add_refusals(struct rules *rules)
{
    /* Typing into the terminal, for the caller's shell to read. */
    add_rule(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1, &INT_IS(1, TIOCSTI));
    add_rule(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1, &INT_IS(1, TIOCLINUX));

    /* CLONE_INTO_CGROUP works through a read-only mount. On ENOSYS, programs call clone(). */
    add_rule(rules, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0, NULL);
}

static void add_families(struct rules *rules, uint32_t action, int call)
{
    const int last = families[ARRAY_SIZE(families) - 1];

    add_rule(rules, action, call, 1, &SCMP_A0(SCMP_CMP_GT, last));
    for (int family = AF_UNIX; family < last; family++)
        if (!filter_allows_family(family))
            add_rule(rules, action, call, 1, &SCMP_A0(SCMP_CMP_EQ, family));
}

/* A filter cannot read an address or tell a descriptor's family, so these take IP's calls too. */
static void add_brokered_calls(struct rules *rules)
{
    const struct scmp_arg_cmp peer_credentials[] = {INT_IS(1, SOL_SOCKET), INT_IS(2, SO_PEERCRED)};

    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(socketcall), 1, &SCMP_A0(SCMP_CMP_EQ, SYS_SENDTO));
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(socketcall), 1,
             &SCMP_A0(SCMP_CMP_EQ, SYS_GETSOCKOPT));
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0, NULL);
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(sendto), 1, &SCMP_A4(SCMP_CMP_NE, 0));
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(sendmsg), 0, NULL);
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(sendmmsg), 0, NULL);
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(getsockopt), 2, peer_credentials);
}

/* seccomp_load() of libseccomp 2.5 cannot pass WAIT_KILLABLE_RECV. Returns the listener. */
static int load_with_listener(scmp_filter_ctx filter)
{
    AUTO_FREE struct sock_filter *code = xcalloc(BPF_MAXINSNS, sizeof(*code));
    AUTO_CLOSE const int file = memfd_create("filter", MFD_CLOEXEC);
    const int result = file < 0 ? -errno : seccomp_export_bpf(filter, file);
    if (result < 0)
        return result;

    const ssize_t size = pread(file, code, BPF_MAXINSNS * sizeof(*code), 0);
    if (size < 0)
        return -errno;

    /* A signal must not restart a call that the broker has made already. */
    const struct sock_fprog program = {(unsigned short)(size / sizeof(*code)), code};
    const long listener = syscall(
        SYS_seccomp, SECCOMP_SET_MODE_FILTER,
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);

    return listener < 0 ? -errno : (int)listener;
}

int filter_install(int *listener, struct error *error)
{
    CLEANUP(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    struct rules rules = {filter, filter ? 0 : -ENOMEM};
    const uint32_t on_family = listener ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EAFNOSUPPORT);

    for (size_t i = 0; rules.result == 0 && i < ARRAY_SIZE(architectures); i++)
        if (architectures[i].native == seccomp_arch_native())
            rules.result = seccomp_arch_add(filter, architectures[i].other);
    add_refusals(&rules);
    add_families(&rules, on_family, SCMP_SYS(socket));
    add_families(&rules, on_family, SCMP_SYS(socketpair));
    add_rule(&rules, listener ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup),
             0, NULL);
    if (listener)
        add_brokered_calls(&rules);

    int result = rules.result;
    if (result == 0 && listener)
        result = *listener = load_with_listener(filter);
    else if (result == 0)
        result = seccomp_load(filter);
    return result < 0 ? error_errno(error, result, "cannot install a seccomp filter") : 0;
}
