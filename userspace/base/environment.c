#include "base/environment.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

static const char *value_of(const char *entry, const char *name)
{
    const size_t length = strlen(name);

    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

const char *environment_get(const struct strings *environment, const char *name)
{
    const char *value = NULL;

    for (size_t i = environment->count; !value && i-- > 0;)
        value = value_of(environment->items[i], name);
    return value;
}

void environment_set(struct strings *environment, const char *name, const char *value)
{
    AUTO_FREE char *entry = value ? xasprintf("%s=%s", name, value) : NULL;
    size_t kept = 0;

    for (size_t i = 0; i < environment->count; i++) {
        char *old = environment->items[i];

        if (value_of(old, name)) {
            free(old);
            old = TAKE_PTR(entry);
        }
        if (old)
            environment->items[kept++] = old;
    }
    environment->count = kept;
    if (entry)
        strings_add(environment, entry);
}
