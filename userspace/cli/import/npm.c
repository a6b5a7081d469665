/* npm's registry, and those of its scopes. */
#include "cli/import/document.h"
#include "cli/import/mirrors.h"

static int read_npm(struct import *import, struct error *error)
{
    AUTO_FREE char *output = NULL;
    AUTO_JSON json_t *settings = NULL;
    int result = mirrors_ask(
        import, (const char *[]){"npm", NULL},
        (const char *[]){"config", "list", "--json", "--no-update-notifier", NULL}, &output, error);
    const char *key;
    json_t *value;

    if (result == 0)
        result = document_read_json(output, &settings, error);
    if (result < 0)
        return result;
    if (mirrors_is_offline(import, settings))
        return 0;
    json_object_foreach(settings, key, value) {
        const char *setting = *key == '@' && strchr(key, ':') ? strchr(key, ':') + 1 : key;

        if (strcmp(setting, "registry") == 0 && json_is_string(value))
            mirrors_import_url(import, json_string_value(value));
    }
    if (!json_text(settings, "registry"))
        import_skip(import, IMPORT_ALLOW, "the registry",
                    "npm hides a URL that has a password in it; allow its host yourself");
    mirrors_note_proxy(import, json_text(settings, "proxy"));
    mirrors_note_proxy(import, json_text(settings, "https-proxy"));
    return 0;
}

const struct import_format import_npm = {.name = "npm", .is_client = true, .read = read_npm};
