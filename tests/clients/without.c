/* Usage: without FEATURE COMMAND...  Runs COMMAND as on a kernel that lacks FEATURE. */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The call fails when its argument, under the mask, has the value. */
static const struct feature {
    const char *name;
    __u32 call, argument, mask, value, failure;
} features[] = {
    {"bpf", SYS_bpf, 0, 0, 0, ENOSYS},
    {"bpf-programs", SYS_bpf, 0, ~0U, BPF_PROG_LOAD, EINVAL},
    {"sock-diag", SYS_socket, 2, ~0U, NETLINK_SOCK_DIAG, EPROTONOSUPPORT},
    {"seccomp-listener", SYS_seccomp, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER,
     SECCOMP_FILTER_FLAG_NEW_LISTENER, EBUSY},
};

static int remove_feature(const struct feature *feature)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, feature->call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + feature->argument * sizeof(__u64)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, feature->mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, feature->value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | feature->failure),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {sizeof(filter) / sizeof(filter[0]), filter};

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
    errno = EINVAL;
    for (size_t i = 0; argc > 2 && i < sizeof(features) / sizeof(features[0]); i++)
        if (strcmp(argv[1], features[i].name) == 0 && remove_feature(&features[i]) == 0)
            execvp(argv[2], argv + 2);
    perror("without");
    return 99;
}
