#include "platform/podman/network.h"

#include <unistd.h>

#include "api/directory_messages.h"
#include "base/alloc.h"
#include "platform/docker/container.h"

/* Podman mounts the owner's resolv.conf and hosts, from DRIVER-containers/ID/userdata/. */
static char *owner_of(const json_t *config, const char *destination)
{
    static const char marker[] = "-containers/";
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(config, "mounts"), index, mount) {
        const char *found = strstr(json_text(mount, "source") ?: "", marker);

        if (!found || !json_has_text(mount, "destination", destination))
            continue;

        AUTO_FREE char *id = xasprintf("%.*s", DOCKER_ID_LENGTH, found + strlen(marker));
        if (docker_is_id(id))
            return TAKE_PTR(id);
    }
    return NULL;
}

char *podman_network_owner(const json_t *config, const char *id)
{
    if (!json_has_text(json_object_get(config, "annotations"), "io.container.manager", "libpod") ||
        !docker_is_id(id) || access(NETAVARK_DIRECTORY, F_OK) < 0)
        return NULL;
    return owner_of(config, "/etc/resolv.conf") ?: owner_of(config, "/etc/hosts") ?: xstrdup(id);
}
