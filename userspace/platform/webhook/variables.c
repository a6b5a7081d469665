#include "platform/webhook/variables.h"

#include "base/environment.h"

const json_t *webhook_variable(const json_t *container, const char *name)
{
    const json_t *entry, *last = NULL;
    size_t index;

    json_array_foreach(json_object_get(container, "env"), index, entry)
        if (json_has_text(entry, "name", name))
            last = entry;
    return last;
}

static bool has_variables(const json_t *container, const json_t *entries)
{
    const json_t *entry;
    size_t index;

    json_array_foreach(entries, index, entry)
        if (!json_equal(entry, webhook_variable(container, json_text(entry, "name"))))
            return false;
    return true;
}

void webhook_set_variables(json_t *container, const struct strings *environment)
{
    AUTO_JSON json_t *entries = json_array();
    json_t *entry;
    size_t index;

    for (size_t i = 0; i < environment->count; i++) {
        const char *name = environment->items[i];
        const size_t length = strcspn(name, "=");

        json_array_append_new(
            entries, json_pack("{s:s%, s:s}", "name", name, length, "value", name + length + 1));
    }
    if (has_variables(container, entries))
        return;
    json_array_foreach(json_object_get(container, "env"), index, entry)
        if (!environment_get(environment, json_text(entry, "name") ?: ""))
            json_array_append(entries, entry);
    json_object_set(container, "env", entries);
}
