#include "platform/docker/container.h"

#include <ifaddrs.h>
#include <netdb.h>

#include "base/alloc.h"
#include "base/unix_http.h"
#include "platform/oci/oci.h"

#define MAX_KNOWN_NETWORKS 4096
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

int docker_socket(const char **path, struct error *error)
{
    static const char scheme[] = "unix://";
    const char *host = getenv("DOCKER_HOST");

    if (!host || !*host)
        host = "unix:///run/docker.sock";
    if (strncmp(host, scheme, strlen(scheme)) != 0 || host[strlen(scheme)] != '/')
        return error_set(
            error, -ENOTSUP,
            "DOCKER_HOST is %s, and only an engine on this host, at unix:///PATH, can be used",
            host);
    *path = host + strlen(scheme);
    return 0;
}

bool docker_is_id(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == DOCKER_ID_LENGTH && !text[DOCKER_ID_LENGTH];
}

bool docker_is_name(const char *text)
{
    return *text && *text != '.' && !text[strspn(text, NAME_CHARACTERS)];
}

static bool is_privileged(const json_t *host)
{
    const json_t *capability;
    size_t index;

    json_array_foreach(json_object_get(host, "CapAdd"), index, capability) {
        const char *name = json_string_value(capability);

        if (name && (strcasestr(name, "SYS_ADMIN") || strcasecmp(name, "ALL") == 0))
            return true;
    }
    return json_is_true(json_object_get(host, "Privileged"));
}

static void add_text(struct strings *strings, const json_t *text)
{
    const char *value = json_string_value(text);

    if (value && *value)
        strings_add(strings, value + (*value == '/'));
}

static void add_texts(struct strings *strings, const json_t *texts)
{
    const json_t *text;
    size_t index;

    json_array_foreach(texts, index, text)
        add_text(strings, text);
}

static void read_endpoints(const json_t *details, struct api_container *networks)
{
    const char *network;
    json_t *settings;

    json_object_foreach(json_object_get(json_object_get(details, "NetworkSettings"), "Networks"),
                        network, settings) {
        const char *id = json_text(settings, "NetworkID");

        /* Only user-defined networks have names. */
        if (!id || !*id || strcmp(network, "bridge") == 0 || strcmp(network, "host") == 0 ||
            strcmp(network, "none") == 0)
            continue;

        struct api_endpoint endpoint = {.network_id = xstrdup(id), .network = xstrdup(network)};

        add_text(&endpoint.addresses, json_object_get(settings, "IPAddress"));
        add_text(&endpoint.addresses, json_object_get(settings, "GlobalIPv6Address"));
        add_text(&endpoint.names, json_object_get(details, "Name"));
        add_texts(&endpoint.names, json_object_get(settings, "Aliases"));
        add_texts(&endpoint.names, json_object_get(settings, "DNSNames"));
        add_texts(&endpoint.links, json_object_get(settings, "Links"));
        APPEND(networks->endpoints.items, networks->endpoints.count, endpoint);
    }
}

bool docker_container_read(const char *socket, const json_t *details,
                           struct docker_container *container)
{
    static const char shared[] = "container:";
    const json_t *host = json_object_get(details, "HostConfig");
    const json_t *state = json_object_get(details, "State");
    const char *name = json_text(details, "Name"), *started = json_text(state, "StartedAt");
    const char *restart = json_text(json_object_get(host, "RestartPolicy"), "Name") ?: "";
    const char *mode = json_text(host, "NetworkMode") ?: "";

    if (!docker_is_id(json_text(details, "Id")) || !name || !started || !json_text(state, "Status"))
        return false;
    *container = (struct docker_container){
        .id = xstrdup(json_text(details, "Id")),
        .name = xstrdup(name + (*name == '/')),
        .status = xstrdup(json_text(state, "Status")),
        .runtime = xstrdup(json_text(host, "Runtime") ?: ""),
        .started = xstrdup(*started == '0' ? "" : started), /* in the year 0001 */
        .is_privileged = is_privileged(host),
        .has_restart_policy = *restart && strcmp(restart, "no") != 0,
        .has_host_network = strcmp(mode, "host") == 0,
        .has_default_bridge = json_object_get(
            json_object_get(json_object_get(details, "NetworkSettings"), "Networks"), "bridge"),
        .labels = json_incref(json_object_get(json_object_get(details, "Config"), "Labels")),
        .image = xstrdup(json_text(details, "Image") ?: ""),
        .networks.engine = xstrdup(socket),
    };
    if (json_is_true(json_object_get(state, "Running")))
        container->pid = (pid_t)json_number_at(state, "Pid");
    if (strncmp(mode, shared, strlen(shared)) == 0)
        container->networks.network_of = xstrdup(mode + strlen(shared));
    add_texts(&container->extra_hosts, json_object_get(host, "ExtraHosts"));
    read_endpoints(details, &container->networks);
    return true;
}

void docker_container_clear(struct docker_container *container)
{
    free(container->id);
    free(container->name);
    free(container->status);
    free(container->runtime);
    free(container->started);
    free(container->image);
    json_decref(container->labels);
    strings_clear(&container->extra_hosts);
    fields_clear(api_container_fields, &container->networks);
    *container = (struct docker_container){0};
}

int docker_get(const char *socket, const char *path, json_t **reply, struct error *error)
{
    AUTO_CLOSE const int fd = unix_http_connect(socket, DOCKER_TIMEOUT_MS);
    AUTO_FREE char *text = NULL;
    int status = fd < 0 ? fd : unix_http_send(fd, "GET", path, "", NULL);

    if (status == 0)
        status = unix_http_receive(fd, &text);
    if (status < 0)
        return error_set(error, -EIO, "cannot reach Docker at %s: %s", socket,
                         strerror(status == -EAGAIN ? ETIMEDOUT : -status));

    AUTO_JSON json_t *body = json_loads(text, JSON_ALLOW_NUL, NULL);
    const char *message = json_text(body, "message");

    if (status != 200 || !body)
        return error_set(error, status == 404 && message ? -ENXIO : -EPROTO,
                         "Docker at %s answered with status %d: %s", socket, status,
                         message ?: "no message");
    *reply = TAKE_PTR(body);
    return 0;
}

/* Returns 1, 0 or a negative errno. A network never changes in this, so the answer is kept. */
static int network_is_internal(const char *socket, const char *id)
{
    static json_t *known;

    known = known ?: json_object();
    if (!json_object_get(known, id)) {
        AUTO_FREE char *path = xasprintf("/networks/%s", id);
        AUTO_JSON json_t *network = NULL;
        struct error unused;
        const int result = docker_get(socket, path, &network, &unused);

        if (result < 0)
            return result;
        if (json_object_size(known) == MAX_KNOWN_NETWORKS)
            json_object_clear(known);
        json_object_set_new(known, id,
                            json_boolean(json_is_true(json_object_get(network, "Internal"))));
    }
    return json_is_true(json_object_get(known, id));
}

int docker_container_find_internal(const struct docker_container *container, bool *is_internal)
{
    const struct api_container *networks = &container->networks;
    int failure = 0;

    *is_internal = networks->endpoints.count && !container->has_default_bridge;
    for (size_t i = 0; *is_internal && i < networks->endpoints.count; i++) {
        const int result =
            network_is_internal(networks->engine, networks->endpoints.items[i].network_id);

        *is_internal = result != 0;
        failure = result < 0 ? result : failure;
    }
    return failure;
}

static int check_runtime(const char *socket, const char *runtime, struct error *error)
{
    AUTO_JSON json_t *info = NULL;

    if (!*runtime || strcmp(runtime, "runc") == 0 || strcmp(runtime, "io.containerd.runc.v2") == 0)
        return 0;

    const int result = docker_get(socket, "/info", &info, error);
    if (result < 0)
        return result;

    const json_t *entry = json_object_get(json_object_get(info, "Runtimes"), runtime);
    const char *path = json_text(entry, "path");

    /* Under our own wrapper, the daemon goes on to name the sandbox that it is in. */
    if (path && (oci_runtime_is_supported(path) || strcmp(basename(path), "egressctl") == 0))
        return 0;
    return oci_refuse_runtime(runtime, error);
}

int docker_container_check(const struct docker_container *container, struct error *error)
{
    if (container->is_privileged)
        return oci_refuse_privileged(container->name, error);
    if (container->has_restart_policy)
        return error_set(
            error, -EPERM,
            "the container %s has a restart policy, so by exiting it can run unfiltered for a moment; start it under 'egressctl oci-runtime', or run 'docker update --restart no %s'",
            container->name, container->name);
    return check_runtime(container->networks.engine, container->runtime, error);
}

/* `host-gateway` stands for the host's addresses on the default bridge. */
static void add_gateways(const char *socket, const char *name, struct hosts *hosts)
{
    AUTO_JSON json_t *bridge = NULL;
    struct ifaddrs *all;
    struct error unused;
    char text[NI_MAXHOST];

    if (docker_get(socket, "/networks/bridge", &bridge, &unused) < 0 || getifaddrs(&all) < 0)
        return;

    const char *device =
        json_text(json_object_get(bridge, "Options"), "com.docker.network.bridge.name");

    /* The answer has a gateway too, but not after the engine's very first start. */
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_addr && string_equal(each->ifa_name, device) &&
            getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof(text), NULL, 0,
                        NI_NUMERICHOST) == 0)
            hosts_add(hosts, name, text);
    freeifaddrs(all);
}

static void add_own_hosts(const struct docker_container *container, struct hosts *hosts)
{
    struct stat status;

    if (container->has_host_network && hosts_read(HOSTS_PATH, hosts, &status) == 0 &&
        !hosts_file_is_roots(&status))
        hosts_clear(hosts);
    for (size_t i = 0; i < container->extra_hosts.count; i++) {
        AUTO_FREE char *name = xstrdup(container->extra_hosts.items[i]);
        char *address = name;

        strsep(&address, ":");
        if (string_equal(address, "host-gateway"))
            add_gateways(container->networks.engine, name, hosts);
        else
            hosts_add(hosts, name, address);
    }
}

void docker_container_hosts(const struct docker_container *container, struct hosts *hosts)
{
    const struct api_container *networks = &container->networks;

    if (!docker_is_id(networks->network_of)) {
        add_own_hosts(container, hosts);
        return;
    }

    /* It has the hosts file of the container whose network it uses. */
    CLEANUP(docker_container_clear) struct docker_container owner = {0};
    AUTO_FREE char *path = xasprintf("/containers/%s/json", networks->network_of);
    AUTO_JSON json_t *details = NULL;
    struct error unused;

    if (docker_get(networks->engine, path, &details, &unused) == 0 &&
        docker_container_read(networks->engine, details, &owner))
        add_own_hosts(&owner, hosts);
}

int docker_container_facts(const struct docker_container *container, struct container_facts *facts,
                           struct error *error)
{
    AUTO_FREE char *path = xasprintf("/images/%s/json", container->image ?: "");
    const int result = json_object_size(container->labels) && container->image && *container->image
                           ? docker_get(container->networks.engine, path, &facts->image, error)
                           : 0;

    facts->name = xstrdup(container->name);
    facts->labels = json_incref(container->labels);
    facts->is_image_unknown = result < 0;
    return result;
}

static void warn_of_choices(const struct container_facts *facts)
{
    static const char *const keys[] = {POLICY_LABEL, CEILING_LABEL, LEASE_LABEL};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (container_facts_label(facts, keys[i]).value)
            log_message("warning: the label %s counts only under 'egressctl oci-runtime'", keys[i]);
}

static int inspect(const char *name, struct docker_container *container, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/containers/%s/json", name);
    AUTO_JSON json_t *details = NULL;
    const char *socket = NULL;
    int result = docker_socket(&socket, error);

    if (result == 0)
        result = docker_get(socket, path, &details, error);
    if (result == -ENXIO)
        return error_set(error, result, "Docker has no container %s; 'docker ps' lists them", name);
    if (result < 0)
        return result;
    if (!docker_container_read(socket, details, container))
        return error_set(error, -EPROTO, "what answers at %s is not Docker", socket);
    if (container->pid <= 0)
        return error_set(
            error, -ESRCH,
            "the container %s is not running (it is %s); 'egressctl oci-runtime' enforces one from its start",
            name, container->status);
    return docker_container_check(container, error);
}

int docker_resolve(const char *name, struct sandbox_config *config, struct error *error)
{
    CLEANUP(docker_container_clear) struct docker_container container = {0};
    CLEANUP(container_facts_clear) struct container_facts facts = {0};

    name += *name == '/';
    if (!docker_is_name(name))
        return error_set(
            error, -EINVAL,
            "--docker takes a container's name or id, of letters, digits, '_', '.' and '-'");

    int result = inspect(name, &container, error);
    if (result == 0)
        result = oci_locate(container.id, container.pid, config, error);
    if (result < 0)
        return result;
    /* It runs already, so nothing is gained by leaving it unfiltered. */
    if (docker_container_facts(&container, &facts, error) < 0)
        log_message(
            "warning: its labels select it only for a lockdown, since its image cannot be read");
    warn_of_choices(&facts);
    container_facts_label_config(&facts, config);
    if (!config->name)
        config->name = xasprintf("%.128s", container.name);
    config->kind = KIND_DOCKER;
    docker_container_hosts(&container, &config->hosts);
    string_set(&config->docker_socket, container.networks.engine);
    string_set(&config->docker_name, container.name);
    string_set(&config->docker_started, container.started);
    return 0;
}
