/* Lets the daemon ask for the kernel's verdict. It is never attached, and sends nothing. */
#include "upload.h"

SEC("tc")
int egress_probe(struct __sk_buff *skb)
{
    struct judgement judgement = {};
    struct sandbox sandbox;
    struct probe probe;

    if (bpf_skb_load_bytes(skb, 0, &probe, sizeof(probe)) ||
        !sandbox_from_ref(probe.sandbox, &sandbox))
        return REASON_NO_RESOURCES;
    if (probe.inbound)
        return judge_inbound(&sandbox, &probe.destination.address,
                             is_local(&sandbox, &probe.destination.address))
                   ? REASON_OK
                   : halt_or(&sandbox, REASON_INBOUND);
    probe.conn.dry_run = true;
    judge(&sandbox, &probe.destination, &probe.conn, &judgement);
    if (judgement.reason == REASON_OK && judgement.capped && probe.upload)
        return caps_spend(sandbox.ref.id, judgement.capped, &probe.destination, probe.upload);
    return judgement.reason;
}
