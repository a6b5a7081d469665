#include "cli/report/changes.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "cli/report/reached.h"
#include "events/text.h"

/* What passed just before a grant's end is in the next `traffic` event, up to ten seconds later. */
#define TRAFFIC_DELAY_MS 12000
#define MAX_DIFFERENCE_LINES 12

struct change_row {
    struct tally_row row;
    json_t *description;
    int64_t time_ms, count;

    /* Of one that lets something pass. */
    bool is_traceable;    /* it has a request id, which the decisions under it repeat */
    bool is_for_requests; /* so it shares its connections, and only its requests' bytes are its own
                           */
    int64_t end_ms;
    struct volume passed;
    struct tally_names destinations;
};

struct link {
    struct tally_row row;
    struct change_row *grant; /* NULL where the policy allowed it */
};

/* NULL for a type that is not known. */
static const char *action_of(const json_t *event)
{
    static const char *const actions[][2] = {
        {"attach", "started"},  {"detach", "ended"},       {"reload", "reloaded"},
        {"revoke", "revoked"},  {"expiry", "expired"},     {"lockdown", "locked down"},
        {"unlock", "unlocked"}, {"gap", "ran unfiltered"},
    };

    if (json_has_text(event, "type", "approval"))
        return json_is_true(json_object_get(event, "approved")) ? "approved" : "rejected";
    if (json_has_text(event, "type", "grant"))
        return json_object_get(event, "lease") ? "renewed" : "granted";
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (json_has_text(event, "type", actions[i][0]))
            return actions[i][1];
    return NULL;
}

static json_t *describe_actor(const json_t *by)
{
    if (!json_is_object(by))
        return NULL;

    json_t *actor = json_pack("{sI}", "uid", json_number_at(by, "uid"));

    tally_set(actor, "user", tally_text(by, "kubernetes_user") ?: tally_text(by, "sudo_user") ?: tally_text(by, "user"));
    tally_copy(actor, by, "name");
    return actor;
}

static json_t *describe_difference(const char *difference)
{
    json_t *lines = json_array();
    size_t count = 0;

    for (const char *line = difference; *line; line = strchr(line, '\n') + 1) {
        if (++count > MAX_DIFFERENCE_LINES)
            continue;

        AUTO_FREE char *whole = xasprintf("%.*s", (int)strcspn(line, "\n"), line);
        AUTO_FREE char *shown = text_shorten(whole, TALLY_TEXT_BYTES);

        json_array_append_new(lines, json_string(shown));
    }
    if (count > MAX_DIFFERENCE_LINES)
        json_array_append_new(lines, json_sprintf("and %zu more", count - MAX_DIFFERENCE_LINES));
    return lines;
}

static json_t *describe_change(const struct entry *entry, const char *action)
{
    static const char *const texts[] = {"type", "note",    "grant", "name", "method",
                                        "url",  "expired", "why",   "mode", "request_id"};
    static const char *const numbers[] = {"expires_in", "lease", "gap_ms"};
    const json_t *event = entry->event;
    json_t *row = json_pack("{ss ss so*}", "time", entry_format_time(entry->time_ms).text, "action",
                            action, "by", describe_actor(json_object_get(event, "by")));

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        tally_copy(row, event, texts[i]);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (json_object_get(event, numbers[i]))
            json_object_set_new(row, numbers[i], json_integer(tally_number(event, numbers[i])));
    if (json_text(event, "mode"))
        tally_copy(row, event, "policy");
    return row;
}

static struct change_row *grant_of(const struct changes *changes, const json_t *event)
{
    AUTO_FREE char *id = tally_text(event, "request_id");
    const struct link *link = id ? tally_find(&changes->grants, id) : NULL;

    return link ? link->grant : NULL;
}

/* `change` is NULL if there was no room for it, and an older one with its id must not be credited.
 */
static void open_grant(struct changes *changes, struct change_row *change, const json_t *event)
{
    AUTO_FREE char *id = tally_text(event, "request_id");
    struct link *link = id ? tally_get(&changes->grants, id, sizeof(*link), true) : NULL;

    if (link)
        link->grant = change;
    if (!link || !change)
        return;
    change->is_traceable = true;
    change->is_for_requests =
        json_text(event, "url") || strstr(json_text(event, "grant") ?: "", "://");
}

/* A harness renews its lease every few seconds. */
static bool fold_renewal(struct changes *changes, const json_t *description)
{
    static const char *const same[] = {"by", "note", "lease"};

    for (size_t i = 0; changes->renewals && i < ARRAY_SIZE(same); i++) {
        const json_t *a = json_object_get(changes->renewals->description, same[i]);
        const json_t *b = json_object_get(description, same[i]);

        if (a != b && !json_equal(a, b))
            return false;
    }
    if (changes->renewals)
        changes->renewals->count++;
    return changes->renewals;
}

static void add_change(struct changes *changes, const struct entry *entry, const char *difference)
{
    const json_t *event = entry->event;
    const char *action = action_of(event);

    if (!action)
        return;

    const bool is_renewal = string_equal(action, "renewed");
    const bool opens = string_equal(action, "approved") || string_equal(action, "granted");
    AUTO_JSON json_t *description = describe_change(entry, action);

    if (is_renewal && fold_renewal(changes, description))
        return;

    /* A workload can make any number of requests expire, and must not crowd people out. */
    AUTO_FREE char *key = xasprintf("%u", HASH_COUNT(changes->all.rows));
    struct change_row *change =
        tally_get(&changes->all, key, sizeof(*change), json_object_get(event, "by"));
    struct change_row *ended = grant_of(changes, event);

    if (ended && (string_equal(action, "revoked") || json_has_text(event, "expired", "grant")))
        ended->end_ms = entry->time_ms;
    if (opens)
        open_grant(changes, change, event);
    changes->approvals += opens;
    changes->others += !change;
    if (!change)
        return;
    if (difference)
        json_object_set_new(description, "difference", describe_difference(difference));
    change->description = TAKE_PTR(description);
    change->time_ms = entry->time_ms;
    change->count = 1;
    if (is_renewal)
        changes->renewals = change;
}

static char *endpoint_key(const struct entry *entry, bool is_lookup)
{
    if (is_lookup)
        return xasprintf("%.*s", TALLY_TEXT_BYTES, entry->name ?: "");
    return xasprintf("%.*s %.64s %.8s %u", TALLY_TEXT_BYTES, entry->name ?: "",
                     entry->address ?: "", entry->protocol ?: "", entry->port);
}

static void note_destination(struct change_row *grant, const struct entry *entry)
{
    tally_name(&grant->destinations, entry->name ?: entry->address, 0);
}

static void add_decision(struct changes *changes, const struct entry *entry)
{
    struct change_row *grant = grant_of(changes, entry->event);

    if (grant && entry->method) {
        volume_add(&grant->passed, entry);
        note_destination(grant, entry);
    }
    if (grant && grant->is_for_requests) {
        tally_add(&grant->passed.sent, tally_number(entry->event, "sent_bytes"));
        tally_add(&grant->passed.received, tally_number(entry->event, "received_bytes"));
        return;
    }

    AUTO_FREE char *key = endpoint_key(entry, entry->is_lookup);
    struct link *link = tally_get(&changes->opened, key, sizeof(*link), grant);

    if (link)
        link->grant = grant;
    if (grant && !entry->is_lookup)
        note_destination(grant, entry);
}

/* An address that two names share has one decision, so the other name goes by its lookup. */
static void add_traffic(struct changes *changes, const struct entry *entry)
{
    AUTO_FREE char *endpoint = endpoint_key(entry, false), *name = endpoint_key(entry, true);
    const struct link *link =
        tally_find(&changes->opened, endpoint) ?: tally_find(&changes->opened, name);
    struct change_row *grant = link ? link->grant : NULL;

    if (!grant || (grant->end_ms && entry->time_ms > grant->end_ms + TRAFFIC_DELAY_MS))
        return;
    volume_add(&grant->passed, entry);
    note_destination(grant, entry);
}

void changes_add(struct changes *changes, const struct entry *entry, const char *difference)
{
    if (entry->kind == ENTRY_CHANGE)
        add_change(changes, entry, difference);
    else if (entry->kind == ENTRY_ALLOWED && !entry->is_inbound)
        add_decision(changes, entry);
    else if (entry->kind == ENTRY_TRAFFIC && changes->grants.rows && !entry->is_inbound)
        add_traffic(changes, entry);
}

static int compare_changes(const void *left, const void *right)
{
    const struct change_row *a = left, *b = right;

    return (a->time_ms > b->time_ms) - (a->time_ms < b->time_ms);
}

static json_t *change_to_json(const void *row)
{
    const struct change_row *change = row;

    json_object_set_new(change->description, "count", json_integer(change->count));
    return json_incref(change->description);
}

/* The releases with no `traffic` events did not put a grant's id in each decision either. */
static void describe_passage(const struct change_row *change, bool has_traffic)
{
    if (!change->is_traceable || (!has_traffic && !change->destinations.count))
        return;

    json_t *passed =
        json_pack("{so}", "destinations", tally_names_list(&change->destinations) ?: json_array());

    volume_to_json(&change->passed, has_traffic || change->is_for_requests, passed);
    if (change->is_for_requests)
        json_object_del(passed, "connections");
    json_object_set_new(change->description, "passed", passed);
}

json_t *changes_to_json(struct changes *changes, bool has_traffic)
{
    json_t *rows = tally_to_json(&changes->all, compare_changes, change_to_json);

    for (const struct tally_row *row = changes->all.rows; row; row = row->hh.next)
        describe_passage((const struct change_row *)row, has_traffic);
    if (changes->others)
        json_array_append_new(
            rows, json_pack("{sb sI}", "others", true, "count", (json_int_t)changes->others));
    return rows;
}

static void change_clear(void *row)
{
    struct change_row *change = row;

    json_decref(change->description);
    tally_names_clear(&change->destinations);
}

void changes_clear(struct changes *changes)
{
    tally_clear(&changes->all, change_clear);
    tally_clear(&changes->grants, NULL);
    tally_clear(&changes->opened, NULL);
}
