#include "datapath/tc.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "base/netns.h"
#include "datapath/netlink.h"

/* Linux 6.6 and 6.7 added these, after the oldest headers that we build with. */
#define TCX_INGRESS 46
#define TCX_EGRESS 47
#define NETKIT_PEER 55
#define ATTACH_BEFORE (1U << 3)

#define MAX_TCX_PROGRAMS 64
#define MAX_PRIORITY 8
#define HANDLE_BASE 0xe6c70000U

struct tcx_place {
    enum bpf_attach_type type;
    int program; /* ours, of any build, or negative */
    bool is_current, is_first;
};

/*
 * What a netkit pair's peer sends meets the pair's own programs first, and Cilium's redirect it
 * from there, past TCX. Only the primary end answers this query.
 */
static bool is_netkit_primary(uint32_t ifindex)
{
    uint32_t count = 0;

    return bpf_prog_query((int)ifindex, (enum bpf_attach_type)NETKIT_PEER, 0, NULL, NULL, &count) ==
           0;
}

static enum bpf_attach_type tcx_type(const struct tc_hook *hook)
{
    if (hook->program == PROGRAM_VETH && is_netkit_primary(hook->ifindex))
        return (enum bpf_attach_type)NETKIT_PEER;
    return (enum bpf_attach_type)(hook->egress ? TCX_EGRESS : TCX_INGRESS);
}

static void tcx_place_clear(struct tcx_place *place)
{
    closep(&place->program);
}

/* -EINVAL where TCX is not to be had. */
static int tcx_find(const struct kernel *kernel, const struct tc_hook *hook,
                    struct tcx_place *place)
{
    uint32_t ids[MAX_TCX_PROGRAMS], count = ARRAY_SIZE(ids);

    *place = (struct tcx_place){.program = -1};
    if (hook->netns != NETNS_OWN)
        return -EINVAL;
    place->type = tcx_type(hook);

    const int result = bpf_prog_query((int)hook->ifindex, place->type, 0, NULL, ids, &count);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    for (uint32_t i = 0; i < count && place->program < 0; i++) {
        place->program = kernel_open_namesake(hook->program, ids[i]);
        place->is_current = ids[i] == kernel->program_ids[hook->program];
        place->is_first = i == 0;
    }
    return 0;
}

static struct nlmsghdr *begin_request(void *buffer, uint16_t type, uint16_t flags,
                                      const struct tc_hook *hook, uint32_t priority)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct tcmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = type;
    request->nlmsg_flags = flags;
    header->tcm_ifindex = (int)hook->ifindex;
    if (type == RTM_NEWQDISC) {
        header->tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0);
        header->tcm_parent = TC_H_CLSACT;
        mnl_attr_put_strz(request, TCA_KIND, "clsact");
        return request;
    }
    header->tcm_parent = TC_H_MAKE(TC_H_CLSACT, hook->egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
    if (priority) {
        header->tcm_handle = HANDLE_BASE | hook->class_id;
        header->tcm_info = TC_H_MAKE(priority << 16, htons(ETH_P_ALL));
        mnl_attr_put_strz(request, TCA_KIND, "bpf");
    }
    return request;
}

struct filter_place {
    uint32_t handle;
    uint32_t priority; /* 0 when ours is not there */
    bool is_behind;
};

/* Filters come in the order in which they run. */
static int note_filter(const struct nlmsghdr *message, void *context)
{
    struct filter_place *place = context;
    const struct tcmsg *header = mnl_nlmsg_get_payload(message);

    if (header->tcm_handle == place->handle)
        place->priority = header->tcm_info >> 16;
    else if (!place->priority && header->tcm_handle && TC_H_MAJ(header->tcm_handle) != HANDLE_BASE)
        place->is_behind = true;
    return MNL_CB_OK;
}

static struct filter_place find_filter(const struct tc_hook *hook)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct filter_place place = {.handle = HANDLE_BASE | hook->class_id};

    netlink_route(hook->netns, begin_request(buffer, RTM_GETTFILTER, NLM_F_DUMP, hook, 0),
                  note_filter, &place);
    return place;
}

static int put_filter(const struct kernel *kernel, const struct tc_hook *hook, uint32_t priority)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request =
        begin_request(buffer, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, hook, priority);
    struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);

    mnl_attr_put_u32(request, TCA_BPF_FD, (uint32_t)kernel->programs[hook->program]);
    mnl_attr_put_strz(request, TCA_BPF_NAME, kernel_program_name(hook->program));
    mnl_attr_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
    mnl_attr_put_u32(request, TCA_BPF_CLASSID, hook->class_id | hook->class_flags);
    mnl_attr_nest_end(request, options);
    return netlink_route(hook->netns, request, NULL, NULL);
}

static int put_clsact(const struct tc_hook *hook, uint16_t flags)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];

    return netlink_route(hook->netns, begin_request(buffer, RTM_NEWQDISC, flags, hook, 0), NULL,
                         NULL);
}

static int attach_filter(const struct kernel *kernel, const struct tc_hook *hook)
{
    int result = put_clsact(hook, NLM_F_CREATE | NLM_F_EXCL);

    if (result < 0 && result != -EEXIST)
        return result;

    /* An `ingress` qdisc in its place would take a filter for egress, and run it on ingress. */
    if (result == -EEXIST && hook->egress && put_clsact(hook, 0) == -EINVAL)
        return -EBUSY;

    const uint32_t known = result == -EEXIST ? find_filter(hook).priority : 0;
    if (known)
        return put_filter(kernel, hook, known);

    /* A priority that has filters of another kind or protocol takes none of ours. */
    result = -EINVAL;
    for (uint32_t priority = 1; priority <= MAX_PRIORITY && result == -EINVAL; priority++)
        result = put_filter(kernel, hook, priority);
    return result;
}

int tc_attach(const struct kernel *kernel, const struct tc_hook *hook)
{
    CLEANUP(tcx_place_clear) struct tcx_place place;
    const int result = tcx_find(kernel, hook, &place);

    if (result == -EINVAL)
        return attach_filter(kernel, hook);
    if (result < 0 || place.is_current)
        return result;

    LIBBPF_OPTS(bpf_prog_attach_opts, options,
                .flags = place.program < 0 ? ATTACH_BEFORE : BPF_F_REPLACE,
                .replace_prog_fd = place.program < 0 ? 0 : place.program);
    return bpf_prog_attach_opts(kernel->programs[hook->program], (int)hook->ifindex, place.type,
                                &options);
}

int tc_detach(const struct kernel *kernel, const struct tc_hook *hook)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    CLEANUP(tcx_place_clear) struct tcx_place place;
    int result = tcx_find(kernel, hook, &place);

    if (result == -EINVAL) {
        const uint32_t priority = find_filter(hook).priority;

        result = priority ? netlink_route(hook->netns,
                                          begin_request(buffer, RTM_DELTFILTER, 0, hook, priority),
                                          NULL, NULL)
                          : 0;
    } else if (place.program >= 0) {
        result = bpf_prog_detach2(place.program, (int)hook->ifindex, place.type);
    }
    return result == -ENODEV || result == -ENOENT ? 0 : result;
}

enum tc_standing tc_standing(const struct kernel *kernel, const struct tc_hook *hook)
{
    CLEANUP(tcx_place_clear) struct tcx_place place;

    if (tcx_find(kernel, hook, &place) == -EINVAL) {
        const struct filter_place filter = find_filter(hook);

        if (!filter.priority)
            return TC_ABSENT;
        return filter.is_behind ? TC_BEHIND : TC_FIRST;
    }
    if (place.program < 0)
        return TC_ABSENT;
    return place.is_first ? TC_FIRST : TC_BEHIND;
}
