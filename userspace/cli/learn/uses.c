/* From events to the destinations that a workload used. */
#include "base/alloc.h"
#include "base/inet.h"
#include "cli/learn/grants.h"
#include "cli/learn/learn.h"
#include "cli/learn/requests.h"
#include "events/record.h"
#include "events/text.h"
#include "policy/hint.h"

#define DEFAULT_PORT "tcp 443"
#define QUIC_PORT "udp 443"

static json_t *ensure(json_t **object)
{
    if (!*object)
        *object = json_object();
    return *object;
}

static struct learn_use *use_of(struct learn *learn, const char *destination, unsigned flags,
                                enum learn_doubt doubt)
{
    AUTO_FREE char *identity = xasprintf("%s %u %d", destination, flags, doubt);

    if (!json_object_get(learn->index, identity)) {
        json_object_set_new(ensure(&learn->index), identity,
                            json_integer((json_int_t)learn->use_count));
        APPEND(learn->uses, learn->use_count,
               (struct learn_use){xstrdup(destination), flags, doubt, json_object(), json_object(),
                                  json_object()});
    }
    return &learn->uses[json_number_at(learn->index, identity)];
}

static bool has_reason(const json_t *event, enum reason reason)
{
    return json_has_text(event, "reason", reason_name(reason));
}

/* The other reasons are faults of a packet, and no want of a rule. */
static bool is_about_rules(const json_t *event)
{
    static const enum reason reasons[] = {
        REASON_OK,
        REASON_NO_RULE,
        REASON_DENY_RULE,
        REASON_PRIVATE,
        REASON_RAW_SOCKET,
        REASON_EXPIRED_ADDRESS,
        REASON_FOREIGN_LISTENER,
        REASON_WRONG_NAME,
        REASON_NO_NAME,
        REASON_ASK,
        REASON_ZONE,
        REASON_BAD_CERTIFICATE,
        REASON_UNTRUSTED_AUTHORITY,
    };

    for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
        if (has_reason(event, reasons[i]))
            return true;
    return false;
}

static enum learn_doubt doubt_of(const json_t *event, bool is_private)
{
    if (has_reason(event, REASON_DENY_RULE) || has_reason(event, REASON_ASK) ||
        has_reason(event, REASON_ZONE) || json_object_get(event, "beyond_ceiling"))
        return LEARN_FORBIDDEN;
    if (is_private)
        return LEARN_PRIVATE;
    if (json_has_text(event, "verdict", "allow") || json_has_text(event, "verdict", "audit"))
        return LEARN_SURE;
    return LEARN_DENIED;
}

/* NULL where no rule could open this alone. */
static char *port_of(const json_t *event)
{
    const json_int_t port = json_number_at(event, "port");

    if (json_has_text(event, "protocol", "icmp"))
        return xstrdup("icmp");
    if (!json_has_text(event, "protocol", "tcp") && !json_has_text(event, "protocol", "udp"))
        return NULL;
    if (port < 1 || port > UINT16_MAX || port == DNS_PORT)
        return NULL;
    return xasprintf("%s %lld", json_text(event, "protocol"), port);
}

static uint32_t point_of(const json_t *event)
{
    if (json_has_text(event, "protocol", "icmp"))
        return PORT_POINT(IPPROTO_ICMP, 0);
    return PORT_POINT(json_has_text(event, "protocol", "tcp") ? IPPROTO_TCP : IPPROTO_UDP,
                      json_number_at(event, "port"));
}

static bool is_inspected_request(const json_t *event)
{
    return json_object_get(event, "inspected") && json_text(event, "method") &&
           json_text(event, "url");
}

/* `inspect` covers every port, but on the others a program may well speak something else. */
static void note_inspection(struct learn *learn, const json_t *event, const char *port)
{
    AUTO_FREE char *key = xasprintf("%s %s", json_text(event, "name"), port);
    const bool expects_requests = json_has_text(event, "layer", layer_name(LAYER_HTTP)) ||
                                  strcmp(port, DEFAULT_PORT) == 0 || strcmp(port, "tcp 80") == 0;

    if (json_object_get(event, "inspected") && expects_requests &&
        !json_is_true(json_object_get(learn->inspected, key)))
        json_object_set_new(ensure(&learn->inspected), key,
                            json_boolean(is_inspected_request(event)));
}

static void add_connection(struct learn *learn, const json_t *event, const char *name)
{
    const char *text = json_text(event, "address");
    AUTO_FREE char *port = port_of(event);
    struct address address;

    if (!port || !text || inet_parse(text, &address) < 0)
        return;

    const bool is_host =
        has_reason(event, REASON_FOREIGN_LISTENER) || address_is_loopback(&address);
    const bool is_private =
        is_host || has_reason(event, REASON_PRIVATE) ||
        (!address_is_stand_in(&address) && policy_guard(&address, false) != ADDRESS_PUBLIC);
    const struct inet_text spelled = inet_format(&address);
    const char *destination = is_host ? "@host" : spelled.text;
    const bool is_allowed = json_has_text(event, "verdict", "allow");
    enum learn_doubt doubt = doubt_of(event, is_private);
    unsigned flags = 0;

    if (hint_is_plain_name(name) && !has_reason(event, REASON_RAW_SOCKET)) {
        destination = name;
        flags = (has_reason(event, REASON_NO_NAME) ? RULE_FLAG_OPAQUE : 0) |
                (is_private ? RULE_FLAG_PRIVATE : 0);
        if (doubt == LEARN_SURE && strcmp(port, QUIC_PORT) == 0)
            doubt = LEARN_QUIC;
        json_object_set_new(ensure(&learn->connected), name, json_true());
        if (json_has_text(event, "name", name))
            note_inspection(learn, event, port);
    } else if (address_is_stand_in(&address)) {
        return;
    }
    if (is_allowed && learn_use_grant(learn->grants, destination, point_of(event), &flags))
        doubt = LEARN_SURE;
    if (destination == name && is_inspected_request(event)) {
        learn_note_request(ensure(&learn->requests), event, flags & RULE_FLAG_PRIVATE, doubt);
        return;
    }

    const struct learn_use *use = use_of(learn, destination, flags, doubt);
    AUTO_FREE char *program = text_escape(json_text(event, "comm"));

    json_object_set_new(use->ports, port, json_true());
    if (*program)
        json_object_set_new(use->programs, program, json_true());
    if (doubt == LEARN_QUIC) {
        const struct learn_use *fallback = use_of(learn, name, 0, LEARN_SURE);

        json_object_set_new(fallback->ports, DEFAULT_PORT, json_true());
        json_object_update(fallback->programs, use_of(learn, name, flags, doubt)->programs);
    }
}

static void add_other_names(struct learn *learn, const json_t *event)
{
    const json_t *names = json_object_get(event, "other_names");
    AUTO_FREE char *port = port_of(event);

    for (size_t i = 0; port && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!hint_is_plain_name(name))
            continue;
        if (!json_object_get(learn->shared, name))
            json_object_set_new(ensure(&learn->shared), name, json_object());
        json_object_set(json_object_get(learn->shared, name), port, (json_t *)event);
    }
}

static void add_lookup(struct learn *learn, const json_t *event)
{
    const char *name = json_text(event, "name");

    if (!hint_is_plain_name(name) || policy_strip_srv_prefix(name) != name)
        return;

    enum learn_doubt doubt = doubt_of(event, has_reason(event, REASON_PRIVATE));

    /* An allowed address is reported once, under one of its names, so this one may be in use. */
    if (doubt == LEARN_SURE && !has_reason(event, REASON_OK))
        doubt = LEARN_UNUSED;

    /* A name that passes now was approved or granted since, unless its address is what failed. */
    if (doubt != LEARN_SURE || json_number_at(learn->lookups, name) != LEARN_PRIVATE)
        json_object_set_new(ensure(&learn->lookups), name, json_integer(doubt));
}

void learn_add(struct learn *learn, const json_t *event)
{
    if (json_has_text(event, "type", "lost"))
        learn->lost += (uint64_t)json_number_at(event, "count");
    learn_note_grant(ensure(&learn->grants), event);
    if (!json_has_text(event, "type", "decision") || json_object_get(event, "incidental") ||
        json_has_text(event, "obstacle", hint_obstacle_name(OBSTACLE_PROXY)) ||
        !is_about_rules(event))
        return;
    if (json_has_text(event, "layer", layer_name(LAYER_DNS))) {
        add_lookup(learn, event);
        return;
    }
    add_connection(learn, event, json_text(event, "name"));
    add_other_names(learn, event);
}

/* Whether `name` is another that was looked up, with a search domain after it. */
static bool is_expansion(const struct learn *learn, const char *name)
{
    for (const char *dot = name; (dot = strchr(dot + 1, '.'));)
        if (json_object_getn(learn->lookups, name, (size_t)(dot - name)) ||
            json_object_getn(learn->connected, name, (size_t)(dot - name)))
            return true;
    return false;
}

static void add_grant(const char *host, const char *ports, unsigned flags, void *context)
{
    struct learn *learn = context;

    /* One with every protocol has no words for its ports, and must not be narrowed by another's. */
    json_object_set_new(use_of(learn, host, flags, LEARN_SURE)->ports,
                        *ports ? ports + 1 : "tcp any udp any icmp", json_true());
    json_object_set_new(ensure(&learn->connected), host, json_true());
}

/* A rule for the name and port would admit every request, so it goes, or becomes a comment. */
static void withdraw_inspected(struct learn *learn, size_t index)
{
    const struct learn_use use = learn->uses[index];
    const char *port;
    json_t *unused;
    void *next;

    json_object_foreach_safe(use.ports, next, port, unused)
    {
        AUTO_FREE char *key = xasprintf("%s %s", use.destination, port);
        const json_t *has_requests = json_object_get(learn->inspected, key);

        if (!has_requests ||
            (json_is_false(has_requests) && use.doubt != LEARN_SURE && use.doubt != LEARN_DENIED))
            continue;
        if (json_is_false(has_requests) || use.flags & RULE_FLAG_OPAQUE) {
            const struct learn_use *comment =
                use_of(learn, use.destination, use.flags, LEARN_NO_REQUEST);

            json_object_set_new(comment->ports, port, json_true());
            json_object_update(comment->programs, use.programs);
        }
        json_object_del(use.ports, port);
    }
}

static void add_request_rule(const struct learn_request_rule *rule, void *learn)
{
    const struct learn_use *use = use_of(learn, rule->url, rule->flags, rule->doubt);

    json_object_set_new(use->verbs, rule->verb, json_true());
    json_object_update(use->programs, rule->programs);
}

void learn_finish(struct learn *learn)
{
    const char *name, *port;
    json_t *value, *event;

    json_object_foreach(learn->shared, name, value) {
        if (json_object_get(learn->connected, name))
            continue;
        json_object_foreach(value, port, event)
            add_connection(learn, event, name);
    }
    learn_visit_unused_grants(learn->grants, add_grant, learn);
    json_object_foreach(learn->lookups, name, value) {
        const enum learn_doubt doubt = (enum learn_doubt)json_integer_value(value);

        if (json_object_get(learn->connected, name) || is_expansion(learn, name))
            continue;
        json_object_set_new(
            use_of(learn, name, doubt == LEARN_PRIVATE ? RULE_FLAG_PRIVATE : 0, doubt)->ports,
            DEFAULT_PORT, json_true());
    }
    for (size_t i = 0, count = learn->use_count; i < count; i++)
        withdraw_inspected(learn, i);
    learn_visit_request_rules(learn->requests, add_request_rule, learn);
}

void learn_clear(struct learn *learn)
{
    for (size_t i = 0; i < learn->use_count; i++) {
        free(learn->uses[i].destination);
        json_decref(learn->uses[i].ports);
        json_decref(learn->uses[i].verbs);
        json_decref(learn->uses[i].programs);
    }
    free(learn->uses);
    json_decref(learn->index);
    json_decref(learn->connected);
    json_decref(learn->shared);
    json_decref(learn->lookups);
    json_decref(learn->grants);
    json_decref(learn->requests);
    json_decref(learn->inspected);
    *learn = (struct learn){0};
}
