#include "cli/import/document.h"

int document_read_json(const char *text, json_t **value, struct error *error)
{
    json_error_t fault;

    *value = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    if (!*value)
        return error_set(error, -EINVAL, "line %d is not valid JSON: %s", fault.line, fault.text);
    return 0;
}
