#include "policy/verbs_match.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "policy/git_path.h"
#include "policy/verbs_names.h"

enum verbs_use verbs_use_of(enum action action)
{
    if (action == ACTION_ALLOW)
        return VERBS_ALLOW;
    return action == ACTION_ASK ? VERBS_ASK : VERBS_DENY;
}

static enum fit fit_of(struct verb_set set, unsigned verbs)
{
    if (set.known & verbs)
        return FIT_YES;
    return set.unread & verbs ? FIT_UNREAD : FIT_NO;
}

static bool has_method(const char *verbs, enum verbs_use use, const struct method *method)
{
    if (use == VERBS_ALLOW)
        return !method->is_any && verbs_has_method(verbs, method->name, false);
    return method->is_any || verbs_has_method(verbs, method->name, true) ||
           (use != VERBS_LIMIT && strcasecmp(method->name, "HEAD") == 0 &&
            verbs_has_method(verbs, "GET", false));
}

/* A body, or a method in small letters, does not keep a server from sending the page. */
static bool may_get_page(const struct method *method)
{
    return method->is_any || verbs_has_method("GET,HEAD,OPTIONS", method->name, true);
}

static bool allows_name(const char *names, unsigned verb, const struct act *act)
{
    if (verb == VERB_CALL)
        return !act->tool || verbs_names_match(names, act->tool, false);
    if (!act->ref || act->has_push_options)
        return !act->has_push_options;

    const char *branch = verbs_names_branch(act->ref->name);

    return branch && !act->ref->is_deletion && verbs_names_match(names, branch, false);
}

static bool catches_name(const char *names, unsigned verb, const struct act *act)
{
    const size_t prefix = strlen(BRANCH_PREFIX);

    if (verb == VERB_CALL)
        return act->tool && verbs_names_match(names, act->tool, true);
    if (act->has_push_options)
        return true;
    return act->ref && (verbs_names_is_odd_ref(act->ref->name) ||
                        (strncasecmp(act->ref->name, BRANCH_PREFIX, prefix) == 0 &&
                         verbs_names_match(names, act->ref->name + prefix, true)));
}

/* `verb` is the one that the names limit. A cap takes in all that its rule allows. */
static enum fit fit_names(const char *names, unsigned verb, enum verbs_use use,
                          const struct act *act)
{
    if (use == VERBS_ALLOW)
        return allows_name(names, verb, act) ? FIT_YES : FIT_NO;
    if (catches_name(names, verb, act) || (use == VERBS_LIMIT && allows_name(names, verb, act)))
        return FIT_YES;
    return fit_of(act->names, verb);
}

/* The rule's verbs that can match here. */
static unsigned verbs_at(const struct request_pattern *pattern, enum verbs_use use,
                         const struct act *act, enum place place)
{
    const struct verb_set *set = use == VERBS_ALLOW ? &act->is : &act->may_be;
    unsigned verbs = 0;

    if (place & AT_PATH)
        verbs = VERB_READ | VERB_WRITE | VERBS_ENDPOINT | VERB_METHODS;
    if (place & AT_REPOSITORY && !pattern->is_exact && (set->known | set->unread) & VERBS_GIT)
        verbs |= VERB_READ | VERB_WRITE | VERBS_GIT;

    /* A server may take the document from the URL, unless the rule's author wrote that very URL. */
    if (use == VERBS_ALLOW && act->has_query && !pattern->is_exact)
        verbs &= ~VERB_QUERY;
    if (use == VERBS_ASK && act->is_preliminary)
        verbs &= ~VERB_PUSH;
    return verbs & pattern->classes;
}

enum fit verbs_match(const struct request_pattern *pattern, enum verbs_use use,
                     const struct act *act, enum place place)
{
    const struct verb_set set = use == VERBS_ALLOW ? act->is : act->may_be;
    const unsigned verbs = verbs_at(pattern, use, act, place);
    const unsigned named = pattern->names ? verbs & (VERB_PUSH | VERB_CALL) : 0;
    const enum fit fit = fit_of(set, verbs & ~named);

    if (fit == FIT_YES || (place & AT_PATH && verbs & VERB_READ && verbs & VERB_WRITE) ||
        (verbs & VERB_METHODS && has_method(pattern->verbs, use, &act->method)) ||
        (verbs & VERB_READ && use >= VERBS_ASK && may_get_page(&act->method)))
        return FIT_YES;
    if (!named)
        return fit;

    const enum fit by_verb = fit_of(set, named),
                   by_name = fit_names(pattern->names, named, use, act);

    return MAX(fit, MIN(by_verb, by_name));
}

/* Asks about one request of each kind that the verbs tell apart. */
struct comparison {
    const struct request_pattern *own, *other;
    enum verbs_use use, other_use;
    bool wants_both; /* or else one that `own` matches and `other` does not */
};

static bool is_allow_under_restriction(const struct comparison *comparison)
{
    return comparison->use == VERBS_ALLOW && comparison->other_use != VERBS_ALLOW;
}

static bool is_example(const struct comparison *comparison, const struct act *act)
{
    const struct request_pattern *own = comparison->own, *other = comparison->other;
    const bool is_anywhere = comparison->wants_both || request_pattern_has_every_path(other);

    for (enum place place = AT_PATH; place <= AT_REPOSITORY; place++) {
        const bool is_lost = place == AT_REPOSITORY && !is_anywhere &&
                             request_pattern_has_git_suffix(own) &&
                             !request_pattern_has_git_suffix(other);
        const bool by_other = !is_lost && verbs_match(other, comparison->other_use, act,
                                                      is_anywhere ? AT_BOTH : place);

        if (verbs_match(own, comparison->use, act, place) && by_other == comparison->wants_both)
            return true;
    }
    return false;
}

static struct act act_of(struct method method)
{
    const unsigned verb = method.is_read ? VERB_READ : VERB_WRITE;

    return (struct act){.method = method, .is.known = verb, .may_be.known = verb};
}

static bool has_example_of_method(const struct comparison *comparison, const char *name)
{
    const struct method methods[] = {
        {name, verbs_is_read(name, true), false}, {name, false, false}, {name, false, true}};

    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        struct act act = act_of(methods[i]);

        if (is_example(comparison, &act))
            return true;
        act.may_be.known |= VERBS_GIT | VERBS_ENDPOINT | (methods[i].is_read ? 0 : VERB_READ);
        act.names.known = methods[i].is_read ? 0 : VERB_PUSH | VERB_CALL;
        if (is_example(comparison, &act))
            return true;
    }
    return false;
}

/*
 * Whether the rule is to be taken as one for git's requests too. A denial of `write` leaves nothing
 * that was meant by an allow of POST, unless that spells one of git's paths.
 */
static bool bears_on_git(const struct comparison *comparison)
{
    const struct request_pattern *own = comparison->own;

    return own->classes & (VERBS_GIT | VERB_READ | VERB_WRITE) ||
           git_path_parse_leniently(own->path, strcspn(own->path, "?")).endpoint ||
           (strchr(own->path, '*') && !is_allow_under_restriction(comparison));
}

static bool has_example_of_verbs(const struct comparison *comparison)
{
    static const struct {
        const char *method;
        unsigned verbs;
    } kinds[] = {
        {"GET", VERB_READ | VERB_FETCH},    {"POST", VERB_READ | VERB_FETCH},
        {"GET", VERB_READ | VERB_PUSH},     {"POST", VERB_WRITE | VERB_PUSH},
        {"PUT", VERB_WRITE | VERB_PUSH},    {"POST", VERB_WRITE | VERB_QUERY},
        {"GET", VERB_READ | VERB_CALL},     {"POST", VERB_WRITE | VERB_CALL},
        {"DELETE", VERB_WRITE | VERB_CALL},
    };

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const bool is_get = strcmp(kinds[i].method, "GET") == 0;
        const bool is_lead_up = is_get && kinds[i].verbs & (VERB_PUSH | VERB_CALL);
        const struct act act = {
            .method = {kinds[i].method, is_get, false},
            .is.known = kinds[i].verbs,
            .may_be.known = kinds[i].verbs,
            .names.known = kinds[i].verbs,
            .has_query = comparison->own->is_exact && strchr(comparison->own->path, '?'),
            .is_preliminary = is_lead_up,
        };

        /* An allow is of no use if all that a restriction leaves of it is what leads up to it. */
        if (is_lead_up && is_allow_under_restriction(comparison))
            continue;
        if ((!(kinds[i].verbs & VERBS_GIT) || bears_on_git(comparison)) &&
            is_example(comparison, &act))
            return true;
    }
    return false;
}

static bool has_example(const struct comparison *comparison)
{
    /* "?" stands for the methods that neither list names. */
    const char *const lists[] = {"GET,HEAD,OPTIONS,?", comparison->own->verbs,
                                 comparison->other->verbs};
    char name[VERB_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        for (const char *rest = lists[i]; *rest;) {
            verbs_take(&rest, name);
            if (has_example_of_method(comparison, name))
                return true;
        }
    }
    return has_example_of_verbs(comparison);
}

/* The examples name no branch and no tool, so the lists are compared by themselves. */
static bool covers_names(const struct request_pattern *wider, const struct request_pattern *own)
{
    const unsigned verb = wider->classes & (VERB_PUSH | VERB_CALL);

    if (!wider->names || !(own->classes & (verb | VERB_WRITE | VERB_METHODS)))
        return true;
    return own->names && verbs_names_cover(wider->names, own->names);
}

bool verbs_cover(const struct request_pattern *wider, enum verbs_use wider_use,
                 const struct request_pattern *own, enum verbs_use use)
{
    return covers_names(wider, own) &&
           !has_example(&(struct comparison){own, wider, use, wider_use, false});
}

bool verbs_meet(const struct request_pattern *a, const struct request_pattern *b)
{
    return has_example(&(struct comparison){a, b, VERBS_ALLOW, VERBS_ALLOW, true});
}
