/* The name on the wire: runs hello.h over a connection's segments, and judges what it finds. */
#pragma once

#include "headers.h"
#include "hello.h"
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

/* Rejects a second hello with another server name: caps and zones were charged to the first. */
static __always_inline enum reason judge_name(const struct stream *stream)
{
    const __u32 *id = bpf_map_lookup_elem(&names, &stream->hello->key);
    struct conn_state *conn = stream->conn;

    if (!id || (conn->name && conn->name != *id))
        return REASON_WRONG_NAME;

    const struct conn_state named = {
        .name = *id, .form = stream->hello->form, .admitted = true, .to_host = conn->to_host};
    judge(stream->sandbox, &stream->attempt->to, &named, &stream->attempt->judgement);
    if (stream->attempt->judgement.reason == REASON_OK) {
        conn->name = named.name;
        conn->form = named.form;
        remember_conditions(conn, &stream->attempt->judgement);
    }
    return stream->attempt->judgement.reason;
}

VERIFIED_ONCE enum hello_step stream_feed(struct hello *hello, __u8 byte)
{
    return hello ? hello_feed(hello, byte) : HELLO_FAIL;
}

static long stream_step(__u32 index, struct stream *stream)
{
    struct hello *hello = stream->hello;
    enum hello_step step = HELLO_FAIL;
    __u8 byte;

    hello->next_sequence += hello_skip(hello, stream->end - hello->next_sequence);
    if (hello->next_sequence == stream->end)
        return 1;
    if (bpf_skb_load_bytes(stream->skb, hello->next_sequence + stream->shift, &byte, 1) == 0)
        step = stream_feed(hello, byte);
    hello->next_sequence++;

    if (step == HELLO_NAME)
        hello->refusal = judge_name(stream);
    else if (step == HELLO_FAIL)
        hello->refusal = REASON_NO_NAME;
    hello->done = step == HELLO_DONE;
    return hello->refusal || hello->done;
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
    if (!hello->refusal && (!hello->anchored || packet->tcp_flags & TCP_URG))
        hello->refusal = REASON_NO_NAME;

    stream->end = first + size;
    stream->shift = packet->payload - first;
    if (!hello->refusal && size && (__s32)(stream->end - hello->next_sequence) > 0) {
        if ((__s32)(first - hello->next_sequence) > 0)
            return STREAM_EARLY;
        bpf_loop(MAX_STEPS, stream_step, stream, 0);
        if (!hello->refusal && !hello->done && hello->next_sequence != stream->end)
            hello->refusal = REASON_NO_NAME;
    }

    if (!hello->refusal)
        return hello->done ? STREAM_DONE : STREAM_OPEN;
    stream->attempt->judgement = (struct judgement){.reason = hello->refusal};
    if (hello->refusal != REASON_NO_NAME)
        stream->attempt->hello = hello;
    return STREAM_REFUSED;
}
