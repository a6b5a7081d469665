#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"
#include "cli/import/document.h"

#define EXIT_BAD_TOML 3
#define MAX_BYTES ((size_t)16 << 20)
#define TOO_LARGE "it is too large: TOML is read up to 16 MB"
#define MAX_CONTAINERS 250000

/* The last character of the string that starts at `c`, or of the text. */
static const char *string_end(const char *c)
{
    const char quotes[] = {*c, *c, *c, '\0'};
    const size_t width = strncmp(c, quotes, 3) == 0 ? 3 : 1;

    for (c += width; *c && strncmp(c, quotes, width) != 0; c++)
        c += *quotes == '"' && *c == '\\' && c[1];

    /* The text of a long string may end in quotes of its own. */
    return width == 3 || !*c ? c + strspn(c, quotes) - 1 : c;
}

/*
 * Python's parser takes time and memory that are quadratic in the parts of a dotted key, and a
 * kilobyte for each table, which two bytes can open. So both are counted before it runs.
 */
static int check_shape(const char *text, struct error *error)
{
    int brackets = 0, dots = 0, containers = 0;

    for (const char *c = text; *c; c++) {
        containers += *c == '[' || *c == '{' || *c == '.';
        if (*c == '"' || *c == '\'')
            c = string_end(c);
        else if (*c == '#')
            c = strchrnul(c, '\n') - 1;
        else if (*c == '[' || *c == '{')
            brackets++;
        else if (*c == ']' || *c == '}')
            brackets -= brackets > 0;
        else if (*c == '.')
            dots++;
        else if (strchr("=,\n", *c))
            dots = 0;
        if (brackets + dots > DOCUMENT_MAX_DEPTH)
            return error_set(error, -EINVAL, "it has " DOCUMENT_TOO_DEEP);
        if (containers > MAX_CONTAINERS)
            return error_set(error, -E2BIG, "it has more than 250,000 tables and arrays");
    }
    return 0;
}

/* Debian has no TOML library for C, and Python has one built in. */
static int convert(const char *text, json_t **value, struct error *error)
{
    static const char converter[] =
        "import json, sys\n"
        "if sys.version_info >= (3, 11): import tomllib\n"
        "else: import tomli as tomllib\n"
        "text = open(sys.argv[1], 'rb').read().decode(errors='replace')\n"
        "try: print(json.dumps(tomllib.loads(text, parse_float=str), default=str))\n"
        "except (ValueError, RecursionError, MemoryError) as e:\n"
        "    print(str(e) or 'out of memory', end=''); sys.exit(3)\n";
    AUTO_CLOSE const int input = memfd_create("toml", 0);
    const int result = input < 0 ? -errno : file_write_all(input, text, strlen(text));

    if (result < 0)
        return error_errno(error, result, "cannot pass the file to python3");

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", input);
    AUTO_FREE char *output = NULL;
    const int status =
        process_run((const char *[]){"python3", "-I", "-c", converter, path, NULL}, &output);

    if (status == EXIT_BAD_TOML)
        return error_set(error, -EINVAL, "it is not valid TOML: %s", output);
    if (status == -EFBIG)
        return error_set(error, -EFBIG, TOO_LARGE);
    if (status != 0)
        return error_set(error, -ELIBACC,
                         "reading TOML needs python3: 3.11 or later, or one with python3-tomli");
    return document_read_json(output, value, error);
}

int document_read_toml(const char *text, json_t **value, struct error *error)
{
    if (strlen(text) > MAX_BYTES)
        return error_set(error, -EFBIG, TOO_LARGE);

    const int result = check_shape(text, error);

    return result < 0 ? result : convert(text, value, error);
}
