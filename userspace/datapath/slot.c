#include "datapath/slot.h"

#include <bpf/bpf.h>
#include <sha2.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/task.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)

/* For each sandbox: 10 a second, after a burst of 1,000. */
static const struct budget flow_budget = {.interval_ns = 100 * NS_PER_MS, .burst = 1000};

static bool is_taken[MAX_SANDBOXES];
static uint32_t next_index;

static int map_of(const struct slot *slot, enum kernel_map map)
{
    return slot->tables->kernel.maps[map];
}

struct slot slot_adopt(struct tables *tables, uint32_t index)
{
    struct sandbox_slot *pinned = &tables->kernel.slots[index];

    is_taken[index] = true;
    return (struct slot){tables, {index, pinned->id}, pinned};
}

bool slot_find(struct tables *tables, uint64_t target_id, uint32_t hint, struct slot *slot)
{
    for (uint32_t tried = 0; target_id && tried < MAX_SANDBOXES; tried++) {
        const uint32_t index = (hint + tried) % MAX_SANDBOXES;

        if (tables->kernel.slots[index].target_id == target_id && !is_taken[index]) {
            *slot = slot_adopt(tables, index);
            return true;
        }
    }
    return false;
}

bool slot_is_taken(uint32_t index)
{
    return is_taken[index];
}

/* In turn, so that a freed slot goes on serving its last connections for as long as can be. */
int slot_claim(struct tables *tables, const uint32_t *preferred, struct slot *slot,
               struct error *error)
{
    if (preferred)
        next_index = *preferred;
    for (uint32_t tried = 0; tried < MAX_SANDBOXES; tried++) {
        const uint32_t index = next_index++ % MAX_SANDBOXES;
        struct sandbox_slot *pinned = &tables->kernel.slots[index];

        if (is_taken[index] || pinned->target_id)
            continue;
        __atomic_store_n(&pinned->id, 0, __ATOMIC_SEQ_CST);
        *pinned = (struct sandbox_slot){.flow_budget = flow_budget};
        pinned->active.generation = kernel_new_id(&tables->kernel);
        __atomic_store_n(&pinned->id, kernel_new_id(&tables->kernel), __ATOMIC_SEQ_CST);
        *slot = slot_adopt(tables, index);
        return 0;
    }
    return error_set(error, -ENOSPC, "there are %d sandboxes already, which is the limit",
                     MAX_SANDBOXES);
}

void slot_release(struct slot *slot)
{
    TAKE_PTR(slot->pinned)->target_id = 0;
    is_taken[slot->ref.slot] = false;
}

void slot_set_limits(const struct slot *slot, const struct slot_limits *limits)
{
    struct sandbox_slot *pinned = slot->pinned;

    pinned->address_floor_ns = limits->address_floor_ns;
    pinned->denial_budget = pinned->allow_budget =
        (struct budget){.interval_ns = (uint32_t)(NS_PER_SECOND / limits->event_rate),
                        .burst = (uint32_t)limits->event_burst};
    pinned->named_until_ns = pinned->repeat_until_ns = pinned->peer_until_ns = 0;
}

struct slot_counters slot_read_counters(const struct slot *slot)
{
    /* The programs count the reason first, so in this order `denied` is never negative. */
    struct slot_counters counters = {.audited = LOAD(slot->pinned->audited),
                                     .lost = LOAD(slot->pinned->lost),
                                     .incidental = slot->pinned->incidental};

    for (size_t reason = 0; reason < REASON_COUNT; reason++) {
        counters.reasons[reason] = LOAD(slot->pinned->reasons[reason]);
        counters.denied += counters.reasons[reason];
    }
    counters.allowed = counters.reasons[REASON_OK];
    counters.denied -= counters.allowed + counters.audited;
    return counters;
}

void slot_counters_add(struct slot_counters *sum, const struct slot_counters *more, int sign)
{
    const uint64_t factor = (uint64_t)sign;

    for (size_t reason = 0; reason < REASON_COUNT; reason++)
        sum->reasons[reason] += factor * more->reasons[reason];
    sum->allowed += factor * more->allowed;
    sum->denied += factor * more->denied;
    sum->audited += factor * more->audited;
    sum->lost += factor * more->lost;
    sum->incidental += factor * more->incidental;
}

static bool scope_has(const struct slot *slot, uint32_t scope, const struct address *address)
{
    const struct local_key key = {scope, *address};

    return bpf_map_lookup_elem(map_of(slot, MAP_LOCALS), &key, &(uint32_t){0}) == 0;
}

bool slot_is_host_address(const struct slot *slot, const struct address *address)
{
    if (address_is_loopback(address))
        return slot->pinned && slot->pinned->host_network;
    return scope_has(slot, HOST_SCOPE, address);
}

bool slot_is_local_address(const struct slot *slot, const struct address *address)
{
    return address_is_loopback(address) ||
           scope_has(slot, slot->pinned->host_network ? HOST_SCOPE : slot->ref.id, address);
}

bool slot_lock_down(const struct slot *slot)
{
    return __atomic_exchange_n(&slot->pinned->halt_ns, LOCKED_DOWN, __ATOMIC_SEQ_CST) !=
           LOCKED_DOWN;
}

bool slot_is_locked_down(const struct slot *slot)
{
    return slot->pinned && LOAD(slot->pinned->halt_ns) == LOCKED_DOWN;
}

/* A command may lock it down at any moment. */
void slot_set_lease(const struct slot *slot, uint64_t end_ns)
{
    __u64 seen = LOAD(slot->pinned->halt_ns);

    while (seen != LOCKED_DOWN &&
           !__atomic_compare_exchange_n(&slot->pinned->halt_ns, &seen, end_ns, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        continue;
}

void slot_unlock(const struct slot *slot, uint64_t lease_end_ns)
{
    __atomic_store_n(&slot->pinned->halt_ns, lease_end_ns, __ATOMIC_SEQ_CST);
}

enum reason slot_halt_reason(const struct slot *slot)
{
    const uint64_t halt_ns = LOAD(slot->pinned->halt_ns);

    if (!halt_ns || clock_ns(CLOCK_BOOTTIME) < halt_ns)
        return REASON_OK;
    return halt_ns == LOCKED_DOWN ? REASON_LOCKDOWN : REASON_LEASE_ENDED;
}

uint64_t slot_zone(const struct slot *slot)
{
    return LOAD(slot->pinned->zone);
}

uint64_t slot_uploaded(const struct slot *slot, uint64_t meter)
{
    const struct meter_key key = {slot->ref.id, METER_UPLOAD, meter};
    uint64_t sent = 0;

    bpf_map_lookup_elem(map_of(slot, MAP_METERS), &key, &sent);
    return sent;
}

int slot_save_usage(const struct slot *slot, struct sandbox_state *state)
{
    CLEANUP(map_entries_clear) struct map_entries meters = {0};
    const int result = OFF_LOOP(kernel_read_map(&slot->tables->kernel, MAP_METERS, &meters));
    const struct meter_key *keys = meters.keys;
    const uint64_t *sent = meters.values;

    state->zone = slot_zone(slot);
    free(TAKE(state->uploads, (struct uploads){0}).items);
    for (size_t i = 0; i < meters.count; i++)
        if (keys[i].sandbox == slot->ref.id && keys[i].kind == METER_UPLOAD)
            APPEND(state->uploads.items, state->uploads.count,
                   (struct upload){keys[i].meter, sent[i]});
    return result;
}

int slot_restore_usage(const struct slot *slot, const struct sandbox_state *state)
{
    int result = 0;

    slot->pinned->zone = state->zone;
    for (size_t i = 0; i < state->uploads.count && result == 0; i++) {
        const struct upload *upload = &state->uploads.items[i];
        const struct meter_key key = {slot->ref.id, METER_UPLOAD, upload->meter};

        result = bpf_map_update_elem(map_of(slot, MAP_METERS), &key, &upload->sent, BPF_ANY);
    }
    return result;
}

static struct meter_key mark_of(const struct slot *slot, const char *rule)
{
    struct meter_key key = {.sandbox = slot->ref.id, .kind = METER_REVOKED};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX hash;

    SHA256Init(&hash);
    SHA256Update(&hash, (const uint8_t *)rule, strlen(rule));
    SHA256Final(digest, &hash);
    memcpy(&key.meter, digest, sizeof(key.meter));
    return key;
}

int slot_mark_revoked(const struct slot *slot, const char *rule)
{
    const struct meter_key key = mark_of(slot, rule);

    return bpf_map_update_elem(map_of(slot, MAP_METERS), &key, &(uint64_t){0}, BPF_ANY);
}

void slot_unmark_revoked(const struct slot *slot, const char *rule)
{
    const struct meter_key key = mark_of(slot, rule);

    bpf_map_delete_elem(map_of(slot, MAP_METERS), &key);
}

bool slot_is_revoked(const struct slot *slot, const char *rule)
{
    const struct meter_key key = mark_of(slot, rule);

    return slot->pinned && bpf_map_lookup_elem(map_of(slot, MAP_METERS), &key, &(uint64_t){0}) == 0;
}
