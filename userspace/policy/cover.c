#include "policy/cover.h"

#include <string.h>

#include "policy/git_path.h"
#include "policy/group.h"
#include "policy/spans.h"
#include "policy/verbs_match.h"

struct search {
    const struct policy *part;
    const struct rule *rule;
    enum action action;
    cover_test *test;
    const struct rule *found;
};

static bool is_restriction(const struct search *search)
{
    return search->action != ACTION_ALLOW;
}

/* Of two paths of which the tree says that one matches the other as it is spelled. */
static bool covers_readings(const struct request_pattern *wider, const struct request_pattern *own)
{
    return request_pattern_has_every_path(wider) || (!wider->is_ambiguous && !own->is_ambiguous) ||
           (wider->is_exact == own->is_exact && strcmp(wider->path, own->path) == 0);
}

static void try_request_rule(uint32_t number, void *context)
{
    struct search *search = context;
    const struct rule *wider = &search->part->rules[number], *rule = search->rule;

    if (!search->found && wider->action == search->action &&
        (is_restriction(search) || wider->request->is_tls == rule->request->is_tls) &&
        covers_readings(wider->request, rule->request) &&
        verbs_cover(wider->request, verbs_use_of(wider->action), rule->request,
                    verbs_use_of(rule->action)) &&
        (!search->test || search->test(wider, rule)))
        search->found = wider;
}

static void try_site(const struct rule *named, void *context)
{
    struct search *search = context;
    const struct request_pattern *pattern = search->rule->request;
    const struct site_index *index = &search->part->sites;
    const struct site *site = sites_find(index, named, pattern->port);

    if (!site || !rule_covers_names(named, search->rule))
        return;

    struct path_key key = request_pattern_key(pattern);
    const struct path_key whole = {pattern->path, strlen(pattern->path), .is_verbatim = true};
    const struct site_rules *rules = is_restriction(search) ? &site->restricting : &site->allowing;

    key.is_lenient = is_restriction(search);
    sites_visit_list(index, rules->every_path, try_request_rule, search);
    path_tree_visit(&index->paths, rules->some_paths, &key, try_request_rule, search);
    if (pattern->is_exact)
        path_tree_visit(&index->paths, rules->some_paths, &whole, try_request_rule, search);
}

const struct rule *cover_by_request_rule(const struct policy *part, const struct rule *rule,
                                         enum action action, cover_test *test)
{
    struct search search = {part, rule, action, test, NULL};

    name_index_visit_like(&part->sites.names, NULL, rule, try_site, &search);
    return search.found;
}

static void try_plain_rule(const struct rule *first, void *context)
{
    struct search *search = context;
    const struct rule *rule = search->rule;
    const uint32_t point = PORT_POINT(IPPROTO_TCP, rule->request->port);
    const struct port_span *span =
        portmap_find(first->group ? &first->group->firsts : &first->ports, point);
    const struct rule *wider = span ? first + span->rule : NULL;

    if (!search->found && wider && wider->action == ACTION_ALLOW &&
        (!wider->name || rule_covers_names(wider, rule)) &&
        spans_admit(wider, point, rule->request->is_tls ? WIRE_TLS : WIRE_HTTP) &&
        search->test(wider, rule))
        search->found = wider;
}

const struct rule *cover_by_plain_rule(const struct policy *part, const struct rule *rule,
                                       cover_test *test)
{
    const struct rule_list *internet = &part->classes[RULE_INTERNET];
    struct search search = {part, rule, ACTION_ALLOW, test, NULL};

    name_index_visit_like(&part->names, NULL, rule, try_plain_rule, &search);
    for (size_t i = 0; i < internet->count; i++)
        try_plain_rule(&part->rules[internet->rules[i]], &search);
    return search.found;
}

bool cover_ask_opens_more(const struct policy *part, const struct rule *rule, cover_test *test)
{
    struct search search = {part, rule, ACTION_ALLOW, test, NULL};
    struct rule allowing = *rule;

    allowing.action = ACTION_ALLOW;
    if (cover_by_plain_rule(part, rule, test))
        return false;
    if (rule->request->classes & VERB_PUSH || rule->request->names)
        return !cover_by_request_rule(part, &allowing, ACTION_ALLOW, test);
    name_index_visit_like(&part->sites.implied_names, NULL, rule, try_plain_rule, &search);
    return !search.found;
}

/* Compares them up to the first wildcard, escape or query. */
static bool paths_may_overlap(const struct request_pattern *a, const struct request_pattern *b)
{
    const char *x = a->path, *y = b->path;

    while (*x && *x == *y && !strchr("*%?", *x)) {
        x++;
        y++;
    }
    return (!*x && !*y) || (*x && strchr("*%?", *x)) || (*y && strchr("*%?", *y)) ||
           strncmp(*x ? x : y, "/**", 3) == 0;
}

/* Git's requests are below the repository's path, with or without its .git. */
static bool may_lie_in(const struct request_pattern *repository,
                       const struct request_pattern *other)
{
    const size_t length = git_path_trim(repository->path, strcspn(repository->path, "*%?"));

    return repository->classes & (VERBS_GIT | VERB_READ | VERB_WRITE) &&
           strncmp(repository->path, other->path, length) == 0 && strchr("/.", other->path[length]);
}

bool cover_may_overlap(const struct request_pattern *a, const struct request_pattern *b)
{
    return a->port == b->port && a->is_tls == b->is_tls &&
           (paths_may_overlap(a, b) || may_lie_in(a, b) || may_lie_in(b, a)) && verbs_meet(a, b);
}
