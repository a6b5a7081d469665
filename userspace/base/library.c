#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>

int library_load(const char *file, const char *package, const struct library_symbol *symbols,
                 size_t count, struct error *error)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);

    if (!library)
        return error_set(error, -ELIBACC, "cannot load %s (the package %s): %s", file, package,
                         dlerror());
    for (size_t i = 0; i < count; i++) {
        *symbols[i].address = dlsym(library, symbols[i].name);
        if (!*symbols[i].address)
            return error_set(error, -ELIBBAD, "%s lacks %s", file, symbols[i].name);
    }
    return 0;
}
