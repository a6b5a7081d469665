#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"
#include "cli/import/document.h"

#define EXIT_BAD_TOML 3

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

/* Python's parser takes time and memory that are quadratic in the parts of a dotted key. */
static bool is_too_deep(const char *text)
{
    int brackets = 0, dots = 0;

    for (const char *c = text; *c && brackets + dots <= DOCUMENT_MAX_DEPTH; c++) {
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
    }
    return brackets + dots > DOCUMENT_MAX_DEPTH;
}

/* Debian has no TOML library for C, and Python has one built in. */
static int convert(const char *text, json_t **value, struct error *error)
{
    static const char converter[] =
        "import json, sys\n"
        "if sys.version_info >= (3, 11): import tomllib\n"
        "else: import tomli as tomllib\n"
        "text = open(sys.argv[1], 'rb').read().decode(errors='replace')\n"
        "try: print(json.dumps(tomllib.loads(text), default=str))\n"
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
        return error_set(error, -EFBIG, "it is too large: TOML is read up to 16 MB");
    if (status != 0)
        return error_set(error, -ELIBACC,
                         "reading TOML needs python3: 3.11 or later, or one with python3-tomli");
    return document_read_json(output, value, error);
}

int document_read_toml(const char *text, json_t **value, struct error *error)
{
    if (is_too_deep(text))
        return error_set(error, -EINVAL, "it has " DOCUMENT_TOO_DEEP);
    return convert(text, value, error);
}
