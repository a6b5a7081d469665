#include "daemon/backend/backend.h"

#include "base/clock.h"

/* Listing sockets is slow, so a sandbox gets one pass in each interval. */
#define DOOM_INTERVAL_NS (50 * NS_PER_MS)
#define MAX_DOOMED 4096

void backend_wake(void *context)
{
    const struct backend *backend = context;

    backend->owner.wake(backend->owner.context);
}

struct backend *backend_new(const struct backend *common)
{
    struct backend *backend = xcalloc(1, common->ops->size);

    *backend = *common;
    backend->cgroup = -1;
    backend->later = (struct timer){.run = backend_wake, .context = backend};
    if (backend->ops->init)
        backend->ops->init(backend);
    return backend;
}

void backend_free(struct backend *backend, bool at_once)
{
    backend->ops->close(backend, at_once);
    timer_stop(&backend->later);
    ids_clear(&backend->doomed);
    free(backend);
}

void backend_doom(struct backend *backend, uint64_t cookie)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    const bool is_frequent = now - TAKE(backend->doomed_ns, now) < DOOM_INTERVAL_NS;

    if (backend->doomed.count < MAX_DOOMED)
        ids_add(&backend->doomed, cookie);
    timer_start(&backend->later, is_frequent ? DOOM_INTERVAL_NS : 0);
}

int backend_serve(struct backend *backend, const char *resolv_conf, struct error *error)
{
    const int result =
        backend->owner.serve(backend->owner.context, &backend->listeners, resolv_conf, error);

    backend->is_serving = result == 0;
    if (result < 0)
        dns_listeners_close(&backend->listeners);
    return result;
}

void backend_stop_serving(struct backend *backend)
{
    const bool was_serving = TAKE(backend->is_serving, false);

    backend->owner.stop_serving(backend->owner.context);
    if (was_serving)
        dns_listeners_close(&backend->listeners);
}
