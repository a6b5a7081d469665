#include "platform/podman/follower.h"

#include "api/client.h"
#include "base/alloc.h"
#include "platform/podman/aardvark.h"

struct podman_follower {
    struct aardvark_watch *watch;
    void (*failed)(int, const struct error *);
    struct strings expected;
    json_t *told; /* what the daemon has, by the container's id */
};

static int tell(struct podman_follower *follower, const struct aardvark_containers *containers,
                struct error *error)
{
    AUTO_JSON json_t *earlier = TAKE(follower->told, json_object());
    CLEANUP(strings_clear) struct strings ids = {0};
    bool has_changed = json_object_size(earlier) != containers->count;

    for (size_t i = 0; i < containers->count; i++) {
        const struct aardvark_container *container = &containers->items[i];
        json_t *described = fields_write(api_container_fields, &container->networks);

        strings_add(&ids, container->id);
        json_object_set_new(follower->told, container->id, described);
        if (json_equal(described, json_object_get(earlier, container->id)))
            continue;
        has_changed = true;

        const int result = DAEMON_CALL(NULL, error, "PUT", "directory/%s", container->id,
                                       api_container_fields, &container->networks);
        if (result < 0)
            return result;
    }

    const struct api_listing listing = {(char *)AARDVARK_DIRECTORY, ids};
    return has_changed
               ? DAEMON_CALL(NULL, error, "PUT", "directory", NULL, api_listing_fields, &listing)
               : 0;
}

static void update(void *context)
{
    struct podman_follower *follower = context;
    CLEANUP(aardvark_containers_clear) struct aardvark_containers containers = {0};
    struct error error;

    if (!aardvark_watch_read(follower->watch, &containers))
        return;
    for (size_t i = 0; i < follower->expected.count; i++)
        aardvark_container(&containers, follower->expected.items[i]);

    const int result = tell(follower, &containers, &error);
    if (result < 0)
        follower->failed(result, &error);
}

int podman_follower_open(struct event_base *loop, void (*failed)(int, const struct error *),
                         struct podman_follower **out, struct error *error)
{
    AUTO_FREE struct podman_follower *follower = xcalloc(1, sizeof(*follower));
    const int result = aardvark_watch_open(loop, update, follower, &follower->watch, error);

    if (result < 0)
        return result;
    follower->failed = failed;
    *out = TAKE_PTR(follower);
    return 0;
}

void podman_follower_expect(struct podman_follower *follower, const struct strings *containers)
{
    strings_clear(&follower->expected);
    follower->expected = strings_copy(containers);
    update(follower);
}
