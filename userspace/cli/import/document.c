#include "cli/import/document.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"

#define EXIT_BAD_TOML 3

int document_read_json(const char *text, json_t **value, struct error *error)
{
    json_error_t fault;

    *value = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    if (!*value)
        return error_set(error, -EINVAL, "line %d is not valid JSON: %s", fault.line, fault.text);
    return 0;
}

/* Debian has no TOML library for C, and Python has one built in. */
int document_read_toml(const char *text, json_t **value, struct error *error)
{
    static const char converter[] =
        "import json, sys\n"
        "if sys.version_info >= (3, 11): import tomllib\n"
        "else: import tomli as tomllib\n"
        "text = open(sys.argv[1], 'rb').read().decode(errors='replace')\n"
        "try: print(json.dumps(tomllib.loads(text), default=str))\n"
        "except ValueError as e: print(e, end=''); sys.exit(3)\n";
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
    if (status != 0)
        return error_set(error, -ELIBACC,
                         "reading TOML needs python3: 3.11 or later, or one with python3-tomli");
    return document_read_json(output, value, error);
}
