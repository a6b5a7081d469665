#include "events/filter.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "events/reader.h"

/* True also for a text that a line would hold escaped, and so in another spelling. */
static bool may_hold(const char *line, const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            return true;
    return strstr(line, text);
}

/* Spares most lines the parser. It only ever rules out, since a workload can write these words. */
static bool may_match(const struct event_filter *filter, const char *line)
{
    char member[sizeof("\"member_uid\":4294967295")];

    if (filter->member_uid) {
        snprintf(member, sizeof(member), "\"member_uid\":%" PRIu32, filter->member_uid);
        if (!strstr(line, member))
            return false;
    }
    for (size_t i = 0; i < filter->labels.count; i++)
        if (!may_hold(line, filter->labels.items[i].key) ||
            !may_hold(line, filter->labels.items[i].value))
            return false;
    if (!filter->sandbox)
        return true;

    AUTO_FREE char *part = xstrdup(filter->sandbox);

    part[strcspn(part, "/@")] = '\0';
    return may_hold(line, part);
}

static bool matches(const struct event_filter *filter, const json_t *event)
{
    const json_t *labels = json_object_get(event, "labels");

    if (filter->member_uid && json_number_at(event, "member_uid") != filter->member_uid)
        return false;
    for (size_t i = 0; i < filter->labels.count; i++)
        if (!json_has_text(labels, filter->labels.items[i].key, filter->labels.items[i].value))
            return false;
    if (!filter->sandbox)
        return true;
    /* A member can name a sandbox after one of root's, or after its id. */
    if (json_has_text(event, "sandbox", filter->sandbox))
        return json_number_at(event, "member_uid") == filter->member_uid;
    if (eventreader_names_container(event, filter->sandbox))
        return !filter->ignores_container_names;
    return eventreader_is_about(event, filter->sandbox);
}

bool event_filter_takes_all(const struct event_filter *filter)
{
    return !filter->sandbox && !filter->labels.count && !filter->member_uid;
}

bool event_filter_takes(const struct event_filter *filter, const char *line)
{
    if (event_filter_takes_all(filter))
        return true;
    if (!may_match(filter, line) && !strstr(line, "\"type\":\"lost\""))
        return false;

    AUTO_JSON json_t *event = json_loads(line, 0, NULL);
    return matches(filter, event) ||
           (json_has_text(event, "type", "lost") && !json_text(event, "sandbox"));
}

bool event_is_since(const json_t *event, int64_t since_ns)
{
    const char *time = json_text(event, "last_time") ?: json_text(event, "time");
    int64_t ns;

    return time && duration_parse_rfc3339(time, &ns) == 0 && ns >= since_ns;
}

void event_filter_clear(struct event_filter *filter)
{
    free(filter->sandbox);
    labels_clear(&filter->labels);
    *filter = (struct event_filter){0};
}
