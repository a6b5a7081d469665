#include "model/workload.h"

#include <inttypes.h>
#include <sha2.h>

#include "base/alloc.h"
#include "base/clock.h"

/* What the last start asked for, where its state file is lost. */
#define UNKNOWN_RULES "unknown"

/* Tells one choice of rules from another, whatever its files hold by now. */
static char *identify_rules(const struct sandbox_sources *sources, const char *rules)
{
    const struct strings *const lists[] = {&sources->policies, &sources->allows,
                                           &sources->denies,   &sources->asks,
                                           &sources->inspects, &sources->secrets};
    /* Stored identities from before there were the last two lists must still match. */
    const size_t count = ARRAY_SIZE(lists) - (sources->secrets.count    ? 0
                                              : sources->inspects.count ? 1
                                                                        : 2);
    char text[SHA256_DIGEST_STRING_LENGTH];
    SHA2_CTX hash;

    if (sources->is_text)
        return xstrdup(SHA256Data((const uint8_t *)rules, strlen(rules), text));
    SHA256Init(&hash);
    for (size_t i = 0; i < count; i++) {
        SHA256Update(&hash, (const uint8_t *)&lists[i]->count, sizeof(lists[i]->count));
        for (size_t k = 0; k < lists[i]->count; k++)
            SHA256Update(&hash, (const uint8_t *)lists[i]->items[k],
                         strlen(lists[i]->items[k]) + 1);
    }
    return xstrdup(SHA256End(&hash, text));
}

struct sandbox_state workload_first_state(const struct sandbox_config *config, const char *text)
{
    return (struct sandbox_state){
        .lease_end_ns = clock_deadline(config->lease_seconds),
        .started_rules = identify_rules(&config->sources, text),
        .started_in_audit = config->audit,
    };
}

void workload_complete_state(const struct sandbox_config *config, struct sandbox_state *state)
{
    state->started_rules = state->started_rules ?: identify_rules(&config->sources, "");
}

uint64_t workload_hash(const char *workload)
{
    char text[SHA256_DIGEST_STRING_LENGTH];

    if (!workload)
        return 0;
    SHA256Data((const uint8_t *)workload, strlen(workload), text)[16] = '\0';
    return strtoull(text, NULL, 16);
}

char *workload_lost_identity(uint64_t hash)
{
    return hash ? xasprintf("recovered:%016" PRIx64, hash) : NULL;
}

struct sandbox_state workload_lost_state(void)
{
    return (struct sandbox_state){.started_rules = xstrdup(UNKNOWN_RULES), .has_other_rules = true};
}

static bool is_lost(const struct sandbox_state *state)
{
    return string_equal(state->started_rules, UNKNOWN_RULES);
}

void workload_note_reload(struct sandbox_state *state, const struct sandbox_sources *sources)
{
    AUTO_FREE char *rules = sources->is_text ? NULL : identify_rules(sources, NULL);

    state->has_other_rules = !rules || !string_equal(rules, state->started_rules);
}

bool workload_keeps_rules(const struct sandbox_state *first, const struct sandbox_state *last)
{
    return last->has_other_rules &&
           (is_lost(last) || string_equal(first->started_rules, last->started_rules));
}

static void inherit_rules(struct sandbox_config *config, struct sandbox_state *state,
                          const struct sandbox_sources *last)
{
    struct sandbox_sources sources = *last;

    sources.ceilings = config->sources.ceilings;
    fields_own(sandbox_sources_fields, &sources);
    fields_clear(sandbox_sources_fields, &config->sources);
    config->sources = sources;
    state->has_other_rules = true;
}

/* A lease runs from the first start, unless it was renewed beyond that beforehand. */
static bool keeps_lease(const struct sandbox_config *config, const struct sandbox_state *first,
                        const struct sandbox_config *last_config, const struct sandbox_state *last)
{
    if (last_config->is_unstarted && last->lease_end_ns < first->lease_end_ns)
        return false;
    return config->lease_seconds == last_config->lease_seconds ||
           (is_lost(last) && last->lease_end_ns);
}

void workload_inherit(struct sandbox_config *config, struct sandbox_state *state,
                      const struct sandbox_config *last_config, const struct sandbox_state *last)
{
    CLEANUP(sandbox_state_clear) struct sandbox_state copy = sandbox_state_copy(last);

    if (workload_keeps_rules(state, last))
        inherit_rules(config, state, &last_config->sources);
    if (config->audit == last->started_in_audit)
        config->audit = last_config->audit;
    if (keeps_lease(config, state, last_config, last)) {
        state->lease_end_ns = last->lease_end_ns;
        state->lease_end_is_logged = last->lease_end_is_logged;
    }
    state->is_locked = last->is_locked;
    state->label_locked_ns = last->label_locked_ns;
    state->zone = last->zone;
    state->grants = TAKE(copy.grants, (struct grants){0});
    state->hosts = TAKE(copy.hosts, (struct hosts){0});
    state->has_hosts = last->has_hosts;
    state->uploads = TAKE(copy.uploads, (struct uploads){0});
}

bool workload_has_history(const struct sandbox_config *config, const struct sandbox_state *state)
{
    return state->is_locked || state->lease_end_ns || state->grants.count || state->zone ||
           state->uploads.count || state->has_other_rules ||
           config->audit != state->started_in_audit;
}
