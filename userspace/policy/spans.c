#include "policy/spans.h"

#include <sha2.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/syntax.h"

/* Never 0 or ZONE_CONFLICT. Only a policy's author chooses the text. */
static uint64_t id_of(const char *text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX hash;
    uint64_t id;

    SHA256Init(&hash);
    SHA256Update(&hash, (const uint8_t *)text, strlen(text));
    SHA256Final(digest, &hash);
    memcpy(&id, digest, sizeof(id));
    return (id >> 1) + 1;
}

uint64_t spans_zone(const struct rule *rule)
{
    if (rule->zone)
        return id_of(rule->zone);
    return rule->flags & RULE_FLAG_ZONELESS ? ZONE_CONFLICT : 0;
}

struct cap spans_cap(const struct rule *rule)
{
    if (!(rule->flags & RULE_FLAG_UPLOAD))
        return (struct cap){0};

    AUTO_FREE char *destination = rule_destination(rule);
    AUTO_FREE char *ports = syntax_format_ports(&rule->ports);
    AUTO_FREE char *identity = rule->request ? request_pattern_format(rule->request, destination)
                                             : xasprintf("%s%s", destination, ports);

    return (struct cap){id_of(identity), rule->upload};
}

/* The TCP ports on which a rule checks the name, and the forms that it takes there. */
struct name_check {
    uint32_t first, last;
    bool tls, http;
};

static size_t name_checks(const struct rule *rule, struct name_check checks[3])
{
    static const struct name_check usual[] = {
        {TCP_FIRST + HTTP_PORT, TCP_FIRST + HTTP_PORT, false, true},
        {TCP_FIRST + HTTPS_PORT, TCP_FIRST + HTTPS_PORT, true, false},
        {TCP_FIRST + HTTPS_ALT_PORT, TCP_FIRST + HTTPS_ALT_PORT, true, false},
    };

    if (rule->kind != RULE_NAME || rule->flags & RULE_FLAG_OPAQUE)
        return 0;
    if (!(rule->flags & RULE_FLAGS_WIRE)) {
        memcpy(checks, usual, sizeof(usual));
        return ARRAY_SIZE(usual);
    }
    checks[0] = (struct name_check){TCP_FIRST, TCP_LAST, rule->flags & RULE_FLAG_TLS,
                                    rule->flags & RULE_FLAG_HTTP};
    return 1;
}

bool spans_admit(const struct rule *rule, uint32_t point, enum wire wire)
{
    struct name_check checks[3];
    const size_t count = name_checks(rule, checks);

    for (const struct name_check *check = checks; check < checks + count; check++)
        if (check->first <= point && point <= check->last)
            return (wire == WIRE_TLS && check->tls) || (wire == WIRE_HTTP && check->http);
    return true;
}

bool spans_check_http(const struct rule *rule)
{
    if (rule->kind != RULE_NAME || rule->action == ACTION_DENY)
        return false;
    if (rule->flags & RULE_FLAGS_WIRE)
        return rule->flags & RULE_FLAG_HTTP;
    return portmap_find(&rule->ports, TCP_FIRST + HTTP_PORT);
}

static void append_part(struct portmap *map, struct port_span span, uint32_t first, uint32_t last,
                        const struct name_check *check)
{
    span.first = first;
    span.last = last;
    if (check) {
        span.conditions.until_ns[FORM_ANY] = 0;
        span.conditions.until_ns[FORM_TLS] *= check->tls;
        span.conditions.until_ns[FORM_HTTP] *= check->http;
    }
    if (first <= last)
        APPEND(map->spans, map->count, span);
}

void spans_append(const struct rule *rule, struct portmap *map)
{
    if (rule->action == ACTION_DENY) {
        portmap_append_all(map, &rule->ports);
        return;
    }

    const uint64_t until_ns = rule->until_ns ? rule->until_ns : FOREVER;
    struct name_check checks[3];
    const size_t count = name_checks(rule, checks);
    struct port_span span = {
        .action = rule->action,
        .conditions = {.until_ns = {until_ns, until_ns, until_ns},
                       .zone = rule->flags & RULE_FLAG_IMPLIED ? 0 : spans_zone(rule),
                       .caps = {spans_cap(rule)}},
    };

    for (size_t i = 0; i < rule->ports.count; i++) {
        const uint32_t last = rule->ports.spans[i].last;
        uint32_t next = rule->ports.spans[i].first;

        for (const struct name_check *check = checks; check < checks + count; check++) {
            if (check->last < next || check->first > last)
                continue;
            append_part(map, span, next, check->first - 1, NULL);
            append_part(map, span, MAX(next, check->first), MIN(last, check->last), check);
            next = check->last + 1;
        }
        append_part(map, span, next, last, NULL);
    }
}
