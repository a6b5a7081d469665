#include "policy/bypass.h"

#include <string.h>

#include "base/alloc.h"
#include "base/dns_name.h"
#include "policy/group.h"
#include "policy/guard.h"

struct bypass {
    const struct rule *denial, *opener;
    const struct policy *part; /* that has the denial */
};

/* The ports that address rules open. Each span's `rule` is an index into `rules`. */
struct openings {
    struct portmap public, private;
    const struct rule **rules;
    size_t count;
};

struct search {
    const struct policy *policy;
    const struct rule *added;
    struct openings own, limit; /* of the policy, and of the part that has the denials */
    struct bypass found;
};

static void openings_clear(struct openings *openings)
{
    portmap_clear(&openings->public);
    portmap_clear(&openings->private);
    free((void *)openings->rules);
    *openings = (struct openings){0};
}

static void search_clear(struct search *search)
{
    openings_clear(&search->own);
    openings_clear(&search->limit);
}

static bool opens_addresses(const struct rule *rule)
{
    return rule->kind <= RULE_PREFIX && rule->action == ACTION_ALLOW;
}

static void add_opening(struct openings *openings, const struct rule *rule)
{
    if (!opens_addresses(rule))
        return;

    const bool is_public = rule->kind == RULE_PREFIX
                               ? guard_find(&rule->prefix, false).address_class == ADDRESS_PUBLIC
                               : rule->kind == RULE_INTERNET;
    struct portmap *ports = is_public ? &openings->public : &openings->private;

    portmap_append_all(ports, &rule->ports);
    for (size_t i = ports->count - rule->ports.count; i < ports->count; i++)
        ports->spans[i].rule = (uint32_t)openings->count;
    APPEND(openings->rules, openings->count, rule);
}

static struct openings find_openings(const struct policy *policy, const struct rule *added)
{
    struct openings openings = {0};

    if (added)
        add_opening(&openings, added);
    for (const struct policy *part = policy; part; part = part->grants)
        for (size_t i = 0; part->opens_addresses && i < part->rule_count; i++)
            add_opening(&openings, &part->rules[i]);
    portmap_join_firsts(&openings.public);
    portmap_join_firsts(&openings.private);
    return openings;
}

static const struct rule *opener_of(const struct openings *openings, uint16_t port, bool is_private)
{
    const struct port_span *span = portmap_find(is_private ? &openings->private : &openings->public,
                                                PORT_POINT(IPPROTO_TCP, port));

    return span ? openings->rules[span->rule] : NULL;
}

/* A ceiling that opens no address leaves the policy's address rules nothing to open. */
static void try_site(struct search *search, const struct site *site, bool is_private)
{
    const struct rule *opener = opener_of(&search->own, site->port, is_private);

    if (site->denial && opener && !search->found.denial &&
        (search->found.part == search->policy || opener_of(&search->limit, site->port, is_private)))
        search->found = (struct bypass){site->denial, opener, search->found.part};
}

static void note_private(const struct rule *rule, void *is_private)
{
    *(bool *)is_private |=
        rule->flags & RULE_FLAG_PRIVATE || (rule->group && rule->group->private_only);
}

static bool has_private_rule(const struct policy *policy, const struct rule *denial)
{
    bool is_private = false;

    for (const struct policy *part = policy; part; part = part->grants)
        name_index_visit_like(&part->names, &part->sites.implied_names, denial, note_private,
                              &is_private);
    return is_private;
}

static bool is_local_name(const struct rule *rule)
{
    /* With a label before it, so that `*.com` is not taken for a single label. */
    AUTO_FREE char *name = xasprintf("%s%s", rule_is_plain_name(rule) ? "" : "a.", rule->name);

    return *rule->name && (dns_name_is_site_local(name) || dns_name_is_localhost(name));
}

static void try_private_sites(const struct rule *named, void *context)
{
    struct search *search = context;
    const struct site *sites = search->found.part->sites.sites + named->request->first_site;

    for (size_t i = 0; i < named->request->site_count; i++)
        try_site(search, &sites[i], true);
}

/* From this side, a rule for one name is found under a denial's wildcard. */
static void try_private_rule(struct search *search, const struct rule *rule)
{
    if (rule->flags & RULE_FLAG_PRIVATE)
        name_index_visit_like(&search->found.part->sites.names, NULL, rule, try_private_sites,
                              search);
}

static void search_part(struct search *search)
{
    const struct policy *policy = search->policy;
    const struct site_index *index = &search->found.part->sites;

    for (size_t i = 0; i < index->site_count; i++) {
        const struct site *site = &index->sites[i];

        if (site->denial && !dns_name_is_localhost(site->denial->name))
            try_site(search, site, false);
        if (site->denial && search->own.private.count &&
            (is_local_name(site->denial) || has_private_rule(policy, site->denial)))
            try_site(search, site, true);
    }
    if (!search->own.private.count)
        return;
    if (search->added)
        try_private_rule(search, search->added);
    for (const struct policy *part = policy; part; part = part->grants)
        for (size_t i = 0; i < part->rule_count; i++)
            try_private_rule(search, &part->rules[i]);
}

static struct bypass find(const struct policy *policy, const struct rule *added)
{
    for (const struct policy *part = policy; part; part = part->ceiling) {
        CLEANUP(search_clear) struct search search = {policy, added, .found.part = part};

        if (!part->sites.denial_count)
            continue;
        search.own = find_openings(policy, added);
        if (part != policy)
            search.limit = find_openings(part, NULL);
        search_part(&search);
        if (search.found.denial)
            return search.found;
    }
    return (struct bypass){0};
}

/* The caller frees it. */
static char *describe(struct bypass bypass, bool is_granted)
{
    const uint16_t port = bypass.denial->request->port;
    AUTO_FREE char *ports = port == HTTPS_PORT ? xstrdup("") : xasprintf(" tcp %u", port);
    AUTO_FREE char *fix =
        bypass.opener->kind == RULE_INTERNET
            ? xasprintf("write 'allow *%s' in its place", ports)
            : xasprintf("allow its servers by name in its place, or take tcp %u out of it", port);

    return xasprintf(
        "'%.200s' opens addresses to a client that gives no name, which would get round '%.300s' (%s:%u); %s%s",
        bypass.opener->text, bypass.denial->text, bypass.part->sources[bypass.denial->source],
        bypass.denial->line, is_granted ? "revoke that grant, and " : "", fix);
}

bool bypass_check(const struct policy *policy, const struct policy_reporter *reporter)
{
    const struct bypass bypass = find(policy, NULL);

    if (!bypass.denial)
        return true;

    AUTO_FREE char *message = describe(bypass, false);

    reporter->report(&(struct policy_diagnostic){.file = policy->sources[bypass.opener->source],
                                                 .line = bypass.opener->line,
                                                 .column = bypass.opener->column,
                                                 .text = bypass.opener->text,
                                                 .message = message},
                     reporter->context);
    return false;
}

static bool may_open_bypass(const struct rule *rule)
{
    return opens_addresses(rule) || rule->flags & RULE_FLAG_PRIVATE;
}

int bypass_check_grants(const struct policy *policy, const struct rule *added, struct error *error)
{
    bool needs_search = added && may_open_bypass(added);

    for (size_t i = 0; !added && policy->grants && i < policy->grants->rule_count; i++)
        needs_search |= may_open_bypass(&policy->grants->rules[i]);

    const struct bypass bypass = needs_search ? find(policy, added) : (struct bypass){0};

    if (!bypass.denial)
        return 0;

    AUTO_FREE char *message = describe(bypass, bypass.opener->until_ns);

    return error_set(error, -EPERM, "%s", message);
}
