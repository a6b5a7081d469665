/* The name on the wire: runs hello.h over a connection's segments, and judges what it finds. */
#pragma once

#include "headers.h"
#include "name_rules.h"
#include "report.h"

/* Enough for a step on each byte of the largest segment, with BIG TCP. */
#define MAX_STEPS (1 << 20)

enum stream_result {
    STREAM_OPEN,    /* this segment passes, and the next needs a look too */
    STREAM_DONE,    /* it passes, and so does the rest */
    STREAM_EARLY,   /* bytes before it have not been seen: drop it, and TCP sends it again */
    STREAM_REFUSED, /* the attempt says why */
};

struct stream {
    struct __sk_buff *skb;
    const struct sandbox *sandbox;
    struct attempt *attempt;
    struct hello *hello;
    struct conn_state *conn;
    __u32 end;   /* the sequence number after the segment */
    __u32 shift; /* from a sequence number to an offset in the packet */
};

/* Judges the connection by the name with this id, or with ANY_NAME as one that gives none. */
static __always_inline enum reason judge_name(const struct stream *stream, __u32 name)
{
    const struct conn_state named = {.name = name,
                                     .form = stream->hello->form,
                                     .admitted = true,
                                     .of_relay = stream->conn->of_relay,
                                     .judged = stream->conn->judged,
                                     .to_host = stream->conn->to_host};

    judge(stream->sandbox, &stream->attempt->to, &named, &stream->attempt->judgement);

    struct judgement *judgement = &stream->attempt->judgement;

    if (judgement->reason == REASON_OK && judgement->name_rules && named.name != ANY_NAME)
        judgement->reason = judge_name_rules(stream->sandbox->active.word, judgement->name_rules,
                                             &stream->attempt->to, stream->hello, named.name);
    if (judgement->reason == REASON_OK) {
        stream->conn->name = named.name;
        stream->conn->form = named.form;
        remember_conditions(stream->conn, judgement);
    }
    return judgement->reason;
}

/* A second hello must not bring another server name: caps and zones were charged to the first. */
static __always_inline __u32 name_id(const struct stream *stream)
{
    const __u32 *id = bpf_map_lookup_elem(&names, &stream->hello->key);

    return id && (!stream->conn->name || stream->conn->name == *id) ? *id : UNKNOWN_NAME;
}

VERIFIED_ONCE enum hello_step stream_feed(struct hello *hello, __u8 byte)
{
    return hello ? hello_feed(hello, byte) : HELLO_FAIL;
}

/* The first byte fails if it begins a form that the port does not admit. */
static __always_inline enum hello_step read_byte(const struct stream *stream)
{
    struct hello *hello = stream->hello;
    enum hello_step step = HELLO_FAIL;
    __u8 byte;

    if (bpf_skb_load_bytes(stream->skb, hello->next_sequence + stream->shift, &byte, 1) == 0)
        step = stream_feed(hello, byte);
    hello->next_sequence++;
    return stream->conn->form && stream->conn->form != hello->form ? HELLO_FAIL : step;
}

/* A stream that fails is refused only if its rule demands a name. */
static long stream_step(__u32 index, struct stream *stream)
{
    enum hello_step step = HELLO_FAIL;

    if (stream->hello->anchored) {
        struct hello *hello = stream->hello;

        hello->next_sequence += hello_skip(hello, stream->end - hello->next_sequence);
        if (hello->next_sequence == stream->end)
            return 1;
        step = read_byte(stream);
    }
    stream->hello->done = step == HELLO_DONE || step == HELLO_FAIL;
    if (step == HELLO_NAME || step == HELLO_FAIL)
        stream->hello->refusal =
            judge_name(stream, step == HELLO_NAME ? name_id(stream) : ANY_NAME);
    return stream->hello->refusal || stream->hello->done;
}

/*
 * `hello` starts zeroed, at the connection's SYN. Bytes that were seen before pass again, and a
 * refusal is final. A name that is allowed goes into `conn`.
 */
static __always_inline enum stream_result check_stream(struct stream *stream,
                                                       const struct packet *packet)
{
    struct hello *hello = stream->hello;
    const __u32 first = packet->sequence + !!(packet->tcp_flags & TCP_SYN);
    const __u32 size = stream->skb->len - packet->payload;

    if (packet->tcp_flags & TCP_SYN && !hello->anchored) {
        hello->anchored = true;
        hello->next_sequence = first;
    }

    /* The receiver takes an urgent byte out of the stream, and so would read other text. */
    if (packet->tcp_flags & TCP_URG)
        hello->anchored = false;

    stream->end = first + size;
    stream->shift = packet->payload - first;

    const bool is_new = size && (__s32)(stream->end - hello->next_sequence) > 0;

    if (!hello->refusal && (!hello->anchored || is_new)) {
        if (hello->anchored && (__s32)(first - hello->next_sequence) > 0)
            return STREAM_EARLY;
        bpf_loop(MAX_STEPS, stream_step, stream, 0);
        if (!hello->refusal && !hello->done && hello->next_sequence != stream->end)
            hello->refusal = REASON_NO_NAME;
    }

    if (!hello->refusal)
        return hello->done ? STREAM_DONE : STREAM_OPEN;
    stream->attempt->judgement = (struct judgement){.reason = hello->refusal};
    if (hello->refusal != REASON_NO_NAME && !hello->done)
        stream->attempt->hello = hello;
    return STREAM_REFUSED;
}
