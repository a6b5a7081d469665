#include "cli/output.h"

#include <string.h>

#include "api/client.h"
#include "api/errors.h"
#include "api/member.h"
#include "base/alloc.h"
#include "cli/command.h"
#include "events/text.h"

#define MAX_COLUMNS 16

int output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
    return EXIT_DONE;
}

static bool errors_are_json;

void output_errors_as_json(void)
{
    errors_are_json = true;
}

json_t *output_describe_error(int code, const char *message)
{
    struct error error;

    error_set(&error, code, "%s", message);
    return api_error_to_json(api_is_unanswered(code) ? -EAGAIN : code, &error);
}

void output_error(int code, const char *message)
{
    AUTO_JSON json_t *json = output_describe_error(code, message);

    if (errors_are_json)
        output_json(json);
}

void output_qualify(json_t *item, const char *key)
{
    /* The name service may be slow, and the trail has the same few users again and again. */
    static json_t *users;
    const uid_t uid = (uid_t)json_number_at(item, "member_uid");

    if (!uid || uid == getuid() || !json_text(item, key))
        return;

    AUTO_FREE char *number = xasprintf("%u", uid);

    users = users ?: json_object();
    if (!json_text(users, number)) {
        AUTO_FREE char *user = member_name(uid);

        json_object_set_new(users, number, text_to_json(user));
    }
    json_object_set_new(item, key,
                        json_sprintf("%s@%s", json_text(item, key), json_text(users, number)));
}

char *output_title(const json_t *item, const char *key)
{
    const char *name = json_text(item, key), *container = json_text(item, "container_name");
    AUTO_FREE char *both =
        name && container && strcmp(name, container) != 0 && !json_text(item, "pod")
            ? xasprintf("%s (%s)", name, container)
            : NULL;

    return text_escape(both ?: name);
}

const char *output_plural(long long count)
{
    return count == 1 ? "" : "s";
}

static char *cell_text(const json_t *cell)
{
    if (json_is_integer(cell))
        return xasprintf("%lld", json_integer_value(cell));
    return text_escape(json_string_value(cell));
}

void output_table(const json_t *rows, const char *indent)
{
    int widths[MAX_COLUMNS] = {0};
    const json_t *row;
    size_t index;

    json_array_foreach(rows, index, row) {
        for (size_t i = 0; i < json_array_size(row) && i < MAX_COLUMNS; i++) {
            AUTO_FREE char *text = cell_text(json_array_get(row, i));
            const int width = (int)strlen(text);

            widths[i] = width > widths[i] ? width : widths[i];
        }
    }
    json_array_foreach(rows, index, row) {
        fputs(indent, stdout);
        for (size_t i = 0; i < json_array_size(row) && i < MAX_COLUMNS; i++) {
            AUTO_FREE char *text = cell_text(json_array_get(row, i));

            printf("%-*s", i + 1 < json_array_size(row) ? widths[i] + 2 : 0, text);
        }
        putchar('\n');
    }
}
