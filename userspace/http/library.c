#include "http/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

#include "util/cleanup.h"

struct libcurl libcurl;

static int load(struct error *error)
{
    static const struct {
        const char *name;
        void **address;
    } symbols[] = {
#define SYMBOL(name) {"curl_" #name, (void **)&libcurl.name},
        LIBCURL_FUNCTIONS(SYMBOL)
#undef SYMBOL
    };
    static bool loaded;

    if (loaded)
        return 0;

    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return error_set(error, -ELIBACC, "cannot load libcurl (the package libcurl4): %s",
                         dlerror());
    for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
        *symbols[i].address = dlsym(library, symbols[i].name);
        if (!*symbols[i].address)
            return error_set(error, -ELIBBAD, "libcurl lacks %s", symbols[i].name);
    }
    if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(error, -ELIBBAD, "cannot initialise libcurl");
    loaded = true;
    return 0;
}

int libcurl_load(struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    const int result = load(error);
    pthread_mutex_unlock(&lock);
    return result;
}
