#include "datapath/nat_bypass.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/netns.h"
#include "datapath/netlink.h"
#include "relay_mark.h"

#define CHAIN "relay"
/* The earliest that a NAT chain can have. Once one has translated a connection, no other runs. */
#define PRIORITY (-199)

/* The messages of one transaction. */
struct batch {
    _Alignas(struct nlmsghdr) char buffer[2 * NETLINK_REQUEST_SIZE];
    struct nlmsghdr *last;
    char table[32];
};

bool nat_bypass_is_needed(int netns)
{
    AUTO_CLOSE const int count = netns_open(netns, "/proc/sys/net/netfilter/nf_conntrack_count");
    char digit;

    return count >= 0 && read(count, &digit, 1) == 1 && digit != '0';
}

static struct nlmsghdr *put_message(struct batch *batch, uint16_t type, uint16_t flags)
{
    struct nlmsghdr *message =
        mnl_nlmsg_put_header(batch->last ? mnl_nlmsg_get_payload_tail(batch->last) : batch->buffer);
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    header->nfgen_family = NFPROTO_INET;
    header->res_id = htons(NFNL_SUBSYS_NFTABLES);
    return batch->last = message;
}

/* Tables, chains and rules all name their table in the same attribute. */
static struct nlmsghdr *put_command(struct batch *batch, enum nf_tables_msg_types command,
                                    uint16_t flags)
{
    struct nlmsghdr *message = put_message(batch, NFNL_SUBSYS_NFTABLES << 8 | command, flags);

    mnl_attr_put_strz(message, NFTA_TABLE_NAME, batch->table);
    return message;
}

/* With the removal of any earlier table, which cannot fail for want of one. */
static void begin(struct batch *batch, const struct slot *slot, uint16_t removal_flags)
{
    snprintf(batch->table, sizeof(batch->table), "egressctl_%u", slot->ref.slot);
    put_message(batch, NFNL_MSG_BATCH_BEGIN, 0);
    put_command(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE);
    put_command(batch, NFT_MSG_DELTABLE, removal_flags);
}

/* The last command asks for an acknowledgement, and any error comes before that. */
static int commit(struct batch *batch, int netns)
{
    CLEANUP(mnl_socket_closep)
    struct mnl_socket *socket = netlink_open(netns, NETLINK_NETFILTER, 0);
    const char *end = mnl_nlmsg_get_payload_tail(put_message(batch, NFNL_MSG_BATCH_END, 0));
    _Alignas(struct nlmsghdr) char reply[2 * sizeof(batch->buffer)];

    if (!socket || mnl_socket_sendto(socket, batch->buffer, (size_t)(end - batch->buffer)) < 0)
        return -errno;

    const ssize_t size = recv(mnl_socket_get_fd(socket), reply, sizeof(reply), MSG_DONTWAIT);
    return size < 0 || mnl_cb_run(reply, (size_t)size, 0, 0, NULL, NULL) < 0 ? -errno : 0;
}

static void put_chain(struct batch *batch)
{
    struct nlmsghdr *message = put_command(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    struct nlattr *hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);

    mnl_attr_put_u32(message, NFTA_HOOK_HOOKNUM, htonl(NF_INET_LOCAL_OUT));
    mnl_attr_put_u32(message, NFTA_HOOK_PRIORITY, htonl((uint32_t)PRIORITY));
    mnl_attr_nest_end(message, hook);
    mnl_attr_put_strz(message, NFTA_CHAIN_NAME, CHAIN);
    mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, "nat");
}

struct expression {
    const char *name;
    struct {
        uint16_t type;
        uint32_t value;
    } numbers[5];  /* up to the first of type 0 */
    uint32_t data; /* what a `cmp` compares with */
};

static void put_expression(struct nlmsghdr *message, const struct expression *expression)
{
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);

    mnl_attr_put_strz(message, NFTA_EXPR_NAME, expression->name);

    struct nlattr *attributes = mnl_attr_nest_start(message, NFTA_EXPR_DATA);

    for (size_t i = 0; expression->numbers[i].type; i++)
        mnl_attr_put_u32(message, expression->numbers[i].type, htonl(expression->numbers[i].value));
    if (expression->data) {
        struct nlattr *data = mnl_attr_nest_start(message, NFTA_CMP_DATA);

        mnl_attr_put_u32(message, NFTA_DATA_VALUE, expression->data);
        mnl_attr_nest_end(message, data);
    }
    mnl_attr_nest_end(message, attributes);
    mnl_attr_nest_end(message, element);
}

/* meta mark RELAY_MARK dnat to : th dport, which translates a connection to what it is already. */
static void put_rule(struct batch *batch)
{
    static const struct expression expressions[] = {
        {"meta", .numbers = {{NFTA_META_KEY, NFT_META_MARK}, {NFTA_META_DREG, NFT_REG_1}}},
        {"cmp", .numbers = {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_EQ}},
         .data = RELAY_MARK},
        {"payload", .numbers = {{NFTA_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER},
                                {NFTA_PAYLOAD_OFFSET, offsetof(struct tcphdr, dest)},
                                {NFTA_PAYLOAD_LEN, sizeof(in_port_t)},
                                {NFTA_PAYLOAD_DREG, NFT_REG_1}}},
        {"nat", .numbers = {{NFTA_NAT_TYPE, NFT_NAT_DNAT},
                            {NFTA_NAT_FAMILY, NFPROTO_INET},
                            {NFTA_NAT_REG_PROTO_MIN, NFT_REG_1}}},
    };
    struct nlmsghdr *message = put_command(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_ACK);

    mnl_attr_put_strz(message, NFTA_RULE_CHAIN, CHAIN);

    struct nlattr *list = mnl_attr_nest_start(message, NFTA_RULE_EXPRESSIONS);

    for (size_t i = 0; i < ARRAY_SIZE(expressions); i++)
        put_expression(message, &expressions[i]);
    mnl_attr_nest_end(message, list);
}

int nat_bypass_add(const struct slot *slot, int netns)
{
    struct batch batch = {0};

    begin(&batch, slot, 0);
    put_command(&batch, NFT_MSG_NEWTABLE, NLM_F_CREATE);
    put_chain(&batch);
    put_rule(&batch);
    return commit(&batch, netns);
}

int nat_bypass_remove(const struct slot *slot, int netns)
{
    struct batch batch = {0};

    begin(&batch, slot, NLM_F_ACK);
    return commit(&batch, netns);
}
