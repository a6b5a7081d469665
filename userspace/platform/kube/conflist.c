/*
 * A three-way merge. Its base is in the plugin's own entry, as "DIGEST KEY" for each plugin that
 * the network had, so it is replaced in one step with the copy.
 */
#include "platform/kube/conflist.h"

#include <sha2.h>

#include "base/alloc.h"
#include "platform/kube/call.h"

#define BASE "copied"

static json_t *plugins_of(const json_t *list)
{
    return json_object_get(list, "plugins");
}

json_t *kube_conflist_of(const json_t *file)
{
    AUTO_JSON json_t *copy = json_deep_copy(file);
    AUTO_JSON json_t *list =
        json_text(copy, "type")
            ? json_pack("{s:s, s:s, s:[O]}", "cniVersion", json_text(copy, "cniVersion"), "name",
                        json_text(copy, "name"), "plugins", copy)
            : json_incref(copy);
    const json_t *plugin;
    size_t index;

    json_array_foreach(plugins_of(list), index, plugin)
        if (!json_text(plugin, "type"))
            return NULL;
    return json_array_size(plugins_of(list)) ? TAKE_PTR(list) : NULL;
}

/* By a key: the type, and a number from the second of that type on. */
static json_t *index_plugins(const json_t *list)
{
    json_t *plugins = json_object(), *plugin;
    size_t index;

    json_array_foreach(plugins_of(list), index, plugin) {
        const char *type = json_text(plugin, "type") ?: "";
        AUTO_FREE char *key = xstrdup(type);

        for (unsigned number = 2; json_object_get(plugins, key); number++) {
            free(key);
            key = xasprintf("%s/%u", type, number);
        }
        json_object_set(plugins, key, plugin);
    }
    return plugins;
}

bool kube_conflist_is_chained(const json_t *list)
{
    AUTO_JSON json_t *plugins = index_plugins(list);

    return json_object_get(plugins, KUBE_PLUGIN) != NULL;
}

void kube_conflist_unchain(json_t *list)
{
    json_t *plugins = plugins_of(list);

    for (size_t i = json_array_size(plugins); i-- > 0;)
        if (json_has_text(json_array_get(plugins, i), "type", KUBE_PLUGIN))
            json_array_remove(plugins, i);
}

static bool names_copy(const json_t *plugin)
{
    return strcmp(basename(json_text(plugin, "clusterNetwork") ?: ""), KUBE_CHAINED) == 0;
}

static bool embeds_copy(const json_t *plugin)
{
    return kube_conflist_is_chained(json_array_get(json_object_get(plugin, "delegates"), 0));
}

bool kube_conflist_delegates_to_copy(const json_t *list)
{
    const json_t *first = json_array_get(plugins_of(list), 0);

    return names_copy(first) || embeds_copy(first);
}

void kube_conflist_redelegate(json_t *list, const char *path, const json_t *network)
{
    json_t *first = json_array_get(plugins_of(list), 0);

    if (embeds_copy(first))
        json_array_set_new(json_object_get(first, "delegates"), 0, json_deep_copy(network));
    if (names_copy(first)) {
        /* Multus has the directory at a path of its own. */
        const char *old = json_text(first, "clusterNetwork");

        json_object_set_new(
            first, "clusterNetwork",
            json_sprintf("%.*s%s", (int)(basename(old) - old), old, basename(path)));
    }
}

static json_t *fingerprint(const char *key, const json_t *plugin)
{
    AUTO_FREE char *text = json_dumps(plugin, JSON_COMPACT | JSON_SORT_KEYS);
    char digest[SHA256_DIGEST_STRING_LENGTH];

    return json_sprintf("%.16s %s", SHA256Data((const uint8_t *)text, strlen(text), digest), key);
}

/* The fingerprint that the base has for this key, or NULL. */
static const json_t *find_in_base(const json_t *base, const char *key)
{
    const json_t *entry;
    size_t index;

    json_array_foreach(base, index, entry) {
        const char *space = strchr(json_string_value(entry) ?: "", ' ');

        if (space && strcmp(space + 1, key) == 0)
            return entry;
    }
    return NULL;
}

json_t *kube_conflist_merge(const json_t *network, const json_t *present)
{
    AUTO_JSON json_t *own = index_plugins(network);
    AUTO_JSON json_t *edited = index_plugins(present);
    const json_t *base = json_object_get(json_object_get(edited, KUBE_PLUGIN), BASE);
    json_t *merged = json_deep_copy(network), *plugins = json_array(), *next_base = json_array();
    const char *key;
    json_t *plugin;

    json_object_foreach(own, key, plugin) {
        json_t *print = fingerprint(key, plugin);
        /* The first one makes the pod's interface, and is the network's alone. */
        const bool follows_copy =
            json_array_size(plugins) > 0 && json_equal(print, find_in_base(base, key));
        json_t *kept = follows_copy ? json_object_get(edited, key) : plugin;

        if (kept)
            json_array_append(plugins, kept);
        json_array_append_new(next_base, print);
    }
    json_array_append_new(plugins,
                          json_pack("{s:s, s:{s:b}, s:o}", "type", KUBE_PLUGIN, "capabilities",
                                    KUBE_ANNOTATIONS_CAPABILITY, true, BASE, next_base));

    /* With no base, another's plugin cannot be told from one that the network has dropped. */
    json_object_foreach(edited, key, plugin)
        if (base && !json_has_text(plugin, "type", KUBE_PLUGIN) && !json_object_get(own, key) &&
            !find_in_base(base, key))
            json_array_append(plugins, plugin);
    json_object_set_new(merged, "plugins", plugins);
    return merged;
}

static json_t *without_order(const json_t *list)
{
    json_t *copy = json_deep_copy(list);

    json_object_set_new(copy, "plugins", index_plugins(list));
    return copy;
}

bool kube_conflist_is_current(const json_t *present, const json_t *merged)
{
    AUTO_JSON json_t *have = without_order(present);
    AUTO_JSON json_t *want = without_order(merged);

    return json_equal(have, want) && json_equal(json_array_get(plugins_of(present), 0),
                                                json_array_get(plugins_of(merged), 0));
}
