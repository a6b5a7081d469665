#include "policy/conditions.h"

#include <string.h>
#include <sys/param.h>

static const struct port_span denial = {.action = ACTION_DENY};

bool conditions_are_closed(const struct conditions *conditions)
{
    return !conditions->until_ns[FORM_TLS] && !conditions->until_ns[FORM_HTTP];
}

bool conditions_admit(const struct conditions *conditions, enum wire wire)
{
    static const enum form forms[] = {
        [WIRE_TLS] = FORM_TLS, [WIRE_HTTP] = FORM_HTTP, [WIRE_NAMELESS] = FORM_ANY};

    return wire == WIRE_UNKNOWN ? !conditions_are_closed(conditions)
                                : conditions->until_ns[forms[wire]];
}

/* False when there is no room for it. */
static bool add_cap(struct conditions *conditions, struct cap cap)
{
    for (size_t i = 0; cap.meter && i < MAX_CAPS; i++) {
        struct cap *place = &conditions->caps[i];

        if (place->meter == cap.meter) {
            place->limit = MIN(place->limit, cap.limit);
            return true;
        }
        if (!place->meter || place->meter > cap.meter) {
            const struct cap later = *place;

            *place = cap;
            cap = later;
        }
    }
    return !cap.meter;
}

bool conditions_add_limits(struct conditions *conditions, const struct conditions *other)
{
    if (other->zone && other->zone != conditions->zone)
        conditions->zone = conditions->zone ? ZONE_CONFLICT : other->zone;
    for (size_t i = 0; i < MAX_CAPS; i++)
        if (!add_cap(conditions, other->caps[i]))
            return false;
    return true;
}

/* `span` under the zone and the caps of `other` too. More caps than fit make it a denial. */
static struct port_span with_conditions(struct port_span span, const struct conditions *other)
{
    return conditions_add_limits(&span.conditions, other) ? span : denial;
}

static struct port_span open_to_either(const struct port_span *a, const struct port_span *b)
{
    struct port_span span = *a;

    for (enum form form = 0; form < FORM_COUNT; form++)
        span.conditions.until_ns[form] =
            MAX(a->conditions.until_ns[form], b->conditions.until_ns[form]);
    return span;
}

struct port_span conditions_union(const struct port_span *a, const struct port_span *b)
{
    if (a->action == ACTION_NONE || b->action == ACTION_NONE)
        return a->action == ACTION_NONE ? *b : *a;
    if (a->action == ACTION_DENY || b->action == ACTION_DENY)
        return denial;

    struct port_span span = open_to_either(a, b);

    span.action = b->action == ACTION_ASK ? ACTION_ASK : a->action;
    return with_conditions(span, &b->conditions);
}

struct port_span conditions_intersection(const struct port_span *a, const struct port_span *b)
{
    struct port_span span = *a;

    if (a->action == ACTION_DENY || b->action == ACTION_DENY)
        return denial;
    for (enum form form = 0; form < FORM_COUNT; form++)
        span.conditions.until_ns[form] =
            MIN(a->conditions.until_ns[form], b->conditions.until_ns[form]);
    if (conditions_are_closed(&span.conditions))
        return (struct port_span){.action = ACTION_NONE};
    return with_conditions(span, &b->conditions);
}

/*
 * Before the name is known, a connection enters a zone only if every name is in it. Its bytes are
 * charged to one name's caps if every name has some, since it could send them under that name.
 */
struct port_span conditions_of_shared_address(const struct port_span *a, const struct port_span *b)
{
    if (a->action != ACTION_ALLOW || b->action != ACTION_ALLOW ||
        a->conditions.until_ns[FORM_ANY] || b->conditions.until_ns[FORM_ANY])
        return conditions_union(a, b);

    struct port_span span =
        b->conditions.caps[0].meter ? open_to_either(a, b) : open_to_either(b, a);

    span.conditions.zone = a->conditions.zone == b->conditions.zone ? a->conditions.zone : 0;
    return span;
}

struct port_span conditions_beside_address(const struct port_span *a, const struct port_span *b)
{
    if (a->action == ACTION_ALLOW)
        return *a;
    if (b->action != ACTION_ALLOW)
        return (struct port_span){.action = ACTION_NONE};
    return a->action == ACTION_DENY ? denial : (struct port_span){.action = ACTION_ASK};
}

static bool is_no_stricter(const struct port_span *span, const struct port_span *than)
{
    if (span->action != ACTION_ALLOW)
        return span->action == ACTION_NONE;

    const struct port_span both = with_conditions(*than, &span->conditions);

    return !conditions_are_closed(&span->conditions) &&
           memcmp(&both.conditions, &than->conditions, sizeof(both.conditions)) == 0;
}

struct port_span conditions_unless_restricted(const struct port_span *a, const struct port_span *b)
{
    return a->action == ACTION_ALLOW && is_no_stricter(b, a)
               ? *a
               : (struct port_span){.action = ACTION_NONE};
}
