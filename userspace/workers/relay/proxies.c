#include "workers/relay/proxies.h"

#include <openssl/evp.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/inet.h"
#include "base/proxy.h"
#include "base/strings.h"
#include "workers/relay/control.h"
#include "workers/relay/gate.h"

/* The daemon names a stand-in before it answers the lookup, so the word is on its way. */
#define STAND_IN_WAIT_MS 200

_Static_assert(PROXY_ENDPOINTS == RELAY_PROXY_ENDPOINTS, "they are copied whole");

struct stand_in {
    struct address address;
    char *name;
    UT_hash_handle hh;
};

static struct {
    struct relay_setup setup;
    char *authorizations[PROXY_USES], *no_proxy;
    struct stand_in *stand_ins;
} known;

static char *basic_authorization(const char *credentials)
{
    const size_t length = strlen(credentials);
    AUTO_FREE unsigned char *encoded = xcalloc(length / 3 + 2, 4);

    EVP_EncodeBlock(encoded, (const unsigned char *)credentials, (int)length);
    return length ? xasprintf("Basic %s", encoded) : NULL;
}

void proxies_configure(const struct relay_setup *setup, const char *const *texts)
{
    known.setup = *setup;
    string_set(&known.no_proxy, texts[SETUP_NO_PROXY]);
    for (size_t use = 0; use < PROXY_USES; use++)
        free(TAKE(known.authorizations[use], basic_authorization(texts[SETUP_CREDENTIALS + use])));
}

static struct stand_in *find_stand_in(const struct address *address)
{
    struct stand_in *found;

    HASH_FIND(hh, known.stand_ins, address, sizeof(*address), found);
    return found;
}

void proxies_add_stand_in(const struct address *address, const char *name)
{
    struct stand_in *entry = find_stand_in(address);

    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        entry->address = *address;
        HASH_ADD(hh, known.stand_ins, address, sizeof(*address), entry);
    }
    string_set(&entry->name, name);
}

/* NULL when the site is reached directly. */
static const char *host_for_proxy(const struct site *site)
{
    static struct inet_text literal;
    const struct address *address = &site->to.address;

    if (known.setup.proxies[PROXY_FOR_ALL].is_set && address_is_stand_in(address)) {
        while (!find_stand_in(address) && control_await(STAND_IN_WAIT_MS))
            continue;

        /* The address decides, since under an `opaque` rule the name on the wire is anything. */
        const struct stand_in *entry = find_stand_in(address);
        if (entry)
            return entry->name;
    }
    if (!site->asked_proxy || address_is_loopback(address))
        return NULL;

    /*
     * A name that has its real address is an exception, unless there are no stand-ins. And the
     * proxy must not be asked for one that was never looked up: an address rule admits any.
     */
    struct address named;
    const bool is_literal = inet_parse(site->name, &named) == 0;

    if (!is_literal && (site->asked_address || known.setup.proxies[PROXY_FOR_ALL].is_set))
        return NULL;
    literal = inet_format(address);
    if (proxy_is_bypassed(known.no_proxy, site->name))
        return NULL;
    return is_literal ? literal.text : site->name;
}

bool gate_find_proxy(const struct site *site, struct gate_proxy *proxy)
{
    const enum relay_proxy_use use =
        site->form == FORM_HTTP && known.setup.proxies[PROXY_FOR_HTTP].is_set ? PROXY_FOR_HTTP
                                                                              : PROXY_FOR_ALL;
    const char *host = known.setup.proxies[use].is_set ? host_for_proxy(site) : NULL;

    if (!host)
        return false;
    *proxy = (struct gate_proxy){.count = known.setup.proxies[use].count,
                                 .authorization = known.authorizations[use],
                                 .host = host};
    memcpy(proxy->endpoints, known.setup.proxies[use].endpoints, sizeof(proxy->endpoints));
    return true;
}
