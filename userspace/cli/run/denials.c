#include "cli/run/denials.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "events/describe.h"

#define MAX_DISTINCT 10000
#define REQUESTS_PER_SITE 10

/* Of the requests after those, `why` shows the latest. More would push out other denials. */
#define MAX_SURPLUS 10

/* Denials are the same when one rule would permit them, or when all that they say is equal. */
static char *identify(const json_t *event)
{
    static const char *const keys[] = {"reason", "name",   "address", "protocol",
                                       "port",   "socket", "method",  "url"};
    if (json_text(event, "url") ? describe_has_open_request(event)
                                : !!json_text(event, "request_id"))
        return xstrdup(json_text(event, "request_id"));

    char *remedy = describe_remedy(event);
    if (remedy)
        return remedy;

    AUTO_JSON json_t *values = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_array_append(values, json_object_get(event, keys[i]));
    return json_dumps(values, JSON_COMPACT);
}

static enum denial_state state_of(const json_t *event)
{
    if (json_has_text(event, "verdict", "audit"))
        return DENIAL_AUDITED;
    return describe_has_open_request(event) ? DENIAL_WAITING : DENIAL_DENIED;
}

static void note_news(struct denials *denials, struct denial *denial, enum denial_state state)
{
    if (state != denial->state && denial->state != DENIAL_OUTDATED)
        denial->is_printed = denial->is_signalled = false;
    denial->state = state;
    denial->news = ++denials->news;
    denial->is_told = false;
}

static void denial_free(struct denial *denial)
{
    free(denial->identity);
    json_decref(denial->event);
    free(denial);
}

static json_int_t add_to(json_t **counts, const char *key, json_int_t amount)
{
    const json_int_t sum = json_number_at(*counts, key) + amount;

    if (!*counts)
        *counts = json_object();
    json_object_set_new(*counts, key, json_integer(sum));
    return sum;
}

static const char *site_of(const json_t *event)
{
    return json_text(event, "name") ?: json_text(event, "address") ?: "";
}

static void drop_oldest_surplus(struct denials *denials)
{
    struct denial *oldest = denials->all;

    while (!oldest->is_surplus)
        oldest = oldest->hh.next;
    HASH_DEL(denials->all, oldest);
    denial_free(oldest);
    denials->surplus_kept--;
}

/* Takes `identity`. A crawl of one site must neither flood the terminal nor fill the table. */
static struct denial *add_denial(struct denials *denials, char *identity, const json_t *event)
{
    struct denial *denial = xcalloc(1, sizeof(*denial));

    denial->identity = identity;
    denial->is_surplus = json_text(event, "url") && !describe_has_open_request(event) &&
                         !json_has_text(event, "incidental", "quiet") &&
                         add_to(&denials->listed, site_of(event), 1) > REQUESTS_PER_SITE;
    HASH_ADD_KEYPTR(hh, denials->all, identity, strlen(identity), denial);
    if (denial->is_surplus && ++denials->surplus_kept > MAX_SURPLUS)
        drop_oldest_surplus(denials);
    return denial;
}

static void take_denial(struct denials *denials, json_t *event)
{
    AUTO_FREE char *identity = identify(event);
    struct denial *denial;

    HASH_FIND_STR(denials->all, identity, denial);
    if (!denial && HASH_COUNT(denials->all) == MAX_DISTINCT) {
        denials->unlisted++;
        return;
    }
    if (!denial)
        denial = add_denial(denials, TAKE_PTR(identity), event);
    if (denial->is_surplus)
        add_to(&denials->surplus, site_of(event), MAX(json_number_at(event, "count"), 1));

    /* One entry stands for the lookups of every type. */
    json_object_del(event, "query_type");
    if (!denial->event || denial->state != state_of(event)) {
        json_decref(denial->event);
        denial->event = json_incref(event);
    }
    denial->count += MAX(json_number_at(event, "count"), 1);
    denial->is_quiet = json_has_text(event, "incidental", "quiet");
    note_news(denials, denial, state_of(event));
}

static void take_answer(struct denials *denials, const json_t *event)
{
    const char *id = json_text(event, "request_id");
    struct denial *denial;

    HASH_FIND_STR(denials->all, id, denial);
    if (!denial)
        return;

    /* An HTTP request has been sent, and must not be tried again, or has a denial of its own. */
    if (json_text(event, "url")) {
        HASH_DEL(denials->all, denial);
        denial_free(denial);
        return;
    }
    note_news(denials, denial,
              json_is_true(json_object_get(event, "approved")) ? DENIAL_APPROVED : DENIAL_DENIED);
}

static void take_change(struct denials *denials)
{
    for (struct denial *denial = denials->all; denial; denial = denial->hh.next)
        if (denial->state == DENIAL_DENIED && !json_text(denial->event, "socket"))
            denial->state = DENIAL_OUTDATED;
}

/* The other incidental denials are steps of a lookup that went on to succeed. */
static bool is_worth_telling(const json_t *event)
{
    return !json_object_get(event, "incidental") || json_has_text(event, "incidental", "quiet") ||
           json_has_text(event, "incidental", "local-service");
}

void denials_take(struct denials *denials, json_t *event)
{
    if (json_has_text(event, "type", "decision")) {
        if (!json_has_text(event, "verdict", "allow") && is_worth_telling(event))
            take_denial(denials, event);
    } else if (json_has_text(event, "type", "lost")) {
        denials->unlisted += json_number_at(event, "count");
    } else if (json_text(event, "request_id") && !json_has_text(event, "expired", "grant") &&
               (json_has_text(event, "type", "approval") ||
                json_has_text(event, "type", "expiry"))) {
        take_answer(denials, event);
    } else if (json_has_text(event, "type", "grant") || json_has_text(event, "type", "reload") ||
               json_has_text(event, "type", "unlock")) {
        take_change(denials);
    }
}

void denials_clear(struct denials *denials)
{
    struct denial *denial = denials->all;

    HASH_CLEAR(hh, denials->all);
    while (denial) {
        struct denial *next = denial->hh.next;

        denial_free(denial);
        denial = next;
    }
    json_decref(denials->listed);
    json_decref(denials->surplus);
    *denials = (struct denials){0};
}
