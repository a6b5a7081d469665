#include "platform/oci/spec_text.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fields.h"
#include "base/file.h"

#define MAX_SPEC_BYTES (64 << 20)
#define ONE_VALUE (JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL)

struct span {
    const char *start, *end;
};

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Moves `text` past a value and what follows it, which must be one of `separators`. */
static json_t *take_value(const char **text, const char *separators, struct span *span)
{
    json_error_t where;
    AUTO_JSON json_t *value = json_loads(*text, ONE_VALUE | JSON_DECODE_INT_AS_REAL, &where);
    if (!value)
        return NULL;

    const char *next = skip_space(*text + where.position);
    if (!*next || !strchr(separators, *next))
        return NULL;
    *span = (struct span){*text, *text + where.position};
    *text = next + 1;
    return TAKE_PTR(value);
}

/* The last member of that name, as runtimes read it. `object` is at its brace. */
static struct span find_member(const char *object, const char *name)
{
    struct span found = {0}, span;

    for (const char *text = object + 1; text[-1] != '}';) {
        AUTO_JSON json_t *key = take_value(&text, ":", &span);
        AUTO_JSON json_t *value = key ? take_value(&text, ",}", &span) : NULL;

        if (!value || !json_is_string(key))
            break;
        if (strcmp(json_string_value(key), name) == 0)
            found = span;
    }
    return found;
}

/* The object that holds the last of `*path`, to which that is moved. NULL if there is none. */
static const char *find_parent(const char *text, const char *const **path)
{
    while (text && *(text = skip_space(text)) == '{') {
        if (!(*path)[1])
            return text;
        text = find_member(text, *(*path)++).start;
    }
    return NULL;
}

json_t *spec_text_get(const char *text, const char *const *path)
{
    const char *parent = find_parent(text, &path);
    const char *start = parent ? find_member(parent, *path).start : NULL;

    return start ? json_loads(start, ONE_VALUE, NULL) : NULL;
}

bool spec_text_set(char **text, const char *const *path, const json_t *value)
{
    const char *parent = find_parent(*text, &path);
    AUTO_FREE char *dumped = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    if (!parent || !dumped)
        return false;

    const struct span old = find_member(parent, *path);
    char *changed = old.start
                        ? xasprintf("%.*s%s%s", (int)(old.start - *text), *text, dumped, old.end)
                        : xasprintf("%.*s\"%s\":%s%s%s", (int)(parent + 1 - *text), *text, *path,
                                    dumped, *skip_space(parent + 1) == '}' ? "" : ",", parent + 1);

    free(TAKE(*text, changed));
    return true;
}

bool spec_text_set_strings(char **text, const char *const *path, const struct strings *strings)
{
    AUTO_JSON json_t *array = field_strings.write(strings);

    return spec_text_set(text, path, array);
}

int spec_text_read(const char *path, char **text, json_t **json, struct error *error)
{
    const int result = file_read_at(AT_FDCWD, path, MAX_SPEC_BYTES, text, NULL);
    json_error_t fault;

    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    *json = json_loads(*text, JSON_DECODE_INT_AS_REAL, &fault);
    return *json ? 0 : error_set(error, -EINVAL, "cannot read %s: %s", path, fault.text);
}

/* In place, since its owner and mode are the engine's choice. */
int spec_text_write(const char *path, const char *text, struct error *error)
{
    AUTO_CLOSE const int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    const int result = fd < 0 ? -errno : file_write_all(fd, text, strlen(text));

    return result < 0 ? error_errno(error, result, "cannot write %s", path) : 0;
}

struct strings spec_strings(const json_t *array)
{
    struct strings strings = {0};
    const json_t *item;
    size_t index;

    json_array_foreach(array, index, item)
        if (json_is_string(item))
            strings_add(&strings, json_string_value(item));
    return strings;
}

struct strings oci_environment(const json_t *process)
{
    return spec_strings(json_object_get(process, "env"));
}
