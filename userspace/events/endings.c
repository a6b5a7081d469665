#include "events/endings.h"

static void read_ahead(struct endings *endings)
{
    for (const char *line; (line = eventreader_next(endings->ahead));) {
        /* Few lines are worth parsing. */
        AUTO_JSON json_t *event = strstr(line, "\"detach\"") ? json_loads(line, 0, NULL) : NULL;

        if (json_has_text(event, "type", "detach"))
            json_object_set_new(endings->ended, json_text(event, "sandbox_id"), json_true());
    }
}

bool endings_follow(struct endings *endings, const json_t *event)
{
    struct error error;

    if (!endings->ahead) {
        if (eventreader_open(endings->path, (uint64_t)json_number_at(event, "seq"), &endings->ahead,
                             &error) < 0)
            return false;
        endings->ended = json_object();
    }
    read_ahead(endings);
    return json_object_get(endings->ended, json_text(event, "sandbox_id"));
}

void endings_clear(struct endings *endings)
{
    eventreader_close(TAKE_PTR(endings->ahead));
    json_decref(TAKE_PTR(endings->ended));
}
