/*
 * Hints and refused grants under seeded random policies. Each is held against a policy that is
 * really loaded with the rule. A failure prints the seed, the policy and the rule.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/grant.h"
#include "policy/hint.h"
#include "policy/internal.h"
#include "policy_text.h"
#include "random_policy.h"

#define POLICIES 600
#define ATTEMPTS 40
#define GRANTS 8
#define MOST_RULES 16

struct scene {
    unsigned seed;
    struct random random;
    char *text, *ceiling; /* there may be no ceiling */
    struct policy *policy;
};

/* What a program does: it looks the name up, if it has one, and connects. */
struct use {
    char name[NAME_SIZE];
    struct destination to;
    bool is_host;
    bool is_anywhere; /* at some public address, and not at that of `to` */
    enum wire wire;
    uint64_t zone;
};

static struct policy *load(const struct scene *scene, const char *allow)
{
    AUTO_FREE char *text = xasprintf("%s%s%s\n", scene->text, allow ? "allow " : "", allow ?: "");

    return scene->ceiling ? policy_from_text_under(text, scene->ceiling) : policy_from_text(text);
}

/* A random ceiling alone would leave next to nothing. */
static char *random_ceiling(struct random *random)
{
    static const char *const wide[] = {"", "allow @internet shared\n",
                                       "allow .test tcp any udp any shared\n",
                                       "allow .test tcp 22,80 private shared\n",
                                       "allow @internet shared\nallow @private shared\n"};
    AUTO_FREE char *text = random_policy_text(random, MOST_RULES / 2, RANDOM_CONTROLS);

    return xasprintf("%s%s", text, RANDOM_PICK(random, wide));
}

static struct scene scene_of(unsigned seed)
{
    struct scene scene = {.seed = seed, .random = {seed}};

    scene.text = random_policy_text(&scene.random, MOST_RULES, RANDOM_CONTROLS);
    scene.ceiling = seed % 2 ? random_ceiling(&scene.random) : NULL;
    scene.policy = load(&scene, NULL);
    if (!scene.policy)
        abort();
    return scene;
}

static void scene_clear(struct scene *scene)
{
    policy_free(scene->policy);
    free(scene->text);
    free(scene->ceiling);
}

static void require(bool holds, const struct scene *scene, const struct use *use, const char *claim,
                    const char *rule)
{
    if (!holds)
        fail_msg("seed %u: %s '%s', for '%s' %s protocol %u port %u wire %u\n%sunder\n%s",
                 scene->seed, claim, rule ?: "", use->name, inet_format(&use->to.address).text,
                 use->to.protocol, use->to.port, use->wire, scene->text, scene->ceiling ?: "");
}

static struct use random_use(struct scene *scene)
{
    struct random *random = &scene->random;
    const struct policy *zoned = scene->policy->zone_count ? scene->policy : scene->policy->ceiling;
    struct use use = {.to = random_destination(random), .is_host = random_below(random, 8) == 0};

    if (random_below(random, 3) != 0 && use.to.protocol != IPPROTO_GRE)
        random_name(random, use.name);
    if (use.to.protocol == IPPROTO_TCP)
        use.wire = WIRE_TLS + random_below(random, 3);
    if (zoned && zoned->zone_count && random_below(random, 2) == 0)
        use.zone = zoned->zones[random_below(random, zoned->zone_count)].id;
    return use;
}

static bool may_look_up(const struct policy *policy, const struct use *use)
{
    return !*use->name || (policy_decide_lookup(policy, use->name).allowed &&
                           policy_name_is_in_zone(policy, use->name, use->zone));
}

/* By the port maps that the kernel's tables are made of. */
static bool may_connect(const struct policy *policy, const struct use *use)
{
    const struct policy_target target = {*use->name ? use->name : NULL,
                                         use->is_anywhere ? NULL : &use->to.address, use->is_host,
                                         false};
    CLEANUP(portmap_clear) struct portmap ports = policy_ports(policy, &target);
    const struct port_span *span = portmap_find(&ports, PORT_POINT(use->to.protocol, use->to.port));

    if (!span || span->action != ACTION_ALLOW || !conditions_admit(&span->conditions, use->wire))
        return false;
    return !span->conditions.zone || span->conditions.zone == use->zone ||
           (!use->zone && span->conditions.zone != ZONE_CONFLICT);
}

static bool gets_through(const struct policy *policy, const struct use *use)
{
    return may_look_up(policy, use) && may_connect(policy, use);
}

static struct hint hint_for_use(const struct scene *scene, const struct use *use)
{
    const struct attempt attempt = {
        .target = {*use->name ? use->name : NULL, &use->to.address, use->is_host, false},
        .protocol = use->to.protocol,
        .port = use->to.port,
        .wire = use->wire,
        .zone = use->zone,
    };

    return hint_for(scene->policy, &attempt);
}

/* It is for one destination and one port, and has no option that could be left out. */
static void require_narrow(const struct scene *scene, const struct use *use, const char *text)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    struct scanner scanner;

    scanner_start(&scanner, text);
    assert_int_equal(rule_parse(&scanner, ACTION_ALLOW, &rule), 0);
    require(*use->name ? rule_is_plain_name(&rule) : rule.prefix.bits == ADDRESS_BITS, scene, use,
            "more than one host in", text);
    require(!use->to.port ||
                (rule.ports.count == 1 && rule.ports.spans[0].first == rule.ports.spans[0].last),
            scene, use, "more than one port in", text);
    require(!(rule.flags & RULE_FLAG_OPAQUE) || use->wire == WIRE_NAMELESS, scene, use,
            "a needless opaque in", text);
    require(!(rule.flags & RULE_FLAG_PRIVATE) ||
                policy_guard(&use->to.address, use->is_host) != ADDRESS_PUBLIC,
            scene, use, "a needless private in", text);
}

static void require_works(const struct scene *scene, const struct use *use, const char *rule)
{
    CLEANUP(policy_freep) struct policy *pasted = load(scene, rule);
    CLEANUP(policy_freep) struct policy *granted = NULL;
    struct error error;

    require(pasted && gets_through(pasted, use), scene, use, "no way through with", rule);
    assert_int_equal(policy_with_grants(scene->policy, &(struct policy_grant){rule, FOREVER}, 1,
                                        &granted, &error),
                     0);
    require(gets_through(granted, use), scene, use, "no way through with the grant", rule);
}

/* Not even the widest rule for that host and port helps. */
static void require_hopeless(const struct scene *scene, const struct use *use)
{
    AUTO_FREE char *port =
        use->to.port ? xasprintf("%s %u", inet_format_protocol(use->to.protocol).text, use->to.port)
                     : xstrdup("icmp");
    AUTO_FREE char *widest = *use->name
                                 ? xasprintf("%s %s private opaque shared", use->name, port)
                                 : xasprintf("%s shared", inet_format(&use->to.address).text);
    CLEANUP(policy_freep) struct policy *pasted = load(scene, widest);

    require(!gets_through(pasted, use), scene, use, "an obstacle, and yet a way with", widest);
}

/* Under the ceiling alone it fails too. */
static void require_ceiling_at_fault(const struct scene *scene, const struct use *use)
{
    require(scene->ceiling && !gets_through(scene->policy->ceiling, use), scene, use,
            "the ceiling is blamed wrongly", NULL);
}

static void following_a_hint_gets_through(void **state)
{
    size_t outcomes[OBSTACLE_COUNT] = {0};

    (void)state;
    for (unsigned seed = 1; seed <= POLICIES; seed++) {
        CLEANUP(scene_clear) struct scene scene = scene_of(seed);

        for (unsigned i = 0; i < ATTEMPTS; i++) {
            const struct use use = random_use(&scene);
            CLEANUP(hint_clear) struct hint hint = hint_for_use(&scene, &use);

            if (gets_through(scene.policy, &use)) {
                require(!hint.suggestion, &scene, &use, "a needless", hint.suggestion);
                continue;
            }
            outcomes[hint.obstacle]++;
            require(!hint.suggestion != !hint.obstacle, &scene, &use, "no hint", NULL);
            if (hint.suggestion) {
                require_works(&scene, &use, hint.suggestion);
                require_narrow(&scene, &use, hint.suggestion);
            } else {
                require_hopeless(&scene, &use);
            }
            if (hint.obstacle == OBSTACLE_CEILING)
                require_ceiling_at_fault(&scene, &use);
        }
    }
    for (enum obstacle obstacle = OBSTACLE_NONE; obstacle <= OBSTACLE_ZONE; obstacle++)
        assert_true(outcomes[obstacle] > 10);
}

/* The daemon sees neither the port nor the address. What is suggested must open the lookup. */
static void the_hint_for_a_lookup_opens_it(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= POLICIES; seed++) {
        CLEANUP(scene_clear) struct scene scene = scene_of(seed);

        for (unsigned i = 0; i < ATTEMPTS / 4; i++) {
            const struct use use = random_use(&scene);
            const struct attempt attempt = {.target.name = use.name, .zone = use.zone};

            if (!*use.name || policy_decide_lookup(scene.policy, use.name).allowed)
                continue;

            CLEANUP(hint_clear) struct hint hint = hint_for(scene.policy, &attempt);
            CLEANUP(policy_freep) struct policy *pasted = load(&scene, hint.suggestion);

            require(hint.obstacle || (pasted && may_look_up(pasted, &use)), &scene, &use,
                    "no lookup with", hint.suggestion);
        }
    }
}

/* A program that its name's rules let through at a public address needs no second hint. */
static void the_hint_for_a_withheld_address_keeps_the_ports(void **state)
{
    size_t followed = 0;

    (void)state;
    for (unsigned seed = 2; seed <= 4 * POLICIES; seed += 2) {
        CLEANUP(scene_clear) struct scene scene = scene_of(seed);

        for (unsigned i = 0; i < ATTEMPTS; i++) {
            struct use use = random_use(&scene), public = use;

            use.zone = public.zone = use.is_host = public.is_host = 0;
            assert_int_equal(inet_parse("172.29.0.1", &use.to.address), 0);
            public.is_anywhere = true;

            const struct attempt attempt = {
                .target = {.name = use.name, .address = &use.to.address}};
            CLEANUP(portmap_clear)
            struct portmap open = policy_ports(scene.policy, &attempt.target);
            CLEANUP(hint_clear) struct hint direct = hint_for_use(&scene, &use);

            if (!*use.name || portmap_allows_any(&open) || !direct.suggestion ||
                !gets_through(scene.policy, &public) || strstr(scene.text, "allow @internet"))
                continue;

            CLEANUP(hint_clear) struct hint hint = hint_for(scene.policy, &attempt);

            require(hint.suggestion, &scene, &use, "no hint", NULL);
            require_works(&scene, &use, hint.suggestion);
            followed++;
        }
    }
    assert_true(followed > 100);
}

static bool is_never_host(const void *context, const struct address *address)
{
    (void)context, (void)address;
    return false;
}

static char *random_grant(struct random *random)
{
    for (;;) {
        struct text_stream stream;

        random_print_rule(random, false, text_stream_open(&stream));

        AUTO_FREE char *rule = text_stream_close(&stream);

        if (strncmp(rule, "allow ", strlen("allow ")) == 0)
            return xasprintf("%s shared", rule + strlen("allow "));
    }
}

static void a_refused_grant_would_open_no_port(void **state)
{
    size_t refused = 0;

    (void)state;
    for (unsigned seed = 1; seed <= POLICIES; seed++) {
        CLEANUP(scene_clear) struct scene scene = scene_of(seed);

        for (unsigned i = 0; i < GRANTS; i++) {
            AUTO_FREE char *rule = random_grant(&scene.random);
            const struct host_test host = {is_never_host, NULL};
            CLEANUP(policy_freep) struct policy *granted = NULL;
            struct error error;

            if (grant_check(scene.policy, rule, host, 0, &error) == 0)
                continue;
            refused++;
            assert_int_equal(policy_with_grants(scene.policy, &(struct policy_grant){rule, FOREVER},
                                                1, &granted, &error),
                             0);
            for (unsigned k = 0; k < 4 * ATTEMPTS; k++) {
                struct use use = random_use(&scene);

                if (!portmap_find(&granted->grants->rules->ports,
                                  PORT_POINT(use.to.protocol, use.to.port)))
                    continue;

                /* A grant of addresses is judged as they are reached, with no lookup. */
                if (granted->grants->rules->kind == RULE_PREFIX)
                    *use.name = '\0';
                use.is_host = false;
                require(may_connect(scene.policy, &use) || !gets_through(granted, &use), &scene,
                        &use, "an effect of the refused", rule);
            }
        }
    }
    assert_true(refused > 100);
}

static void a_workloads_name_is_only_ever_itself(void **state)
{
    static const char *const names[] = {"*.a.test",
                                        ".a.test",
                                        "a.test private",
                                        "a.test'",
                                        "$(id).test",
                                        "-a.test",
                                        "a-.test",
                                        "0.0.0.0",
                                        "0x7f",
                                        "@internet",
                                        "deny",
                                        "a.test:22",
                                        "A.test",
                                        "",
                                        "a..test",
                                        "a.test\n",
                                        "1.0.0.10.in-addr.arpa"};
    CLEANUP(policy_freep) struct policy *policy = policy_from_text("");

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_null(hint_for(policy, &(struct attempt){.target.name = names[i]}).suggestion);

    CLEANUP(hint_clear)
    struct hint hint = hint_for(policy, &(struct attempt){.target.name = "nas.home.arpa"});

    assert_string_equal(hint.suggestion, "nas.home.arpa private");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(following_a_hint_gets_through),
        cmocka_unit_test(the_hint_for_a_lookup_opens_it),
        cmocka_unit_test(the_hint_for_a_withheld_address_keeps_the_ports),
        cmocka_unit_test(a_refused_grant_would_open_no_port),
        cmocka_unit_test(a_workloads_name_is_only_ever_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
