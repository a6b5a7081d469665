#include "daemon/lookups/known_names.h"

#include "base/alloc.h"

#define KNOWN_MAX 1024

struct known_name *known_names_find(const struct known_name *table, const char *name)
{
    struct known_name *known;

    HASH_FIND_STR(table, name, known);
    return known;
}

static void forget_oldest(struct known_name **table)
{
    struct known_name *oldest = *table;

    HASH_DEL(*table, oldest);
    free(oldest);
}

bool known_names_add(struct known_name **table, const char *name)
{
    const size_t size = strlen(name) + 1;

    if (known_names_find(*table, name))
        return false;
    if (HASH_COUNT(*table) == KNOWN_MAX)
        forget_oldest(table);

    struct known_name *known = xcalloc(1, sizeof(*known) + size);

    memcpy(known->name, name, size);
    HASH_ADD_STR(*table, name, known);
    return true;
}

void known_names_clear(struct known_name **table)
{
    while (*table)
        forget_oldest(table);
}
