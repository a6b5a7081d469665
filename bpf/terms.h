/* The conditions on an allowed port: its zone and its upload caps. */
#pragma once

#include "sandbox.h"

/* Of connections that race for different zones, the exchange lets one win. */
static __always_inline bool zone_enter(const struct sandbox *sandbox, __u64 zone, bool only_asks)
{
    __u64 current = *(volatile __u64 *)&sandbox->slot->zone;

    if (!zone || zone == ZONE_CONFLICT)
        return !zone;
    if (!current && !only_asks)
        current = __sync_val_compare_and_swap(&sandbox->slot->zone, 0, zone);
    return !current || current == zone;
}

/* Adds `bytes`, which may be negative. Returns the sum, or FOREVER when the map is full. */
VERIFIED_ONCE __u64 meter_add(__u32 sandbox, __u64 meter, __s64 bytes)
{
    const struct meter_key key = {.sandbox = sandbox, .meter = meter};
    __u64 *sent = bpf_map_lookup_elem(&meters, &key);

    if (!sent) {
        bpf_map_update_elem(&meters, &key, &(__u64){0}, BPF_NOEXIST);
        sent = bpf_map_lookup_elem(&meters, &key);
    }
    return sent ? __sync_fetch_and_add(sent, bytes) + bytes : FOREVER;
}

/* Adds first and takes back on failure, so that parallel senders cannot overrun a cap. */
static __always_inline enum reason caps_spend(const struct sandbox *sandbox,
                                              const struct terms *terms, __u32 bytes)
{
    enum reason reason = REASON_OK;
    __u32 counted = 0;

#pragma unroll
    for (int i = 0; i < MAX_CAPS; i++) {
        if (!terms->caps[i].meter || reason != REASON_OK)
            break;

        const __u64 sent = meter_add(sandbox->ref.id, terms->caps[i].meter, bytes);
        if (sent > terms->caps[i].limit)
            reason = sent == FOREVER ? REASON_NO_RESOURCES : REASON_UPLOAD_CAP;
        if (sent != FOREVER)
            counted = i + 1;
    }
#pragma unroll
    for (__u32 i = 0; i < MAX_CAPS; i++)
        if (reason != REASON_OK && i < counted)
            meter_add(sandbox->ref.id, terms->caps[i].meter, -(__s64)bytes);
    return reason;
}
