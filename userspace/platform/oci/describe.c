#include "platform/oci/describe.h"

#include "base/alloc.h"
#include "platform/docker/container.h"
#include "platform/docker/files.h"
#include "platform/podman/files.h"
#include "platform/podman/network.h"
#include "policy/hosts.h"

/* The bundle's path has containerd's namespace, which is "moby" unless dockerd is told another. */
static bool is_dockers(const char *id, const char *bundle, const json_t *spec)
{
    return docker_is_id(id) && !podman_files_has_bundle(id, bundle) &&
           (!spec || strstr(bundle, "/moby") || docker_files_has_record(id, bundle, spec));
}

/* A bundle that no engine has made comes from no image, so all of it is its author's. */
static int read_bundle_alone(const char *id, const char *bundle, const json_t *spec,
                             struct container_facts *facts, struct error *error)
{
    facts->environment = json_incref(json_object_get(json_object_get(spec, "process"), "env"));

    const char *picked = container_facts_variable(facts, POLICY_VARIABLE).value;

    if (picked && *picked && (docker_is_id(id) || strstr(bundle, "/io.containerd.runtime.")))
        return error_set(error, -ENOTSUP,
                         "the container has " POLICY_VARIABLE
                         ", and only under Docker or Podman is "
                         "it known whether its image set that; give it a runtime entry of its own");
    return 0;
}

/* The path tells the engine. Podman 4 lets an image write annotations, so those only excuse CRI-O.
 */
int oci_read_facts(const char *id, const char *bundle, const json_t *spec,
                   struct container_facts *facts, struct error *error)
{
    if (is_dockers(id, bundle, spec))
        return docker_files_read(id, bundle, spec, facts, error);
    if (podman_files_has_bundle(id, bundle)) {
        const int result = podman_files_read(id, bundle, spec, facts, error);

        if (result != -ENOENT ||
            !json_has_text(json_object_get(spec, "annotations"), "io.container.manager", "cri-o"))
            return result;
    }
    return read_bundle_alone(id, bundle, spec, facts, error);
}

/* A Dockerfile's frontend can choose a step's id, which must get it no container's state or name.
 */
void oci_describe_step(const char *bundle, struct sandbox_config *config)
{
    if (string_abbreviates_id(config->container, config->container))
        string_set(&config->container, NULL);
    free(TAKE(config->workload, xasprintf("step:%s", bundle)));
    string_set(&config->workload_path, bundle);
    string_set(&config->docker_socket, NULL);
}

/* The engine chooses the id and the bundle, so an image has no say in whose state it gets. */
void oci_describe(const char *id, const char *bundle, const json_t *spec,
                  const struct container_facts *facts, struct sandbox_config *config)
{
    AUTO_FREE char *prefix = TAKE_PTR(config->name);
    const char *socket;

    config->kind = KIND_CONTAINER;
    config->name = xasprintf("%s%s%.*s", prefix ?: "", prefix ? "-" : "",
                             docker_is_id(id) ? 12 : (int)strlen(id), id);
    /* Docker makes a bundle for each start. */
    config->workload_path = xstrdup(facts->directory ?: bundle);
    container_facts_label_config(facts, config);
    if (!is_dockers(id, bundle, spec))
        config->podman_network = podman_network_owner(spec, id);
    else if (docker_socket(&socket, &(struct error){0}) == 0)
        config->docker_socket = xstrdup(socket);
}

/*
 * Docker and Podman write a container's own hosts file afresh for each start, in a directory that
 * is named for it. Any other may hold what a workload wrote, unless it is the host's, read-only.
 */
static bool is_operators(const json_t *mount, const char *id)
{
    AUTO_FREE char *directory = xasprintf("containers/%s/", id);
    const char *source = json_text(mount, "source");
    const json_t *option;
    size_t index;

    json_array_foreach(json_object_get(mount, "options"), index, option)
        if (string_equal(json_string_value(option), "ro") && strcmp(source, HOSTS_PATH) == 0)
            return true;
    return docker_is_id(id) && strstr(source, directory);
}

void oci_describe_hosts(const char *id, const json_t *spec, const struct policy *policy,
                        struct sandbox_config *config)
{
    const json_t *mount, *last = NULL;
    size_t index;

    json_array_foreach(json_object_get(spec, "mounts"), index, mount)
        if (json_has_text(mount, "destination", HOSTS_PATH) && json_text(mount, "source"))
            last = mount;
    string_set(&config->hosts_file, json_text(last, "source"));
    if (last && is_operators(last, id))
        hosts_read(config->hosts_file, &config->hosts, NULL);
    policy_trim_hosts(policy, &config->hosts);
}
