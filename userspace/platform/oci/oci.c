#include "platform/oci/oci.h"

#include "base/alloc.h"
#include "datapath/host.h"

bool oci_runtime_is_supported(const char *path)
{
    static const char *const programs[] = {"runc", "crun", "nvidia-container-runtime"};

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        if (strcmp(basename(path), programs[i]) == 0)
            return true;
    return false;
}

int oci_refuse_runtime(const char *runtime, struct error *error)
{
    return error_set(
        error, -ENOTSUP,
        "the runtime %s is not supported: use runc or crun, or 'attach --interface' for one with its own network stack, as gVisor and Kata have",
        runtime);
}

int oci_refuse_privileged(const char *container, struct error *error)
{
    return error_set(
        error, -EPERM,
        "the container %s is privileged or has CAP_SYS_ADMIN, so it could leave any sandbox",
        container);
}

void oci_identify(const char *id, struct sandbox_config *config)
{
    config->container = xstrdup(id);
    config->workload = xasprintf("container:%s", id);
}

/* As ID, libpod-ID and docker-ID.scope do, and BuildKit's system.slice:docker:ID. */
static bool names_container(const char *component, size_t length, const char *id)
{
    static const char scope[] = ".scope";
    const size_t id_length = strlen(id), suffix = strlen(scope);

    if (length > suffix && memcmp(component + length - suffix, scope, suffix) == 0)
        length -= suffix;
    if (length < id_length || memcmp(component + length - id_length, id, id_length) != 0)
        return false;
    return length == id_length || strchr("-:", component[length - id_length - 1]);
}

/*
 * The process may have moved to a cgroup below the container's, and a container with no cgroup of
 * its own is in the engine's. The id tells both.
 */
int oci_locate(const char *id, pid_t pid, struct sandbox_config *config, struct error *error)
{
    AUTO_FREE char *path = NULL;
    const int result = host_process_cgroup(pid, &path, error);

    if (result < 0)
        return result;

    const bool is_engines_own = string_abbreviates_id(id, id);
    char *found = NULL;

    /* A build's step could be called "docker", as the cgroup above all containers is. */
    for (char *slash = path, *end; *slash && !(found && is_engines_own); slash = end) {
        end = strchrnul(slash + 1, '/');
        if (names_container(slash + 1, (size_t)(end - slash - 1), id))
            found = end;
    }
    if (found) {
        *found = '\0';
        oci_identify(id, config);
        config->cgroup = TAKE_PTR(path);
        config->netns = xasprintf("/proc/%d/ns/net", pid);
        return 0;
    }
    return error_set(error, -ENOTSUP,
                     "the container %.12s has no cgroup v2 of its own: its process %d is in %s", id,
                     pid, path);
}
