#include "workers/dns/library.h"

#include "base/cleanup.h"
#include "base/library.h"

static struct libldns functions;
static bool loaded;

int libldns_load(struct error *error)
{
    static const struct library_symbol symbols[] = {
#define SYMBOL(name) {"ldns_" #name, (void **)&functions.name},
        LIBLDNS_FUNCTIONS(SYMBOL)
#undef SYMBOL
    };
    const int result =
        loaded ? 0 : library_load("libldns.so.3", "libldns3", symbols, ARRAY_SIZE(symbols), error);

    loaded = result == 0;
    return result;
}

const struct libldns *libldns(void)
{
    struct error error;

    if (!loaded && libldns_load(&error) < 0) {
        log_message("%s", error.text);
        abort();
    }
    return &functions;
}
