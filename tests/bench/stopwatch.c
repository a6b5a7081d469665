/*
 * Usage: stopwatch CGROUP INTERFACE
 * Puts empty programs on the hooks that an established packet passes, and prints their ids. Until
 * standard input ends, the kernel times every BPF program.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <stdio.h>

static int load_empty(enum bpf_prog_type type, int verdict)
{
    const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = verdict},
        {.code = BPF_JMP | BPF_EXIT},
    };
    const int fd = bpf_prog_load(type, "empty", "Dual BSD/GPL", code, 2, NULL);
    struct bpf_prog_info info = {0};
    __u32 size = sizeof(info);

    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) < 0)
        err(1, "cannot load a program");
    printf("%u ", info.id);
    return fd;
}

static void attach_to_cgroup(int cgroup, enum bpf_attach_type type)
{
    if (bpf_link_create(load_empty(BPF_PROG_TYPE_CGROUP_SKB, 1), cgroup, type, NULL) < 0)
        err(1, "cannot attach to the cgroup");
}

static void attach_to_link(const char *name, enum bpf_tc_attach_point point)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)if_nametoindex(name), .attach_point = point);
    LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = load_empty(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_UNSPEC));

    /* Both points share one qdisc. */
    if ((point == BPF_TC_INGRESS && bpf_tc_hook_create(&hook) < 0) ||
        bpf_tc_attach(&hook, &filter) < 0)
        err(1, "cannot attach to %s", name);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: stopwatch CGROUP INTERFACE");

    const int cgroup = open(argv[1], O_RDONLY | O_DIRECTORY);
    attach_to_cgroup(cgroup, BPF_CGROUP_INET_EGRESS);
    attach_to_cgroup(cgroup, BPF_CGROUP_INET_INGRESS);
    attach_to_link(argv[2], BPF_TC_INGRESS);
    attach_to_link(argv[2], BPF_TC_EGRESS);
    if (bpf_enable_stats(BPF_STATS_RUN_TIME) < 0)
        err(1, "cannot turn on BPF statistics");
    puts("");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
