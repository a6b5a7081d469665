#include "cli/output.h"

#include <string.h>

#include "api/errors.h"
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

void output_error(int code, const char *message)
{
    struct error error;
    AUTO_JSON json_t *json = api_error_to_json(error_set(&error, code, "%s", message), &error);

    if (errors_are_json)
        output_json(json);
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
