#include "cli/run/filter.h"

#include <linux/filter.h>
#include <linux/net.h>
#include <netinet/in.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"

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

static void add_families(struct rules *rules, uint32_t action)
{
    const int last = families[ARRAY_SIZE(families) - 1];

    add_rule(rules, action, SCMP_SYS(socketpair), 1, &SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    add_rule(rules, action, SCMP_SYS(socket), 1, &SCMP_A0(SCMP_CMP_GT, last));
    for (int family = AF_UNIX; family < last; family++)
        if (!filter_allows_family(family))
            add_rule(rules, action, SCMP_SYS(socket), 1, &SCMP_A0(SCMP_CMP_EQ, family));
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

    /* The host may refuse the user a ping socket. */
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(socket), 1, &INT_IS(2, IPPROTO_ICMP));
    add_rule(rules, SCMP_ACT_NOTIFY, SCMP_SYS(socket), 1, &INT_IS(2, IPPROTO_ICMPV6));
}

static int export(scmp_filter_ctx rules, struct filter *filter)
{
    AUTO_CLOSE const int file = memfd_create("filter", MFD_CLOEXEC);
    const int result = file < 0 ? -errno : seccomp_export_bpf(rules, file);
    if (result < 0)
        return result;

    filter->code = xcalloc(BPF_MAXINSNS, sizeof(*filter->code));

    const ssize_t size = pread(file, filter->code, BPF_MAXINSNS * sizeof(*filter->code), 0);
    if (size < 0)
        return -errno;
    filter->length = (unsigned short)((size_t)size / sizeof(*filter->code));
    return 0;
}

int filter_compile(bool is_brokered, struct filter *filter, struct error *error)
{
    CLEANUP(seccomp_releasep) scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);
    struct rules rules = {context, context ? 0 : -ENOMEM};
    const uint32_t on_family = is_brokered ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EAFNOSUPPORT);

    filter->is_brokered = is_brokered;
    for (size_t i = 0; rules.result == 0 && i < ARRAY_SIZE(architectures); i++)
        if (architectures[i].native == seccomp_arch_native())
            rules.result = seccomp_arch_add(context, architectures[i].other);
    add_refusals(&rules);
    add_families(&rules, on_family);
    add_rule(&rules, is_brokered ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(ENOSYS),
             SCMP_SYS(io_uring_setup), 0, NULL);
    if (is_brokered)
        add_brokered_calls(&rules);

    const int result = rules.result < 0 ? rules.result : export(context, filter);
    return result < 0 ? error_errno(error, result, "cannot make a seccomp filter") : 0;
}

/* seccomp_load() of libseccomp 2.5 cannot pass WAIT_KILLABLE_RECV. */
int filter_install(const struct filter *filter)
{
    /* A signal must not restart a call that the broker has made already. */
    const unsigned flags = filter->is_brokered ? SECCOMP_FILTER_FLAG_NEW_LISTENER |
                                                     SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
                                               : 0;
    const struct sock_fprog program = {filter->length, filter->code};
    const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);

    return result < 0 ? -errno : (int)result;
}

bool filter_is_listener_taken(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    int status = 0;

    if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
        return false;

    const pid_t probe = fork();
    if (probe == 0)
        _exit(filter_install(&(struct filter){&allow, 1, .is_brokered = true}) == -EBUSY);
    return probe > 0 && waitpid(probe, &status, 0) == probe && status == W_EXITCODE(1, 0);
}

void filter_clear(struct filter *filter)
{
    free(filter->code);
    *filter = (struct filter){0};
}
