#include "base/http/library.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/library.h"

struct libcurl libcurl;

static int load(struct error *error)
{
    static const struct library_symbol symbols[] = {
#define SYMBOL(name) {"curl_" #name, (void **)&libcurl.name},
        LIBCURL_FUNCTIONS(SYMBOL)
#undef SYMBOL
    };
    static bool loaded;

    if (loaded)
        return 0;

    const int result =
        library_load("libcurl.so.4", "libcurl4", symbols, ARRAY_SIZE(symbols), error);
    if (result < 0)
        return result;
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
