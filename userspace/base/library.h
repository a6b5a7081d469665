/* Libraries that are loaded on first use, so that no command spends its start on them. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct library_symbol {
    const char *name;
    void **address;
};

/* Fills in each address. `package` is for the message. */
int library_load(const char *file, const char *package, const struct library_symbol *symbols,
                 size_t count, struct error *error);
