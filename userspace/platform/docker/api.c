#include "platform/docker/api.h"

#include "base/alloc.h"
#include "base/http/http.h"
#include "events/text.h"
#include "platform/oci/oci.h"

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

pid_t docker_running_pid(const json_t *details)
{
    const json_t *state = json_object_get(details, "State");

    return json_is_true(json_object_get(state, "Running")) ? (pid_t)json_number_at(state, "Pid")
                                                           : 0;
}

const char *docker_start_time(const json_t *details)
{
    const char *time = json_text(json_object_get(details, "State"), "StartedAt");

    return time ? time : "";
}

int docker_locate(const json_t *details, json_t *spec, struct error *error)
{
    json_object_set_new(spec, "docker_started", json_string(docker_start_time(details)));
    return oci_locate(json_text(details, "Id"), docker_running_pid(details), spec, error);
}

/* -ENXIO for what the engine does not have. */
static int get(const char *socket, const char *url, json_t **reply, struct error *error)
{
    const struct http_request request = {
        .url = url, .unix_socket = socket, .timeout_ms = DOCKER_TIMEOUT_MS};
    CLEANUP(http_response_clear) struct http_response response = {0};
    struct error cause;

    if (http_call(&request, &response, &cause) < 0)
        return error_set(error, -EIO, "cannot reach Docker at %s: %s", socket, cause.text);

    AUTO_JSON json_t *body = json_loadb(response.body, response.size, 0, NULL);
    const char *message = json_text(body, "message");

    if (response.status != 200 || !body)
        return error_set(error, response.status == 404 && message ? -ENXIO : -EPROTO,
                         "Docker at %s answered with status %ld: %s", socket, response.status,
                         message ? message : "no message");
    *reply = TAKE_PTR(body);
    return 0;
}

static int check_runtime(const char *socket, const char *runtime, struct error *error)
{
    AUTO_JSON json_t *info = NULL;

    if (!runtime || !*runtime || strcmp(runtime, "runc") == 0 ||
        strcmp(runtime, "io.containerd.runc.v2") == 0)
        return 0;

    const int result = get(socket, DOCKER_URL "/info", &info, error);
    if (result < 0)
        return result;

    const json_t *entry = json_object_get(json_object_get(info, "Runtimes"), runtime);
    const char *path = json_text(entry, "path");

    /* Under our own wrapper, the daemon goes on to name the sandbox that it is in. */
    if (path && (oci_runtime_is_supported(path) || strcmp(basename(path), "egressctl") == 0))
        return 0;
    return oci_refuse_runtime(runtime, error);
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

static int check_container(const char *socket, const char *name, const json_t *details,
                           struct error *error)
{
    const json_t *host = json_object_get(details, "HostConfig");
    const char *status = json_text(json_object_get(details, "State"), "Status");

    if (!status || !docker_is_id(json_text(details, "Id")) || !json_text(details, "Name"))
        return error_set(error, -EPROTO, "what answers at %s is not Docker", socket);
    if (docker_running_pid(details) <= 0)
        return error_set(
            error, -ESRCH,
            "the container %s is not running (it is %s); 'egressctl oci-runtime' enforces one from its start",
            name, status);
    if (is_privileged(host))
        return oci_refuse_privileged(name, error);
    return check_runtime(socket, json_text(host, "Runtime"), error);
}

int docker_resolve(const char *container, json_t *spec, struct error *error)
{
    AUTO_JSON json_t *details = NULL;
    const char *socket = NULL;

    container += *container == '/';
    if (!*container || *container == '.' || container[strspn(container, NAME_CHARACTERS)])
        return error_set(
            error, -EINVAL,
            "--docker takes a container's name or id, of letters, digits, '_', '.' and '-'");

    AUTO_FREE char *url = xasprintf(DOCKER_URL "/containers/%s/json", container);
    int result = docker_socket(&socket, error);

    if (result == 0)
        result = get(socket, url, &details, error);
    if (result == -ENXIO)
        return error_set(error, result, "Docker has no container %s; 'docker ps' lists them",
                         container);
    if (result == 0)
        result = check_container(socket, container, details, error);
    if (result == 0)
        result = docker_locate(details, spec, error);
    if (result < 0)
        return result;

    const char *name = json_text(details, "Name");
    if (!json_object_get(spec, "name"))
        json_object_set_new(spec, "name", json_sprintf("%.128s", name + (*name == '/')));
    json_object_set_new(spec, "kind", json_string("docker"));
    json_object_set_new(spec, "docker_socket", text_to_json(socket));
    return 0;
}
