#include "platform/webhook/patch.h"

#include "base/alloc.h"

static char *pointer_to(const char *parent, const char *key)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fprintf(out, "%s/", parent);
    for (; *key; key++)
        if (*key == '~' || *key == '/')
            fputs(*key == '~' ? "~0" : "~1", out);
        else
            fputc(*key, out);
    return text_stream_close(&stream);
}

/* An array that differs is replaced whole. Jansson's parser bounds the depth. */
static void compare(json_t *patch, const char *path, json_t *from, // NOLINT(misc-no-recursion)
                    json_t *to)
{
    const char *key;
    json_t *value;

    json_object_foreach(from, key, value)
        if (!json_object_get(to, key)) {
            AUTO_FREE char *pointer = pointer_to(path, key);

            json_array_append_new(patch, json_pack("{s:s, s:s}", "op", "remove", "path", pointer));
        }
    json_object_foreach(to, key, value) {
        json_t *old = json_object_get(from, key);

        if (json_equal(old, value))
            continue;

        AUTO_FREE char *pointer = pointer_to(path, key);
        if (json_is_object(old) && json_is_object(value))
            compare(patch, pointer, old, value);
        else
            json_array_append_new(
                patch, json_pack("{s:s, s:s, s:O}", "op", "add", "path", pointer, "value", value));
    }
}

json_t *webhook_patch(const json_t *from, const json_t *to)
{
    json_t *patch = json_array();

    compare(patch, "", (json_t *)from, (json_t *)to);
    return patch;
}
