/*
 * For seeded random policies, the kernel's verdict function agrees with `explain`. The tables are
 * written by the daemon's own code and read with BPF_PROG_TEST_RUN, so no packet is sent.
 */
#include <inttypes.h>

#include "policy/query.h"
#include "trial.h"

#define POLICIES 400
#define PORTS 12

/* What a test has met, so that it cannot pass for want of cases. */
static struct {
    unsigned reasons[REASON_COUNT];
    unsigned by_name, by_grant, asked, ended, charged, withheld;
} met;

/* Any protocol, and ports on both sides of the rules' edges. */
static struct destination random_service(struct trial *trial, const struct remote *remote)
{
    struct destination to = random_destination(&trial->random);

    to.address = remote->address;
    if (to.port && random_below(&trial->random, 4) == 0)
        to.port += random_below(&trial->random, 2) ? 1 : -1;
    else if (!to.port && random_below(&trial->random, 4) == 0)
        to.protocol = random_below(&trial->random, UINT8_MAX + 1);
    return to;
}

static struct policy_decision explain(const struct trial *trial, const char *name,
                                      const struct remote *remote, const struct destination *to)
{
    struct policy_query query = remote->parsed;

    snprintf(query.name, sizeof(query.name), "%s", name);
    query.protocol = to->protocol;
    query.port = to->port;
    return policy_explain(trial->policy, &query, remote->is_host).decision;
}

static enum reason probe_with(const struct trial *trial, struct probe question)
{
    question.sandbox = trial->slot.ref;

    const int reason = kernel_probe(&tries.kernel, &question);

    assert_in_range(reason, 0, REASON_COUNT - 1);
    met.reasons[reason]++;
    return reason;
}

static enum reason probe(const struct trial *trial, const struct destination *to)
{
    return probe_with(trial, (struct probe){.destination = *to, .conn.checking = true});
}

static void disagree(const struct trial *trial, const char *name, const struct destination *to,
                     enum reason kernel, enum reason explained)
{
    AUTO_FREE char *form = policy_normal_form(trial->policy);

    fprintf(stderr, "seed %u: '%s' at %s, protocol %u: the kernel says %s, and explain %s, for\n%s",
            trial->seed, name, inet_format_endpoint(&to->address, to->port).text, to->protocol,
            reason_name(kernel), reason_name(explained), form);
    for (size_t i = 0; i < trial->grant_count; i++)
        fprintf(stderr, "grant %s until %" PRIu64 "\n", trial->grants[i].rule,
                trial->grants[i].until_ns);
    fail();
}

/* Of the names that were answered with the address, how many have the port, and how many not. */
struct votes {
    unsigned allowed, refused;
};

static struct votes ask_names(const struct trial *trial, const struct remote *remote,
                              const struct destination *to)
{
    struct votes votes = {0};

    for (size_t k = 0; k < LOOKUPS; k++) {
        const struct lookup *lookup = &trial->lookups[k];
        const struct policy_target target = {lookup->name, &remote->address, remote->is_host,
                                             false};

        if (!lookup->answered || !address_equal(&lookup->remote->address, &to->address))
            continue;
        if (policy_decide(trial->policy, &target, to->protocol, to->port).allowed)
            votes.allowed++;
        else
            votes.refused++;
    }
    return votes;
}

/* Whether a lookup has taken a port from an address rule. Where a name is shown, that decides. */
static bool is_withheld(struct votes votes, const struct destination *to)
{
    return votes.refused &&
           !(votes.allowed && to->protocol == IPPROTO_TCP && port_shows_name(to->port));
}

/*
 * A destination is open if `explain` allows a name that was answered with its address, or the
 * address itself; but not if it allows the address and denies such a name.
 */
static void compare_addresses(struct trial *trial)
{
    for (unsigned i = 0; i < ADDRESSES * PORTS; i++) {
        const struct remote *remote = &trial->remotes[i % ADDRESSES];
        const struct destination to = random_service(trial, remote);
        const enum reason kernel = probe(trial, &to);
        const struct votes votes = ask_names(trial, remote, &to);
        enum reason explained = explain(trial, "", remote, &to).reason;

        if (explained == REASON_OK && is_withheld(votes, &to)) {
            explained = REASON_DENY_RULE;
            met.withheld++;
        } else if (explained != REASON_OK && votes.allowed) {
            explained = REASON_OK;
            met.by_name++;
        }
        if (kernel != explained)
            disagree(trial, "", &to, kernel, explained);
    }
}

static void address_rules_agree(struct trial *trial)
{
    compare_addresses(trial);
}

/* A program that looks a name up and then connects gets through exactly when `explain` says so. */
static void one_name_agrees(struct trial *trial)
{
    for (unsigned i = 0; i < LOOKUPS; i++) {
        struct lookup lookup;

        look_up(trial, &lookup);
        for (unsigned k = 0; k < PORTS; k++) {
            const struct destination to = random_service(trial, lookup.remote);
            const enum reason kernel = lookup.answered ? probe(trial, &to) : REASON_NO_RULE;
            const struct policy_decision decision = explain(trial, lookup.name, lookup.remote, &to);

            if ((kernel == REASON_OK) != decision.allowed)
                disagree(trial, lookup.name, &to, kernel, decision.reason);
            met.by_name += decision.allowed && !explain(trial, "", lookup.remote, &to).allowed;
        }
        forget_address(trial);
    }
}

static void names_that_share_addresses_agree(struct trial *trial)
{
    for (unsigned i = 0; i < LOOKUPS; i++)
        look_up(trial, &trial->lookups[i]);
    compare_addresses(trial);
}

static void learned_addresses_agree_after_a_reload(struct trial *trial)
{
    for (unsigned i = 0; i < LOOKUPS; i++)
        look_up(trial, &trial->lookups[i]);
    load_policy(trial);
    compare_addresses(trial);
}

/* What the policy says of one port, asked directly and not through its compiled tables. */
static struct port_span span_of(const struct policy *policy, const char *name,
                                const struct remote *remote, const struct destination *to)
{
    const struct policy_target target = {name, &remote->address, remote->is_host, false};
    CLEANUP(portmap_clear) struct portmap ports = policy_ports(policy, &target);
    const struct port_span *span = portmap_find(&ports, PORT_POINT(to->protocol, to->port));

    return span && span->action == ACTION_ALLOW ? *span : (struct port_span){0};
}

static bool is_open(const struct port_span *span, enum form form)
{
    return span->action == ACTION_ALLOW &&
           span->conditions.until_ns[form] > clock_ns(CLOCK_BOOTTIME);
}

/* The id by which the name check would pass this name on. One that is unknown matches nothing. */
static uint32_t name_id(const char *name)
{
    struct name_key key = {.bits = KEY_BITS(struct name_key)};
    uint32_t id = UINT32_MAX;

    snprintf(key.name, sizeof(key.name), "%s", name);
    bpf_map_lookup_elem(tries.kernel.maps[MAP_NAMES], &key, &id);
    return id;
}

static uint64_t *meter_of(struct trial *trial, uint64_t id)
{
    struct meter *meter = trial->meters;

    while (meter->id && meter->id != id)
        assert_true(++meter < trial->meters + METERS);
    meter->id = id;
    return &meter->sent;
}

/* What an open port's zone and caps make of an upload. Only one that passes is counted. */
static enum reason charge(struct trial *trial, const struct conditions *conditions, uint32_t bytes)
{
    const uint64_t entered = trial->slot.pinned->zone;

    if (conditions->zone == ZONE_CONFLICT ||
        (conditions->zone && entered && conditions->zone != entered))
        return REASON_ZONE;
    for (size_t i = 0; i < MAX_CAPS && conditions->caps[i].meter; i++)
        if (*meter_of(trial, conditions->caps[i].meter) + bytes > conditions->caps[i].limit)
            return REASON_UPLOAD_CAP;
    for (size_t i = 0; i < MAX_CAPS && conditions->caps[i].meter; i++) {
        *meter_of(trial, conditions->caps[i].meter) += bytes;
        met.charged++;
    }
    return REASON_OK;
}

/* Puts the sandbox in no zone, in this one, or in another. */
static void enter_some_zone(struct trial *trial, uint64_t zone)
{
    const uint64_t zones[] = {0, zone == ZONE_CONFLICT ? 0 : zone, 1};

    trial->slot.pinned->zone = RANDOM_PICK(&trial->random, zones);
}

/* Sends a random upload that `span` should decide on. FORM_ANY gives no name on the wire. */
static void compare_upload(struct trial *trial, const struct destination *to, const char *name,
                           enum form form, const struct port_span *span, bool open)
{
    static const uint32_t sizes[] = {1, 24, 500, 1000, 1 << 20};
    const struct probe question = {
        .destination = *to,
        .conn = {.name = form == FORM_ANY ? 0 : name_id(name), .form = form},
        .upload = RANDOM_PICK(&trial->random, sizes),
    };

    enter_some_zone(trial, span->conditions.zone);

    const enum reason kernel = probe_with(trial, question);
    const enum reason expected =
        open ? charge(trial, &span->conditions, question.upload) : REASON_NO_RULE;

    if (open ? kernel != expected
             : kernel == REASON_OK || kernel == REASON_ZONE || kernel == REASON_UPLOAD_CAP)
        disagree(trial, name, to, kernel, expected);
}

/* With one name or none at an address, and that name, another or none on the wire. */
static void controls_agree(struct trial *trial)
{
    for (unsigned i = 0; i < LOOKUPS; i++) {
        struct lookup lookup;

        look_up(trial, &lookup);
        for (unsigned k = 0; k < PORTS; k++) {
            const struct destination to = random_service(trial, lookup.remote);
            const char *name = lookup.answered ? lookup.name : NULL;
            const struct port_span span = span_of(trial->policy, name, lookup.remote, &to);
            const struct port_span ungranted = span_of(trial->base, name, lookup.remote, &to);
            const enum form form = random_below(&trial->random, FORM_COUNT);
            const bool honest = random_below(&trial->random, 4);
            const bool open = is_open(&span, honest ? form : FORM_ANY);
            const struct policy_decision decision = explain(trial, name ?: "", lookup.remote, &to);

            /* `explain` has no clock and no wire, so it allows whatever may be open. */
            assert_true(decision.allowed || !open);
            compare_upload(trial, &to, honest ? lookup.name : "another.example", form, &span, open);
            met.by_name += open && name;
            met.by_grant += open && !is_open(&ungranted, form);
            met.ended += decision.allowed && span.conditions.until_ns[FORM_TLS] == 1;
            met.asked += decision.reason == REASON_ASK;
        }
        forget_address(trial);
    }
}

static bool needs_a_name(const struct trial *trial, const struct remote *remote,
                         const struct destination *to)
{
    struct port_span span = span_of(trial->policy, NULL, remote, to);

    for (size_t i = 0; i < LOOKUPS && !is_open(&span, FORM_ANY); i++) {
        const struct lookup *lookup = &trial->lookups[i];

        if (lookup->answered && address_equal(&lookup->remote->address, &to->address))
            span = span_of(trial->policy, lookup->name, remote, to);
    }
    return !is_open(&span, FORM_ANY);
}

/* Where names share an address, the one on the wire brings its own ports, zone and caps. */
static void names_on_the_wire_agree(struct trial *trial)
{
    for (unsigned i = 0; i < LOOKUPS; i++)
        look_up(trial, &trial->lookups[i]);
    for (unsigned i = 0; i < LOOKUPS * PORTS; i++) {
        const struct lookup *lookup = &trial->lookups[i % LOOKUPS];
        const struct destination to = random_service(trial, lookup->remote);

        if (!lookup->answered || !needs_a_name(trial, lookup->remote, &to))
            continue;

        const struct port_span span = span_of(trial->policy, lookup->name, lookup->remote, &to);
        const enum form form = random_below(&trial->random, FORM_COUNT);

        compare_upload(trial, &to, lookup->name, form, &span, is_open(&span, form));
        met.by_name += is_open(&span, form);
    }
}

static void check_property(void **state)
{
    property *check = *state;

    memset(&met, 0, sizeof(met));
    for (unsigned seed = 1; seed <= POLICIES; seed++)
        try_seed(check, RANDOM_PLAIN, seed);
    for (enum reason reason = REASON_OK; reason <= REASON_METADATA; reason++)
        assert_int_not_equal(met.reasons[reason], 0);
    assert_true(check == address_rules_agree || met.by_name > 100);
    assert_true(check != names_that_share_addresses_agree || met.withheld > 10);
}

static void check_with_controls(void **state)
{
    static const enum reason reasons[] = {REASON_WRONG_NAME, REASON_NO_NAME, REASON_UPLOAD_CAP,
                                          REASON_ZONE};
    property *check = *state;

    memset(&met, 0, sizeof(met));
    for (unsigned seed = 1; seed <= POLICIES; seed++)
        try_seed(check, RANDOM_CONTROLS, seed);
    for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
        assert_int_not_equal(met.reasons[reasons[i]], 0);
    assert_true(met.by_name > 100 && met.charged > 10);
    assert_true(check != controls_agree || (met.by_grant > 10 && met.ended > 10 && met.asked > 10));
}

/* Written by hand, since no daemon gives an overlay the number that a halted view has. */
static void overlay_yields_to_a_halt(struct trial *trial)
{
    struct sandbox_slot *slot = trial->slot.pinned;
    const int rules = tries.kernel.maps[MAP_RULES];
    const struct destination to = {address_from_v4(htonl(0xcb007109)), 7, IPPROTO_TCP, 0};
    const uint32_t tables[] = {slot->active.generation, INBOUND_TABLE + REASON_LOCKDOWN};
    const struct rule_value guarded = {.address_class = ADDRESS_METADATA};
    const enum reason before = probe(trial, &to);

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        const struct rule_key key = {KEY_BITS(struct rule_key), tables[i], to.address};

        assert_int_equal(bpf_map_update_elem(rules, &key, &guarded, BPF_ANY), 0);
    }
    assert_int_equal(probe(trial, &to), before);
    slot->has_grants = true;
    assert_int_equal(probe(trial, &to), REASON_METADATA);
    slot->halt_ns = LOCKED_DOWN;
    assert_int_equal(probe(trial, &to), REASON_LOCKDOWN);
}

static void check_once(void **state)
{
    try_seed(*state, RANDOM_PLAIN, 1);
}

#define PROPERTY_WITH(runner, function)                                                            \
    ((struct CMUnitTest){#function, runner, NULL, NULL, function})
#define PROPERTY(function) PROPERTY_WITH(check_property, function)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROPERTY(address_rules_agree),
        PROPERTY(one_name_agrees),
        PROPERTY(names_that_share_addresses_agree),
        PROPERTY(learned_addresses_agree_after_a_reload),
        PROPERTY_WITH(check_with_controls, controls_agree),
        PROPERTY_WITH(check_with_controls, names_on_the_wire_agree),
        PROPERTY_WITH(check_once, overlay_yields_to_a_halt),
    };

    return cmocka_run_group_tests(tests, open_kernel, close_kernel);
}
