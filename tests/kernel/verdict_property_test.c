/*
 * For seeded random policies, the kernel's verdict function agrees with `explain`. The tables are
 * written by the daemon's own code and read with BPF_PROG_TEST_RUN, so no packet is sent.
 */
#include <arpa/inet.h>
#include <ldns/rr.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "../unit/policy_text.h"
#include "../unit/random_policy.h"
#include "base/clock.h"
#include "base/interfaces.h"
#include "base/netns.h"
#include "daemon/lookups/judge.h"
#include "policy/query.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/generation.h"
#include "sandbox/maps/addresses.h"

#define POLICIES 400
#define MOST_RULES 24
#define ADDRESSES 12
#define LOOKUPS 24
#define PORTS 12

struct remote {
    struct address address;     /* as the kernel sees it */
    struct policy_query parsed; /* as `explain` reads it */
    bool is_host;
};

struct lookup {
    char name[NAME_SIZE];
    const struct remote *remote;
    bool answered; /* the workload got the address */
};

/* One seed's sandbox. The addresses are few, so that names share them. */
struct trial {
    unsigned seed;
    struct random random;
    struct sandbox *sandbox;
    struct policy *policy; /* read from the text, as `explain` does */
    struct remote remotes[ADDRESSES];
    struct lookup lookups[LOOKUPS];
};

static struct sandboxes all = {
    .limits = {.address_floor_ns = 3600 * NS_PER_SECOND, .address_quota = LOOKUPS}};

/* What a test has met, so that it cannot pass for want of cases. */
static struct {
    unsigned reasons[REASON_COUNT];
    unsigned by_name;
} met;

static void give_host(const char *address)
{
    const char *argv[] = {"ip", "address", "add", address, "dev", "lo", NULL};
    int status;
    pid_t pid;

    assert_int_equal(posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static int open_kernel(void **state)
{
    static const char *const own[] = {"10.1.2.3", "192.0.2.7", "2001:db8::7", "fd00::5", "fe80::1"};
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        give_host(own[i]);
    if (kernel_open(&all.kernel, "/sys/fs/bpf/verdicts", &error) < 0)
        fail_msg("%s", error.text);
    all.loop = event_base_new();
    all.tables.kernel = &all.kernel;
    all.tables.garbage = garbage_open(&all.kernel, all.loop);
    return locals_follow(&all.kernel, all.loop, NETNS_OWN, HOST_SCOPE, 1, &all.host_addresses);
}

static int close_kernel(void **state)
{
    (void)state;
    locals_close(all.host_addresses, true);
    garbage_close(all.tables.garbage);
    event_base_free(all.loop);
    kernel_close(&all.kernel);
    return 0;
}

static struct remote random_remote(struct trial *trial)
{
    struct remote remote = {.address = random_address(&trial->random)};
    struct inet_text spelled = inet_format(&remote.address);
    struct error error;

    /* This spells an IPv4 address in its mapped form. */
    if (random_below(&trial->random, 2))
        inet_ntop(AF_INET6, &remote.address, spelled.text, sizeof(spelled.text));
    if (policy_parse_query(spelled.text, &remote.parsed, &error) < 0)
        fail_msg("%s: %s", spelled.text, error.text);

    /* A container's loopback is its own. */
    remote.is_host = interfaces_have(&remote.parsed.address) &&
                     (trial->sandbox->slot->host_network || !address_is_loopback(&remote.address));
    return remote;
}

static void load_policy(struct trial *trial)
{
    AUTO_FREE char *text = random_policy_text(&trial->random, MOST_RULES, RANDOM_PLAIN);
    CLEANUP(generation_clear) struct generation next = {0};
    struct error error;

    policy_free(trial->policy);
    trial->policy = policy_from_text(text);
    assert_non_null(trial->policy);

    AUTO_FREE char *packed = policy_pack(trial->policy);

    if (generation_prepare(trial->sandbox, packed, &next, &error) < 0)
        fail_msg("seed %u: %s", trial->seed, error.text);
    generation_commit(&next);
}

static bool owner_is_host(void *sandbox, const struct address *address)
{
    return sandbox_is_host_address(sandbox, address);
}

static int owner_learn(void *sandbox, const char *name, const struct address *address, uint32_t ttl)
{
    return addresses_learn(sandbox, name, address, ttl);
}

static void owner_report(void *sandbox, struct record *record, size_t rule)
{
    (void)sandbox, (void)record, (void)rule;
}

/* Has the resolver rule on an upstream answer, which opens the address if the policy lets it. */
static bool resolve(struct sandbox *sandbox, const char *name, const struct address *address)
{
    static const struct dns_resolv_conf no_search;
    const struct lookups_owner owner = {
        .context = sandbox, .is_host = owner_is_host, .learn = owner_learn, .report = owner_report};
    const struct dns_question question = {
        .kind = DNS_QUESTION_ANSWER,
        .type = address_is_v4(address) ? LDNS_RR_TYPE_A : LDNS_RR_TYPE_AAAA,
        .name = name,
        .addresses = address,
        .address_count = 1,
    };
    CLEANUP(lookup_judge_clear)
    struct lookup_judge judge = {
        .owner = &owner,
        .policy = sandbox->ruleset->policy,
        .reports = {.owner = &owner, .loop = all.loop, .search = {&no_search, &no_search}},
    };
    struct dns_ruling ruling = {0};

    lookup_judge_rule(&judge, &question, &ruling, &(size_t){0}, UINT64_MAX);
    return ruling.outcome == DNS_OUTCOME_PROCEED && !dns_address_set_has(&ruling.dropped, 0);
}

static void look_up(struct trial *trial, struct lookup *lookup)
{
    random_name(&trial->random, lookup->name);
    lookup->remote = &RANDOM_PICK(&trial->random, trial->remotes);
    lookup->answered = resolve(trial->sandbox, lookup->name, &lookup->remote->address);
}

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

static enum reason probe(const struct trial *trial, const struct destination *to)
{
    const struct probe question = {
        .sandbox = trial->sandbox->ref, .destination = *to, .claim.checking = true};
    const int reason = kernel_probe(&all.kernel, &question);

    assert_in_range(reason, 0, REASON_COUNT - 1);
    met.reasons[reason]++;
    return reason;
}

static void disagree(const struct trial *trial, const char *name, const struct destination *to,
                     enum reason kernel, enum reason explained)
{
    AUTO_FREE char *form = policy_normal_form(trial->policy);

    fprintf(stderr, "seed %u: '%s' at %s, protocol %u: the kernel says %s, and explain %s, for\n%s",
            trial->seed, name, inet_format_endpoint(&to->address, to->port).text, to->protocol,
            reason_name(kernel), reason_name(explained), form);
    fail();
}

/* A destination is open if `explain` allows its address, or a name that was answered with it. */
static void compare_addresses(struct trial *trial)
{
    for (unsigned i = 0; i < ADDRESSES * PORTS; i++) {
        const struct remote *remote = &trial->remotes[i % ADDRESSES];
        const struct destination to = random_service(trial, remote);
        const enum reason kernel = probe(trial, &to);
        enum reason explained = explain(trial, "", remote, &to).reason;

        for (size_t k = 0; k < LOOKUPS && explained != REASON_OK; k++) {
            const struct lookup *lookup = &trial->lookups[k];

            if (lookup->answered && address_equal(&lookup->remote->address, &to.address) &&
                explain(trial, lookup->name, remote, &to).allowed) {
                explained = REASON_OK;
                met.by_name++;
            }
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

        struct learned *learned = &trial->sandbox->learned;

        if (learned->addresses)
            learned_remove(learned, learned->addresses, learned->addresses->pairs);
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

typedef void property(struct trial *trial);

static void try_seed(property *check, unsigned seed)
{
    struct trial trial = {
        .seed = seed, .random = {seed}, .sandbox = sandbox_new(&all, &target_cgroup)};
    struct error error;

    if (sandbox_claim_slot(trial.sandbox, &error) < 0)
        fail_msg("%s", error.text);
    trial.sandbox->slot->host_network = seed % 2;
    for (size_t i = 0; i < ADDRESSES; i++)
        trial.remotes[i] = random_remote(&trial);
    load_policy(&trial);
    check(&trial);
    policy_free(trial.policy);
    sandbox_free(trial.sandbox);
}

static void check_property(void **state)
{
    property *check = *state;

    memset(&met, 0, sizeof(met));
    for (unsigned seed = 1; seed <= POLICIES; seed++)
        try_seed(check, seed);
    for (enum reason reason = REASON_OK; reason <= REASON_METADATA; reason++)
        assert_int_not_equal(met.reasons[reason], 0);
    assert_true(check == address_rules_agree || met.by_name > 100);
}

#define PROPERTY(function) ((struct CMUnitTest){#function, check_property, NULL, NULL, function})

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROPERTY(address_rules_agree),
        PROPERTY(one_name_agrees),
        PROPERTY(names_that_share_addresses_agree),
        PROPERTY(learned_addresses_agree_after_a_reload),
    };

    return cmocka_run_group_tests(tests, open_kernel, close_kernel);
}
