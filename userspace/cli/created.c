#include "cli/created.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "base/process.h"
#include "model/store.h"
#include "platform/docker/container.h"
#include "platform/oci/call.h"
#include "platform/oci/oci.h"
#include "platform/podman/files.h"

/* {"status": ["created"]} */
#define DOCKER_CREATED "/containers/json?all=1&filters=%7B%22status%22:%5B%22created%22%5D%7D"

#define RENAME_MS 5000

/* Podman waits for ever for a container's lock. */
#define PODMAN "timeout", "15", "podman"

/* Engines start the default instance's sandboxes, and only root's. */
static bool may_ask_engines(void)
{
    return geteuid() == 0 && !paths_get()->is_private;
}

/* What the engine names is run as root, so it must be root's own. */
static const char *docker_of_root(void)
{
    const char *socket;
    struct stat status;

    return docker_socket(&socket, &(struct error){0}) == 0 && stat(socket, &status) == 0 &&
                   status.st_uid == 0
               ? socket
               : NULL;
}

/* Podman would set up its storage on a host that has never used it. */
static bool is_podman_in_use(void)
{
    return (access("/run/libpod", F_OK) == 0 ||
            access("/var/lib/containers/storage/libpod", F_OK) == 0) &&
           process_run((const char *[]){"sh", "-c", "command -v podman >/dev/null", NULL}, NULL) ==
               0;
}

static json_t *ask_podman(const char *const *arguments)
{
    AUTO_FREE char *output = NULL;

    return process_run(arguments, &output) == 0
               ? json_loads(output, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL)
               : NULL;
}

/* The runtime prints why it fails. */
static bool run_entry(const char *program, const json_t *options, const char *directory,
                      const char *id)
{
    CLEANUP(strings_clear) struct strings words = {0};
    AUTO_FREE char *unused = NULL;
    const json_t *option;
    size_t index;

    if (!program || oci_runtime_is_supported(program))
        return false;
    strings_add(&words, program);
    json_array_foreach(options, index, option)
        strings_add(&words, json_string_value(option) ?: "");
    strings_add(&words, OCI_REGISTER_VERB);
    strings_addf(&words, "--bundle=%s", directory);
    strings_add(&words, id);
    APPEND(words.items, words.count, NULL);
    return process_run((const char *const *)words.items, &unused) == 0;
}

/* Engines also take a few digits of an id, which a short name such as "db" can be by chance. */
static bool is_meant(const json_t *details, const char *word)
{
    const char *name = json_text(details, "Name"), *id = json_text(details, "Id");

    return name && docker_is_id(id) &&
           (container_name_is(name + (*name == '/'), word) || string_abbreviates_id(word, id));
}

static bool is_running(const json_t *details)
{
    return json_is_true(json_object_get(json_object_get(details, "State"), "Running"));
}

/* For a container that has its sandbox, under a name that it has lost. */
static bool correct_name(const char *id, const char *name)
{
    CLEANUP(container_identity_clear) struct api_relabel identity = {0};
    AUTO_JSON json_t *summary = NULL;
    struct error error;

    if (DAEMON_CALL(&summary, &error, "GET", "sandboxes/%s?brief=true", id,
                    .timeout_ms = RENAME_MS) < 0 ||
        fields_read(api_relabel_fields, summary, &identity, &error) < 0)
        return false;
    string_set(&identity.container_name, name + (*name == '/'));
    return DAEMON_CALL(NULL, &error, "POST", "sandboxes/%s/relabel", id, api_relabel_fields,
                       &identity, .timeout_ms = RENAME_MS) == 0;
}

static bool register_dockers(const char *socket, const char *word)
{
    AUTO_FREE char *path = xasprintf("/containers/%s/json", word);
    AUTO_JSON json_t *details = NULL;
    AUTO_JSON json_t *info = NULL;
    struct error error;

    if (docker_get(socket, path, &details, &error) < 0 || !is_meant(details, word))
        return false;
    if (correct_name(json_text(details, "Id"), json_text(details, "Name")))
        return true;
    if (is_running(details) || docker_get(socket, "/info", &info, &error) < 0)
        return false;

    const char *id = json_text(details, "Id");
    const json_t *entry =
        json_object_get(json_object_get(info, "Runtimes"),
                        json_text(json_object_get(details, "HostConfig"), "Runtime") ?: "");
    AUTO_FREE char *directory =
        xasprintf("%s/containers/%s", json_text(info, "DockerRootDir") ?: "", id);

    return run_entry(json_text(entry, "path"), json_object_get(entry, "runtimeArgs"), directory,
                     id);
}

/* It is a path, or a name from containers.conf. The caller frees the program. */
static char *find_podmans_runtime(const char *runtime)
{
    if (*runtime == '/' || oci_runtime_is_supported(runtime))
        return xstrdup(runtime);

    AUTO_JSON json_t *info =
        ask_podman((const char *[]){PODMAN, "--runtime", runtime, "info", "--format=json", NULL});
    const char *path =
        json_text(json_object_get(json_object_get(info, "host"), "ociRuntime"), "path");

    return path ? xstrdup(path) : NULL;
}

static bool register_podmans(const char *word)
{
    /* This one is silent about a container that is not there. */
    if (process_run((const char *[]){PODMAN, "container", "exists", "--", word, NULL}, NULL) != 0)
        return false;

    AUTO_JSON json_t *list =
        ask_podman((const char *[]){PODMAN, "container", "inspect", "--", word, NULL});
    const json_t *details = json_array_get(list, 0);
    const char *id = json_text(details, "Id"), *bundle = json_text(details, "StaticDir");

    if (!is_meant(details, word) || !podman_files_has_bundle(id, bundle))
        return false;
    if (correct_name(id, json_text(details, "Name")))
        return true;

    AUTO_FREE char *runtime = find_podmans_runtime(json_text(details, "OCIRuntime") ?: "runc");
    return !is_running(details) && run_entry(runtime, NULL, bundle, id);
}

void created_check_name(const char *word)
{
    CLEANUP(stored_sandboxes_clear) struct stored_sandboxes stored = {0};

    if (!may_ask_engines() || !is_podman_in_use() || store_load(&stored, &(struct error){0}) < 0)
        return;
    for (size_t i = 0; i < stored.count; i++) {
        const struct sandbox_config *config = &stored.items[i].config;

        if (!container_name_is(config->container_name, word) || !config->container ||
            !podman_files_has_bundle(config->container, config->workload_path))
            continue;

        AUTO_FREE char *name = podman_files_name(config->container, config->workload_path);

        if (name && strcmp(name, word) != 0)
            correct_name(config->container, name);
    }
}

int created_call(const struct api_call *call, json_t **reply, struct error *error)
{
    const bool names_sandbox = strncmp(call->path, "sandboxes/%s", strlen("sandboxes/%s")) == 0;

    if (names_sandbox)
        created_check_name(call->name);

    const int result = api_call(call, reply, error);

    if (result != -ENOENT || !names_sandbox || !may_ask_engines() || !docker_is_name(call->name))
        return result;

    /* Both are asked, so that a name which both have is ambiguous. */
    const char *socket = docker_of_root();
    const bool is_dockers = socket && register_dockers(socket, call->name);
    const bool is_podmans = is_podman_in_use() && register_podmans(call->name);

    return is_dockers || is_podmans ? api_call(call, reply, error) : result;
}

/* Its image may have set them, which its sandbox then tells. */
static bool may_be_selected(const json_t *container, const struct labels *labels)
{
    const json_t *own = json_object_get(container, "Labels");

    for (size_t i = 0; i < labels->count; i++) {
        const char *value = json_text(own, labels->items[i].key);

        /* One that it lacks may be its runtime entry's. */
        if (value && strcmp(value, labels->items[i].value) != 0)
            return false;
    }
    return docker_is_id(json_text(container, "Id"));
}

size_t created_register_labelled(const struct labels *labels)
{
    const char *socket = may_ask_engines() ? docker_of_root() : NULL;
    AUTO_JSON json_t *dockers = NULL;
    AUTO_JSON json_t *podmans = NULL;
    const json_t *each;
    size_t index, count = 0;

    if (socket)
        docker_get(socket, DOCKER_CREATED, &dockers, &(struct error){0});
    json_array_foreach(dockers, index, each)
        count += may_be_selected(each, labels) && register_dockers(socket, json_text(each, "Id"));
    if (may_ask_engines() && is_podman_in_use())
        podmans = ask_podman((const char *[]){PODMAN, "ps", "--all", "--filter=status=created",
                                              "--format=json", NULL});
    json_array_foreach(podmans, index, each)
        count += may_be_selected(each, labels) && register_podmans(json_text(each, "Id"));
    return count;
}
