#include "cli/import/keys.h"

#include "base/alloc.h"

#define NO_EQUIVALENT "a policy has nothing that means the same"

/* YAML's scalars arrive as strings. */
static bool is_off(const json_t *value)
{
    const char *text = json_string_value(value);

    return json_is_false(value) || (text && (!*text || strcasecmp(text, "false") == 0));
}

/* Why a key cannot be passed over or read, or NULL. */
static const char *key_fault(const char *name, const json_t *value, const struct key *known,
                             const char *if_unknown)
{
    while (known->name && strcmp(known->name, name) != 0)
        known++;
    if (!known->name)
        return if_unknown;
    if (json_is_null(value))
        return NULL;
    switch (known->type) {
    case KEY_RESTRICTS:
        return is_off(value) ? NULL : "it can refuse more, and " NO_EQUIVALENT;
    case KEY_TEXT:
        return json_is_string(value) ? NULL : "it is not a string";
    case KEY_BOOLEAN:
        return json_is_boolean(value) ? NULL : "it is neither true nor false";
    case KEY_LIST:
        return json_is_array(value) ? NULL : "it is not a list";
    case KEY_MAPPING:
        return json_is_object(value) ? NULL : "it is not a mapping";
    case KEY_IGNORED:
    case KEY_CHECKED_LATER:
        break;
    }
    return NULL;
}

void keys_check_section(struct import *import, const char *name, const json_t *section,
                        const struct key *known)
{
    const char *key;
    json_t *value;

    if (section && !json_is_null(section) && !json_is_object(section))
        import_skip_restriction(import, name, "it is not a mapping");
    json_object_foreach((json_t *)section, key, value) {
        const char *fault =
            key_fault(key, value, known, "this key is unknown, and may be a restriction");
        AUTO_FREE char *entry = fault ? xasprintf("%s.%s", name, key) : NULL;

        if (fault)
            import_skip_restriction(import, entry, fault);
    }
}

bool keys_check_item(struct import *import, enum import_verb verb, const json_t *item,
                     const struct key *known)
{
    const char *key;
    json_t *value;

    if (!json_is_object(item)) {
        import_skip(import, verb, "an item of a rule", "it is not a mapping");
        return false;
    }
    json_object_foreach((json_t *)item, key, value) {
        const char *fault = key_fault(key, value, known, NO_EQUIVALENT);

        if (fault) {
            AUTO_FREE char *entry = xasprintf("an item with %s", key);

            import_skip(import, verb, entry, fault);
            return false;
        }
    }
    return true;
}
