#include "workers/relay/sessions.h"

#include <string.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/clock.h"

#define MAX_SESSIONS 32
#define VERIFIED_SECONDS 600 /* each resumption brings a new ticket, so it needs a limit */

struct entry {
    char *key;
    SSL_SESSION *session;
    uint64_t deadline_ns;
    UT_hash_handle hh;
};

static struct entry *entries; /* the oldest first */

static void drop(struct entry *entry)
{
    HASH_DEL(entries, entry);
    SSL_SESSION_free(entry->session);
    free(entry->key);
    free(entry);
}

void sessions_clear(void)
{
    struct entry *entry, *next;

    HASH_ITER(hh, entries, entry, next)
        drop(entry);
}

void sessions_keep(const char *key, const SSL_SESSION *session, bool is_fresh)
{
    struct entry *entry;

    HASH_FIND_STR(entries, key, entry);
    if (!entry && !is_fresh)
        return;
    if (!entry) {
        if (HASH_COUNT(entries) == MAX_SESSIONS)
            drop(entries);
        entry = xcalloc(1, sizeof(*entry));
        entry->key = xstrdup(key);
        HASH_ADD_KEYPTR(hh, entries, entry->key, strlen(entry->key), entry);
    }
    if (is_fresh)
        entry->deadline_ns = clock_deadline(VERIFIED_SECONDS);
    SSL_SESSION_free(entry->session);
    entry->session = SSL_SESSION_dup(session);
}

static bool is_current(const struct entry *entry)
{
    const X509 *peer = entry->session ? SSL_SESSION_get0_peer(entry->session) : NULL;

    return peer && clock_seconds_until(entry->deadline_ns) &&
           X509_cmp_current_time(X509_get0_notAfter(peer)) > 0;
}

void sessions_offer(const char *key, SSL *ssl)
{
    struct entry *entry;

    HASH_FIND_STR(entries, key, entry);
    if (!entry || !is_current(entry))
        return;

    /* A copy, since OpenSSL marks a session that has been used. */
    SSL_SESSION *copy = SSL_SESSION_dup(entry->session);
    SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
}
