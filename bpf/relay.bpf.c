/* The hooks in the relay's own getsockopt() and setsockopt(). See include/relay_abi.h. */
#include "name_rules.h"
#include "relay_abi.h"
#include "sidecar.h"
#include "steer.h"
#include "upload.h"

static __always_inline int succeed_with(struct bpf_sockopt *context, int size)
{
    context->optlen = size;
    bpf_set_retval(0);
    return PASS;
}

SEC("cgroup/getsockopt")
int egress_origin(struct bpf_sockopt *context)
{
    struct sandbox sandbox;

    if (context->level != SOL_RELAY)
        return PASS;

    const __u32 option = context->optname;
    __u32 *answer = context->optval;
    struct origin *out = context->optval;

    if ((void *)(out + 1) > context->optval_end || !sandbox_from_cgroup(&sandbox))
        return PASS;
    if (option == RELAY_ANSWER_OPTION) {
        *answer = sandbox.slot->relay_answer;
        return succeed_with(context, sizeof(*answer));
    }

    const struct origin_key key = {KEY_BITS(struct origin_key), sandbox.ref.id, (__u16)option,
                                   option >> 16};
    const struct origin *found = bpf_map_lookup_elem(&origins, &key);
    if (!found)
        return PASS;

    struct origin origin = *found;

    bpf_map_delete_elem(&origins, &key);
    origin.is_proxy = is_proxy(&sandbox, &origin.to);
    *out = origin;
    return succeed_with(context, sizeof(origin));
}

static __always_inline __u32 name_id(const struct hello *hello)
{
    if (!hello->key.name[0])
        return ANY_NAME;

    const __u32 *id = bpf_map_lookup_elem(&names, &hello->key);
    return id ? *id : UNKNOWN_NAME;
}

/* As the packet hook would judge a connection of the relay's that gave this name. */
static __always_inline void judge_site(const struct sandbox *sandbox, const struct destination *to,
                                       const struct conn_state *conn, const struct hello *hello,
                                       struct judgement *judgement)
{
    judge(sandbox, to, conn, judgement);
    if (to->port == DNS_PORT)
        *judgement = (struct judgement){.reason = REASON_DNS_BYPASS, .firm = true};
    if (judgement->reason == REASON_OK && judgement->name_rules && conn->name)
        judgement->reason =
            judge_name_rules(sandbox->active.word, judgement->name_rules, to, hello, conn->name);
}

static OWN_FRAME enum reason charge(const struct sandbox *sandbox, const struct relay_query *query)
{
    struct conditions conditions = {.zone = query->zone};
    const __u32 bytes = query->bytes;

    if (query->reason != REASON_OK)
        return query->reason;
    __builtin_memcpy(conditions.caps, query->caps, sizeof(conditions.caps));
    if (!zone_enter(sandbox, conditions.zone, false))
        return REASON_ZONE;
    return conditions_spend(sandbox->ref.id, &conditions, bytes);
}

static __always_inline __u32 conclude_query(const struct sandbox *sandbox,
                                            enum relay_counting counting, __u32 reason, bool firm)
{
    struct sandbox_slot *slot = sandbox->slot;
    const bool audited = reason != REASON_OK && sandbox->active.audit && !firm;

    if (counting == COUNT_ANY || (counting == COUNT_DENIAL && reason != REASON_OK)) {
        __sync_fetch_and_add(&slot->reasons[reason & ANSWER_REASON], 1);
        if (audited)
            __sync_fetch_and_add(&slot->audited, 1);
        __sync_fetch_and_add(&slot->relay_counted, 1);
    }
    return (reason & ANSWER_REASON) | (audited ? ANSWER_AUDITED : 0);
}

static __always_inline __u32 judge_query(const struct sandbox *sandbox, struct bpf_sock *sk,
                                         const struct relay_query *query)
{
    struct hello *hello = bpf_sk_storage_get(&hellos, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!hello)
        return conclude_query(sandbox, query->counting, REASON_NO_RESOURCES, true);

    hello->key = query->name;
    hello->name_length = query->name_length;

    const struct destination to = query->to;
    const struct conn_state conn = {.name = name_id(hello),
                                    .form = query->form,
                                    .admitted = true,
                                    .checking = query->names_later,
                                    .of_relay = true,
                                    .judged = true,
                                    .dry_run = true};
    const bool host = is_host(sandbox, &to.address);
    struct judgement judgement;

    judge_site(sandbox, &to, &conn, hello, &judgement);

    const bool inspected =
        query->is_inspected || is_inspected_name(sandbox->active.generation, conn.name, &to);
    const __u32 facts = (inspected ? ANSWER_INSPECTED : 0) | (host ? ANSWER_IS_HOST : 0) |
                        (may_be_inspected(sandbox, &to, &judgement) ? ANSWER_SHARED : 0);

    if (judgement.reason != REASON_OK && (judgement.firm || !sandbox->active.audit))
        return facts | ANSWER_OF_SITE |
               conclude_query(sandbox, query->counting, judgement.reason, true);
    if (inspected && (query->generation < sandbox->active.generation || query->is_host != host))
        return facts | ANSWER_STALE;
    if (judgement.reason != REASON_OK && query->reason == REASON_OK)
        return facts | ANSWER_OF_SITE |
               conclude_query(sandbox, query->counting, judgement.reason, false);
    return facts | conclude_query(sandbox, query->counting, charge(sandbox, query), query->is_firm);
}

static __always_inline __u32 lend(const struct sandbox *sandbox, struct bpf_sock *sk,
                                  const struct relay_query *query)
{
    struct socket_state *state = socket_state(sandbox, sk);

    if (!state || state->role != ROLE_NEW || sk->protocol != IPPROTO_TCP)
        return REASON_NO_RESOURCES;
    state->process = query->process;
    state->conn.judged = query->is_inspected != 0;

    const bool direct =
        query->is_proxied || !belongs_in_mesh(sandbox, &query->to, query->form, query->process.uid);
    if (direct && !sandbox->slot->host_network && !bypass_mesh(sk))
        return REASON_NO_RESOURCES;
    if (!query->is_proxied)
        return REASON_OK;

    const __u32 *id = bpf_map_lookup_elem(&names, &query->name);

    state->orig_dst = query->to;
    state->conn.name = id && query->form ? *id : ANY_NAME;
    state->conn.form = query->form;
    state->conn.proxied = true;
    return REASON_OK;
}

SEC("cgroup/setsockopt")
int egress_ask(struct bpf_sockopt *context)
{
    const struct relay_query *query = context->optval;
    struct bpf_sock *sk = context->sk;
    struct sandbox sandbox;
    __u32 answer;

    if (context->level != SOL_RELAY)
        return PASS;
    if ((void *)(query + 1) > context->optval_end || !sk || !sandbox_from_cgroup(&sandbox))
        return PASS;
    if (context->optname == RELAY_JUDGE)
        answer = judge_query(&sandbox, sk, query);
    else if (context->optname == RELAY_LEND)
        answer = lend(&sandbox, sk, query);
    else
        answer = conclude_query(&sandbox, query->counting, charge(&sandbox, query), query->is_firm);
    if (answer == query->expected)
        return succeed_with(context, -1); /* which keeps the option from the protocol's own code */
    sandbox.slot->relay_answer = answer;
    return REFUSE;
}
