#include "platform/podman/files.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/process.h"
#include "base/program.h"
#include "platform/docker/container.h"

#define USUAL_RUN_ROOT "/run/containers/storage"

/* The start of `path` up to and with DRIVER, or NULL. The caller frees it. */
static char *driver_prefix(const char *id, const char *path)
{
    AUTO_FREE char *own = xasprintf("-containers/%s/userdata", id);
    const char *found = path && *path == '/' ? strstr(path, own) : NULL;

    return found ? xasprintf("%.*s", (int)(found - path), path) : NULL;
}

static char *storage_root(const char *id, const char *path)
{
    char *root = driver_prefix(id, path);

    if (root)
        *strrchr(root, '/') = '\0';
    return root;
}

bool podman_files_has_bundle(const char *id, const char *bundle)
{
    AUTO_FREE char *prefix = driver_prefix(id, bundle);

    return prefix && docker_is_id(id);
}

/* A transient store has its database there. */
static char *run_root(const char *id, const json_t *config)
{
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(config, "mounts"), index, mount)
        if (json_has_text(mount, "destination", "/run/.containerenv"))
            return storage_root(id, json_text(mount, "source"));
    return NULL;
}

static int read_record(const char *id, const char *bundle, const json_t *config, json_t **record,
                       struct error *error)
{
    AUTO_FREE char *program = program_sibling("egressctl-podman");
    AUTO_FREE char *root = storage_root(id, bundle);
    AUTO_FREE char *libpod = xasprintf("%s/libpod", root);
    AUTO_FREE char *transient = run_root(id, config);
    AUTO_FREE char *output = NULL;
    const int status = process_run(
        (const char *[]){program, id, root, libpod, transient ?: USUAL_RUN_ROOT, NULL}, &output);

    if (status < 0)
        return error_set(error, -EIO, "cannot read the container's labels with %s: %s", program,
                         strerror(-status));
    *record = status ? NULL : json_loads(output, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    if (!json_text(*record, "name"))
        return error_set(error, status ? -ENOENT : -EINVAL,
                         "cannot read the container's labels: %s",
                         status ? output : "the form of Podman's record is not known");
    return 0;
}

/* For one in another store. That takes no container's lock. */
static json_t *inspect_image(const char *image)
{
    AUTO_FREE char *output = NULL;

    if (process_run((const char *[]){"podman", "image", "inspect", image, NULL}, &output) != 0)
        return NULL;

    AUTO_JSON json_t *list = json_loads(output, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    return json_incref(json_array_get(list, 0));
}

/* The storage names each file of an image by "=" and its key in base64. */
static json_t *load_image(const char *id, const char *bundle, const char *image)
{
    AUTO_FREE char *prefix = driver_prefix(id, bundle);
    AUTO_FREE char *key = xasprintf("sha256:%s", image);
    AUTO_FREE char *name = base64_encode(key, strlen(key));
    AUTO_FREE char *path = xasprintf("%s-images/%s/=%s", prefix, image, name);

    return docker_is_id(image) ? container_facts_load(path) ?: inspect_image(image) : NULL;
}

int podman_files_read(const char *id, const char *bundle, const json_t *config,
                      struct container_facts *facts, struct error *error)
{
    AUTO_JSON json_t *record = NULL;

    /* An engine may have left it ignored, and then no child's status can be had. */
    signal(SIGCHLD, SIG_DFL);

    const int result = read_record(id, bundle, config, &record, error);
    const json_t *process = json_object_get(json_object_get(record, "spec"), "process");
    const char *image = json_text(record, "rootfsImageID") ?: "";

    if (result < 0)
        return result;
    facts->name = xstrdup(json_text(record, "name"));
    facts->directory = xstrdup(bundle);
    facts->labels = json_incref(json_object_get(record, "labels"));
    facts->environment = json_incref(json_object_get(process, "env"));
    facts->command = json_incref(json_object_get(record, "CreateCommand"));
    if (!container_facts_need_image(facts) || (!*image && json_text(record, "rootfs")))
        return 0;
    facts->image = load_image(id, bundle, image);
    return facts->image ? 0
                        : error_set(error, -EINVAL,
                                    "cannot read the configuration of the image %.12s, so its "
                                    "labels cannot be told from the container's",
                                    image);
}
