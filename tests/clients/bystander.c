/*
 * bystander cgroup PATH | link INTERFACE | xdp INTERFACE | netkit INTERFACE
 *
 * Plays another tool that uses BPF. On a cgroup, its program drops outbound packets of more than
 * 1,000 bytes. On a link, it goes first at TCX ingress and accepts every frame. With `xdp`
 * it passes every frame in the driver, prints "attached" and stays until it is killed. With
 * `netkit` it goes last among the peer's programs and, as Cilium's does, redirects each packet to
 * `uplink`.
 */
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "endpoint.h"

#define TCX_INGRESS 46
#define NETKIT_PEER 55
#define ATTACH_BEFORE (1U << 3)
#define MAX_PACKET 1000

static const struct bpf_insn drop_large[] = {
    {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, offsetof(struct __sk_buff, len), 0},
    {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 0},
    {BPF_JMP | BPF_JGT, BPF_REG_2, 0, 1, MAX_PACKET},
    {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 1},
    {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
};

static const struct bpf_insn accept_all[] = {
    {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, TC_ACT_OK},
    {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
};

static const struct bpf_insn pass_all[] = {
    {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, XDP_PASS},
    {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
};

static uint32_t load(enum bpf_prog_type type, const struct bpf_insn *code, size_t size)
{
    static union bpf_attr request;

    request.prog_type = type;
    request.insns = (uintptr_t)code;
    request.insn_cnt = size / sizeof(*code);
    request.license = (uintptr_t) "";

    const long fd = syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
    require("load", status_of(fd));
    return (uint32_t)fd;
}

static int hold_xdp(const char *interface)
{
    static union bpf_attr request;

    request.link_create.prog_fd = load(BPF_PROG_TYPE_XDP, pass_all, sizeof(pass_all));
    request.link_create.target_ifindex = if_nametoindex(interface);
    request.link_create.attach_type = BPF_XDP;
    require("attach", status_of(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request))));
    puts("attached");
    fflush(stdout);
    return pause();
}

int main(int argc, char **argv)
{
    static union bpf_attr request;

    require("usage", argc == 3 ? 0 : -EINVAL);
    if (strcmp(argv[1], "xdp") == 0)
        return hold_xdp(argv[2]);
    if (strcmp(argv[1], "cgroup") == 0) {
        request.target_fd = (uint32_t)open(argv[2], O_RDONLY);
        request.attach_bpf_fd = load(BPF_PROG_TYPE_CGROUP_SKB, drop_large, sizeof(drop_large));
        request.attach_type = BPF_CGROUP_INET_EGRESS;
        request.attach_flags = BPF_F_ALLOW_MULTI;
    } else if (strcmp(argv[1], "netkit") == 0) {
        const struct bpf_insn redirect[] = {
            {BPF_ALU64 | BPF_MOV, BPF_REG_1, 0, 0, (int)if_nametoindex("uplink")},
            {BPF_ALU64 | BPF_MOV, BPF_REG_2, 0, 0, 0},
            {BPF_ALU64 | BPF_MOV, BPF_REG_3, 0, 0, 0},
            {BPF_ALU64 | BPF_MOV, BPF_REG_4, 0, 0, 0},
            {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_redirect_neigh},
            {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
        };

        request.target_fd = if_nametoindex(argv[2]);
        request.attach_bpf_fd = load(BPF_PROG_TYPE_SCHED_CLS, redirect, sizeof(redirect));
        request.attach_type = NETKIT_PEER;
    } else {
        request.target_fd = if_nametoindex(argv[2]);
        request.attach_bpf_fd = load(BPF_PROG_TYPE_SCHED_CLS, accept_all, sizeof(accept_all));
        request.attach_type = TCX_INGRESS;
        request.attach_flags = ATTACH_BEFORE;
    }
    require("attach", status_of(syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof(request))));
    return EXIT_SUCCESS;
}
