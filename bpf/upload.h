/* Charges a packet that has passed everything else to the upload caps of its rules. */
#pragma once

#include "headers.h"
#include "report.h"

#define UDP_HEADER_SIZE 8

/* `stream` is the claim of a TCP connection, whose retransmissions are free. Else it is NULL. */
static __noinline enum outcome upload_pay(const struct __sk_buff *skb,
                                          const struct sandbox *sandbox, struct attempt *attempt,
                                          const struct packet *packet, struct claim *stream)
{
    struct claim claim = {.admitted = true};
    __s32 bytes = (__s32)(skb->len - packet->transport);

    if (stream) {
        const __u32 first = packet->sequence + !!(packet->tcp_flags & TCP_SYN);

        if (!stream->metered)
            stream->sent_until = first;
        stream->metered = true;
        bytes = packet->has_payload
                    ? (__s32)(first + skb->len - packet->payload - stream->sent_until)
                    : 0;
        claim = *stream;
    } else if (packet->to.protocol == IPPROTO_UDP) {
        bytes -= UDP_HEADER_SIZE;
    }
    if (bytes <= 0)
        return PASS;

    judge_spending(sandbox, &attempt->to, &claim, bytes, &attempt->judgement);
    if (attempt->judgement.reason != REASON_OK && conclude(sandbox, attempt) == REFUSE)
        return REFUSE;
    if (stream)
        stream->sent_until += bytes;
    return PASS;
}
