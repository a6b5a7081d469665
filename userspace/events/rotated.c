#include "events/rotated.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* Names sort by age, and have more digits than any number or date that logrotate appends. */
#define DIGITS 16

char *rotated_name(const char *path, uint64_t first)
{
    return xasprintf("%s.%0*" PRIu64, path, DIGITS, first);
}

uint64_t rotated_first(const char *path, const char *name)
{
    const char *ending = name + strlen(path);

    if (*ending != '.' || strspn(ending + 1, "0123456789") != DIGITS)
        return 0;
    return strtoull(ending + 1, NULL, 10);
}

glob_t rotated_list(const char *prefix)
{
    AUTO_FREE char *pattern = xcalloc(strlen(prefix) + 1, 2);
    char *out = pattern;
    glob_t found = {0};

    for (; *prefix; prefix++) {
        if (strchr("*?[\\", *prefix))
            *out++ = '\\';
        *out++ = *prefix;
    }
    *out = '*';
    glob(pattern, 0, NULL, &found);
    return found;
}
