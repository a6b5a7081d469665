#include "events/summary.h"

#include "base/alloc.h"
#include "events/describe.h"

/* A row is for a site, however many URLs it has. The rule tells refused ones apart. */
static void keep_origin(json_t *event)
{
    const char *url = json_text(event, "url"), *host = url ? strstr(url, "://") : NULL;

    if (host) {
        host += strlen("://");
        json_object_set_new(event, "url",
                            json_stringn(url, (size_t)(host - url) + strcspn(host, "/?")));
    }
}

/* All that the events of one row have in common. */
static json_t *row_of(const json_t *event)
{
    static const char *const keys[] = {"sandbox",  "verdict", "name",   "socket",     "address",
                                       "protocol", "port",    "reason", "incidental", "method"};
    json_t *row = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_object_set(row, keys[i], json_object_get(event, keys[i]));
    if (!json_text(event, "pod"))
        json_object_set(row, "container_name", json_object_get(event, "container_name"));
    if (json_has_text(event, "type", "lost")) {
        json_object_set_new(row, "verdict", json_string("lost"));
        return row;
    }

    AUTO_JSON json_t *untyped = json_deep_copy(event);
    json_object_del(untyped, "query_type");

    /* A peer calls from a new port each time, and its folded repeats lack the port that it called.
     */
    json_object_del(untyped, "source_port");
    if (json_has_text(event, "reason", "inbound"))
        json_object_del(row, "port");

    keep_origin(untyped);

    AUTO_FREE char *destination = describe_destination(untyped);
    const char *rule = describe_allowing_rule(event);
    AUTO_FREE char *remedy = rule ? NULL : describe_remedy(event);

    json_object_set_new(row, "destination", json_string(destination));
    json_object_set_new(row, "allow", json_string(rule));
    json_object_set_new(row, "remedy", json_string(remedy));
    return row;
}

void summary_add(json_t *groups, const json_t *event)
{
    if (!json_has_text(event, "type", "decision") && !json_has_text(event, "type", "lost"))
        return;

    AUTO_JSON json_t *fresh = row_of(event);
    AUTO_FREE char *key = json_dumps(fresh, JSON_COMPACT);

    if (!json_object_get(groups, key))
        json_object_set(groups, key, fresh);

    json_t *row = json_object_get(groups, key);
    json_object_set_new(
        row, "count", json_integer(json_number_at(row, "count") + json_number_at(event, "count")));
}

struct ranked_row {
    json_t *row;
    json_int_t count;
    size_t order;
};

static int compare_rows(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;

    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

json_t *summary_rows(json_t *groups)
{
    AUTO_FREE struct ranked_row *ranked = xcalloc(json_object_size(groups) + 1, sizeof(*ranked));
    json_t *rows = json_array(), *row;
    const char *key;
    size_t count = 0;

    json_object_foreach(groups, key, row) {
        ranked[count] = (struct ranked_row){row, json_number_at(row, "count"), count};
        count++;
    }
    qsort(ranked, count, sizeof(*ranked), compare_rows);
    for (size_t i = 0; i < count; i++)
        json_array_append(rows, ranked[i].row);
    return rows;
}
