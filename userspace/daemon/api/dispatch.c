#include "daemon/api/dispatch.h"

#include "daemon/api/access.h"
#include "daemon/lifecycle.h"

/* A smaller body is read in less time than it takes to step off the loop. */
#define SMALL_BODY_BYTES 4096

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

static int handle(const struct route *route, struct call *call)
{
    if (!route->is_urgent)
        lifecycle_notice_removals();
    if (route->sandbox == SANDBOX_UNNEEDED)
        return route->handle(call);

    /* While this waits, the name may pass to the workload's next sandbox. */
    for (;;) {
        const bool locks = route->sandbox == SANDBOX_LOCKED;
        struct sandbox *found;
        const int failure = access_find_sandbox(call, &found);

        if (failure < 0)
            return failure;
        call->sandbox = locks ? sandbox_lock(found) : sandbox_hold(found);
        if (!call->sandbox)
            continue;

        const int result = route->handle(call);
        const bool has_passed = result == -ESTALE && found->phase == SANDBOX_ENDED;

        (locks ? sandbox_unlock : sandbox_release)(found);
        if (!has_passed)
            return result;
    }
}

int dispatch_call(const struct route *route, struct call *call, struct evbuffer *input)
{
    CLEANUP(evbuffer_freep) struct evbuffer *bytes = evbuffer_new();
    void *body = NULL;

    evbuffer_add_buffer(bytes, input);

    const bool is_small = evbuffer_get_length(bytes) <= SMALL_BODY_BYTES;
    const bool is_members = call->by.uid != 0;
    int result = access_check(route, call, evbuffer_get_length(bytes));

    if (result < 0)
        return result;
    result = is_small ? routes_read_body(route, is_members, bytes, &body, &call->error)
                      : OFF_LOOP(routes_read_body(route, is_members, bytes, &body, &call->error));
    call->body = body;
    if (result == 0)
        result = handle(route, call);
    access_hide_sources(call);
    if (is_small)
        routes_free_body(route, body);
    else
        OFF_LOOP(routes_free_body(route, body));
    return result;
}
