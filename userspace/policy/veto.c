#include "policy/veto.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "policy/cover.h"
#include "policy/group.h"
#include "policy/guard.h"
#include "policy/spans.h"

#define MAX_STEPS 10000000

/* The rule in question, and the kinds of address that it may open. */
struct subject {
    struct veto_search *search;
    const struct rule *rule;
    struct guarding guarding; /* of a prefix */
    bool is_host, reaches_public, reaches_private;
    const struct request_pattern *request; /* if `rule` is what a request rule implies */
};

/* The deny rules of one part of the policy that match all of the subject's destinations. */
struct denials {
    const struct subject *subject;
    struct portmap ports;
    const struct rule *first;
};

static bool is_host_prefix(const struct veto_search *search, const struct prefix *prefix)
{
    return prefix->bits == ADDRESS_BITS &&
           search->host.is_host(search->host.context, &prefix->address);
}

static struct subject subject_of(struct veto_search *search, const struct rule *rule, bool is_local)
{
    struct subject subject = {search, rule, .is_host = rule->kind == RULE_HOST};

    if (rule->kind == RULE_PREFIX) {
        subject.is_host = is_host_prefix(search, &rule->prefix);
        subject.guarding = guard_find(&rule->prefix, subject.is_host);
        subject.reaches_public = subject.guarding.address_class == ADDRESS_PUBLIC;
        subject.reaches_private = subject.guarding.address_class == ADDRESS_PRIVATE;
    } else if (rule->kind == RULE_NAME) {
        subject.reaches_public = true;
        subject.reaches_private = is_local || rule->flags & RULE_FLAG_PRIVATE;
    } else {
        subject.reaches_public = rule->kind == RULE_INTERNET;
        subject.reaches_private = !subject.reaches_public;
    }
    return subject;
}

static void add_denial(const struct rule *other, void *context)
{
    struct denials *denials = context;
    const struct rule *rule = denials->subject->rule;
    const struct portmap *ports = other->group ? &other->group->firsts : &other->ports;

    if (other->action != ACTION_DENY ||
        (other->kind == RULE_NAME && !rule_covers_names(other, rule)))
        return;
    for (size_t i = 0; i < rule->ports.count; i++) {
        const struct port_span *own = &rule->ports.spans[i];

        for (const struct port_span *span = portmap_find_from(ports, own->first);
             span && span < ports->spans + ports->count && span->first <= own->last; span++) {
            portmap_append(&denials->ports, MAX(span->first, own->first),
                           MIN(span->last, own->last), ACTION_DENY);
            denials->first = denials->first ?: other + span->rule;
            denials->subject->search->steps++;
        }
    }
}

static void add_class_denials(const struct policy *part, enum rule_kind kind,
                              struct denials *denials)
{
    for (size_t i = 0; i < part->classes[kind].count; i++)
        add_denial(&part->rules[part->classes[kind].rules[i]], denials);
}

/* Takes the denied ports from `open`. Returns the first rule that denies one, or NULL. */
static const struct rule *remove_denied(const struct subject *subject, const struct policy *part,
                                        struct portmap *open)
{
    const struct rule *rule = subject->rule;
    struct denials denials = {.subject = subject};

    if (rule->kind == RULE_NAME)
        name_index_visit_like(&part->names, NULL, rule, add_denial, &denials);
    if (rule->kind == RULE_PREFIX)
        for (const struct prefix_node *node = prefix_set_find(&part->prefixes, &rule->prefix); node;
             node = node->parent)
            add_denial(&part->rules[node->value], &denials);
    if (subject->is_host)
        add_class_denials(part, RULE_HOST, &denials);
    if (subject->reaches_public != subject->reaches_private)
        add_class_denials(part, subject->reaches_public ? RULE_INTERNET : RULE_PRIVATE, &denials);

    CLEANUP(portmap_clear) struct portmap before = *open;

    portmap_join(&denials.ports);
    *open = portmap_less_restricted(&before, &denials.ports);
    portmap_clear(&denials.ports);
    return denials.first;
}

/* Cuts the last label off `name`, of which `length` bytes are left. */
static void take_label(const char *name, size_t *length, char label[NAME_SIZE])
{
    const char *dot = memrchr(name, '.', *length), *start = dot ? dot + 1 : name;

    *(char *)mempcpy(label, start, (size_t)(name + *length - start)) = '\0';
    *length = dot ? (size_t)(dot - name) : 0;
}

static bool labels_may_meet(const char *a, const char *b)
{
    if (strpbrk(a, "*?"))
        return strpbrk(b, "*?") || fnmatch(a, b, 0) == 0;
    return strpbrk(b, "*?") ? fnmatch(b, a, 0) == 0 : strcmp(a, b) == 0;
}

static bool names_may_meet(const struct rule *a, const struct rule *b)
{
    size_t a_left = strlen(a->name), b_left = strlen(b->name);
    char a_label[NAME_SIZE], b_label[NAME_SIZE];

    while (a_left && b_left) {
        take_label(a->name, &a_left, a_label);
        take_label(b->name, &b_left, b_label);
        if (!labels_may_meet(a_label, b_label))
            return false;
    }
    if (!a_left && !b_left)
        return a->scope & b->scope;
    return (a_left ? b : a)->scope & SCOPE_BELOW;
}

static bool may_meet_prefix(const struct subject *subject, const struct prefix *prefix)
{
    const struct rule *rule = subject->rule;

    if (rule->kind == RULE_PREFIX && prefix_contains(prefix, &rule->prefix))
        return prefix->bits >= subject->guarding.opening_bits;
    if (rule->kind == RULE_PREFIX)
        return prefix_contains(&rule->prefix, prefix) &&
               rule->prefix.bits >= guard_find(prefix, false).opening_bits;

    const enum address_class address_class =
        guard_find(prefix, is_host_prefix(subject->search, prefix)).address_class;

    return address_class == ADDRESS_PUBLIC
               ? subject->reaches_public
               : address_class == ADDRESS_PRIVATE && subject->reaches_private;
}

/* Whether one destination can be both the subject's and that of a ceiling's rule. */
static bool may_meet(const struct subject *subject, const struct rule *limit)
{
    const struct rule *rule = subject->rule;
    const bool is_one_address = rule->kind == RULE_PREFIX && rule->prefix.bits == ADDRESS_BITS;

    switch (limit->kind) {
    case RULE_PREFIX:
        return may_meet_prefix(subject, &limit->prefix);
    case RULE_INTERNET:
        return subject->reaches_public;
    case RULE_HOST:
        return subject->reaches_private && (subject->is_host || !is_one_address);
    case RULE_PRIVATE:
        return subject->reaches_private;
    case RULE_NAME:
        if (rule->kind == RULE_NAME)
            return names_may_meet(rule, limit);
        return rule->kind == RULE_INTERNET ||
               (subject->reaches_private && !is_one_address && limit->flags & RULE_FLAG_PRIVATE);
    default:
        return false;
    }
}

static void keep_within(const struct subject *subject, const struct policy *ceiling,
                        struct portmap *open)
{
    CLEANUP(portmap_clear) struct portmap before = TAKE(*open, (struct portmap){0});
    CLEANUP(portmap_clear) struct portmap limit = {0};
    bool lacks_lookup = subject->rule->kind == RULE_NAME;

    for (size_t i = 0; i < ceiling->rule_count; i++) {
        const struct rule *given = &ceiling->rules[i];
        struct port_span span;
        const struct rule named = given->request ? rule_as_name_rule(given, &span) : *given;
        const struct rule *rule = &named;

        if (rule->action != ACTION_ALLOW || !may_meet(subject, rule) ||
            (subject->request && given->request &&
             !cover_may_overlap(subject->request, given->request)))
            continue;
        lacks_lookup = lacks_lookup && rule->kind != RULE_NAME && rule->kind != RULE_INTERNET;
        spans_append(rule, &limit);
    }
    subject->search->steps += ceiling->rule_count + limit.count;

    /* Two rules may be for different destinations, so their caps do not add up. */
    for (size_t i = 0; i < limit.count; i++)
        memset(limit.spans[i].conditions.caps, 0, sizeof(limit.spans[i].conditions.caps));
    portmap_join(&limit);
    if (!lacks_lookup)
        *open = portmap_limit(&before, &limit);
}

struct veto veto_find(struct veto_search *search, const struct rule *rule, bool is_local)
{
    struct port_span span;
    const struct rule named = rule->request ? rule_as_name_rule(rule, &span) : *rule;
    struct subject subject = subject_of(search, &named, is_local);
    CLEANUP(portmap_clear) struct portmap open = {0};
    struct rule approved = named;
    size_t first = 0;

    if (search->steps > MAX_STEPS)
        return (struct veto){false, POLICY_NO_RULE};
    subject.request = rule->request;
    approved.action = ACTION_ALLOW;
    spans_append(&approved, &open);
    for (const struct policy *part = search->policy; part; part = part->ceiling) {
        const struct rule *denial = remove_denied(&subject, part, &open);

        if (open.count)
            denial = rule->request ? cover_by_request_rule(part, rule, ACTION_DENY, NULL) : NULL;
        if (denial)
            return (struct veto){true, first + (size_t)(denial - part->rules)};
        if (part != search->policy)
            keep_within(&subject, part, &open);
        if (!open.count)
            return (struct veto){true, POLICY_NO_RULE};
        first += policy_rule_count(part);
    }
    return (struct veto){false, POLICY_NO_RULE};
}
