#include "model/name_search.h"

#include "base/alloc.h"

static bool names_workload(const struct sandbox_config *config, const char *word)
{
    const char *colon = config->workload ? strchr(config->workload, ':') : NULL;
    AUTO_FREE char *pod = config->pod && config->pod_namespace
                              ? xasprintf("%s/%s", config->pod_namespace, config->pod)
                              : NULL;

    return (colon && strcmp(colon + 1, word) == 0) || string_equal(pod, word) ||
           string_abbreviates_id(word, config->container);
}

enum name_rank name_rank_of(const struct sandbox_config *config, const char *id, const char *word,
                            uint32_t uid)
{
    if (!sandbox_config_is_seen_by(config, uid))
        return NAME_RANK_NONE;
    if (sandbox_config_has_name(config, word, uid) || string_equal(id, word))
        return NAME_RANK_OWN;
    if (names_workload(config, word))
        return NAME_RANK_WORKLOAD;
    return container_name_is(config->container_name, word) ? NAME_RANK_CONTAINER_NAME
                                                           : NAME_RANK_NONE;
}

/* Its state ends in a moment, and an engine may have given its name to another already. */
static bool is_removed(const struct name_candidate *candidate)
{
    const char *path = candidate->config->workload_path;

    return candidate->is_stopped && path && access(path, F_OK) < 0 && errno == ENOENT;
}

void name_search_offer(struct name_search *search, struct name_candidate candidate)
{
    const enum name_rank rank =
        name_rank_of(candidate.config, candidate.id, search->word, search->uid);

    if (rank > NAME_RANK_CONTAINER_NAME || (rank != NAME_RANK_NONE && !is_removed(&candidate)))
        APPEND(search->matches, search->count, (struct name_match){candidate, rank});
}

/* Whether the word means `a` and not `b`, which is the younger of the two if `is_older`. */
static bool prevails(const struct name_match *a, const struct name_match *b, bool is_older)
{
    const bool a_runs = !a->candidate.is_stopped, b_runs = !b->candidate.is_stopped;

    if (is_removed(&a->candidate) != is_removed(&b->candidate))
        return is_removed(&b->candidate);
    /* A sandbox that only keeps a state must not shield a running container from a lockdown. */
    if (a->rank != b->rank)
        return a->rank > b->rank && (a_runs || !b_runs || b->rank != NAME_RANK_CONTAINER_NAME);
    /* Two engines can each have a container of that name. */
    if (a->rank == NAME_RANK_CONTAINER_NAME &&
        !string_equal(a->candidate.config->container, b->candidate.config->container))
        return false;
    return !b_runs && (a_runs || !is_older);
}

/* One that it does not prevail over, or NULL. */
static const struct name_match *find_rival(const struct name_search *search,
                                           const struct name_match *match)
{
    for (const struct name_match *other = search->matches; other < search->matches + search->count;
         other++)
        if (other != match && !prevails(match, other, match < other))
            return other;
    return NULL;
}

int name_search_end(struct name_search *search, void **sandbox, struct error *error)
{
    AUTO_FREE struct name_match *matches = search->matches;
    const struct name_match *best = matches;

    *sandbox = NULL;
    if (!search->count)
        return 0;
    for (size_t i = 1; i < search->count; i++)
        if (prevails(&matches[i], best, false))
            best = &matches[i];

    const struct name_match *rival = find_rival(search, best);
    if (rival)
        return error_set(error, -EEXIST,
                         "'%s' is ambiguous: give the id %s for the sandbox %s, or %s for %s",
                         search->word, best->candidate.id, best->candidate.config->name,
                         rival->candidate.id, rival->candidate.config->name);
    *sandbox = best->candidate.sandbox;
    return 0;
}
