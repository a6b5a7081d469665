#include "platform/docker/files.h"

#include "base/alloc.h"
#include "platform/docker/container.h"

#define RECORD "config.v2.json"
#define BLOBS "io.containerd.content.v1.content/blobs/sha256"

/* Looks in each directory above `path`. The caller frees what it finds. */
static char *find_root_above(const char *path, const char *id)
{
    AUTO_FREE char *root = xstrdup(path && *path == '/' ? path : "");

    for (char *slash; (slash = strrchr(root, '/'));) {
        *slash = '\0';

        AUTO_FREE char *record = xasprintf("%s/containers/%s/" RECORD, root, id);
        if (access(record, F_OK) == 0)
            return TAKE_PTR(root);
    }
    return NULL;
}

/* Docker's data directory holds the container's /etc/hosts, and mostly its root file system. */
static char *find_root(const char *id, const char *bundle, const json_t *config)
{
    AUTO_FREE char *own = xasprintf("/containers/%s/", id);
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(config, "mounts"), index, mount) {
        const char *source = json_text(mount, "source") ?: "";
        char *root = strstr(source, own) ? find_root_above(source, id) : NULL;

        if (root)
            return root;
    }
    return find_root_above(config ? json_text(json_object_get(config, "root"), "path") : bundle, id)
               ?: find_root_above("/var/lib/docker/", id);
}

bool docker_files_has_record(const char *id, const char *bundle, const json_t *config)
{
    AUTO_FREE char *root = find_root(id, bundle, config);

    return root;
}

/* Sets `*is_there` if the file is, though it may be unreadable. */
static json_t *load_blob(const char *directory, const char *digest, bool *is_there)
{
    static const char algorithm[] = "sha256:";

    if (!digest || strncmp(digest, algorithm, strlen(algorithm)) != 0 ||
        !docker_is_id(digest + strlen(algorithm)))
        return NULL;

    AUTO_FREE char *path = xasprintf("%s/%s", directory, digest + strlen(algorithm));

    *is_there |= access(path, F_OK) == 0;
    return container_facts_load(path);
}

/* NULL if Go, which folds case and takes a long s for an s, could mean another member. */
static const json_t *get_only(const json_t *object, const char *key)
{
    const char *other;
    json_t *value;

    json_object_foreach((json_t *)object, other, value)
        if (strcmp(other, key) != 0 && strncasecmp(other, key, strcspn(key, "s")) == 0)
            return NULL;
    return json_object_get(object, key);
}

static json_t *load_by_manifest(const char *containerd_root, const char *digest, bool *is_there)
{
    AUTO_FREE char *blobs = xasprintf("%s/" BLOBS, containerd_root);
    AUTO_JSON json_t *manifest = load_blob(blobs, digest, is_there);

    return load_blob(blobs, json_string_value(get_only(get_only(manifest, "config"), "digest")),
                     is_there);
}

/* A file is named by the hash of its content, so any store that has it has the right one. */
static json_t *load_image(const char *root, const char *bundle, const json_t *record,
                          bool *is_there)
{
    const char *manifest = json_text(json_object_get(record, "ImageManifest"), "digest");
    AUTO_FREE char *classic =
        xasprintf("%s/image/%s/imagedb/content/sha256", root, json_text(record, "Driver") ?: "");
    /* A bundle's `work` links to ROOT/io.containerd.runtime.v2.task/moby/ID. */
    AUTO_FREE char *linked = xasprintf("%s/work/../../..", bundle);
    AUTO_FREE char *managed = xasprintf("%s/containerd/daemon", root);

    return load_blob(classic, json_text(record, "Image"), is_there) ?: load_by_manifest(linked, manifest, is_there)
               ?: load_by_manifest(managed, manifest, is_there)
                      ?: load_by_manifest("/var/lib/containerd", manifest, is_there);
}

/* The legacy builder names a step's image by its id, and keeps no log. An operator could do both.
 */
static bool looks_like_build_step(const char *directory, const json_t *record)
{
    if (!json_equal(json_object_get(json_object_get(record, "Config"), "Image"),
                    json_object_get(record, "Image")))
        return false;

    AUTO_FREE char *path = xasprintf("%s/hostconfig.json", directory);
    AUTO_JSON json_t *host = json_load_file(path, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);

    return !host || json_has_text(json_object_get(host, "LogConfig"), "Type", "none");
}

int docker_files_read(const char *id, const char *bundle, const json_t *config,
                      struct container_facts *facts, struct error *error)
{
    AUTO_FREE char *root = find_root(id, bundle, config);
    json_error_t fault;

    if (!root)
        return error_set(error, -ENOENT,
                         "cannot find Docker's containers/%.12s.../" RECORD
                         ", so the container's labels are not known",
                         id);
    facts->directory = xasprintf("%s/containers/%s", root, id);

    AUTO_FREE char *path = xasprintf("%s/" RECORD, facts->directory);
    AUTO_JSON json_t *record =
        json_load_file(path, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    const json_t *settings = json_object_get(record, "Config");
    const char *name = json_text(record, "Name");

    if (!name || !json_is_object(settings))
        return error_set(error, -EINVAL, "cannot read the container's labels from %s: %s", path,
                         record ? "its form is not known" : fault.text);
    facts->name = xstrdup(name + (*name == '/'));
    facts->labels = json_incref(json_object_get(settings, "Labels"));
    facts->environment = json_incref(json_object_get(settings, "Env"));
    facts->may_be_build_step = looks_like_build_step(facts->directory, record);
    if (!container_facts_need_image(facts) || json_has_text(record, "Image", ""))
        return 0;

    bool is_there = false;

    facts->image = load_image(root, bundle, record, &is_there);
    /* `docker rmi --force` leaves a stopped container able to start. */
    if (!is_there)
        return container_facts_do_without_image(facts, json_text(record, "Image") ?: "", error);
    return facts->image ? 0
                        : error_set(error, -EINVAL,
                                    "cannot read the configuration of the image %.19s, so its "
                                    "labels cannot be told from the container's",
                                    json_text(record, "Image") ?: "");
}
