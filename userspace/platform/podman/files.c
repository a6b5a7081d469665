#include "platform/podman/files.h"

#include <glob.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/process.h"
#include "base/program.h"
#include "platform/docker/container.h"

#define USUAL_RUN_ROOT "/run/containers/storage"
#define USUAL_TMP_DIR "/run/libpod"
#define SETTINGS "{/usr/share,/etc,/root/.config}/containers/containers.conf{,.d/*.conf}"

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

/* A transient store has its SQLite database there, and its bolt one in `tmp_dir`. */
static char *run_root(const char *id, const json_t *config)
{
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(config, "mounts"), index, mount)
        if (json_has_text(mount, "destination", "/run/.containerenv"))
            return storage_root(id, json_text(mount, "source"));
    return NULL;
}

/* Only the database that has the container counts, so a place too many does no harm. */
static void add_configured(struct strings *directories, const char *pattern)
{
    CLEANUP(globfree) glob_t files = {0};
    char line[PATH_MAX], key[16], path[PATH_MAX];

    glob(pattern, GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO_FCLOSE FILE *file = fopen(files.gl_pathv[i], "re");

        while (file && fgets(line, sizeof(line), file))
            if (sscanf(line, " %15[a-z_] = %*[\"']%4095[^\"']", key, path) == 2 &&
                (strcmp(key, "static_dir") == 0 || strcmp(key, "tmp_dir") == 0))
                strings_add(directories, path);
    }
}

static int read_record(const char *id, const char *bundle, const json_t *config, json_t **record,
                       struct error *error)
{
    AUTO_FREE char *program = program_sibling("egressctl-podman");
    AUTO_FREE char *root = storage_root(id, bundle);
    AUTO_FREE char *transient = run_root(id, config);
    AUTO_FREE char *output = NULL;
    CLEANUP(strings_clear) struct strings words = {0};

    /* With no config, a command is waiting, and it may be a lockdown. */
    if (!config) {
        strings_add(&words, "timeout");
        strings_add(&words, "5");
    }
    strings_add(&words, program);
    strings_add(&words, id);
    strings_add(&words, root);
    strings_addf(&words, "%s/libpod", root);
    strings_add(&words, transient ?: USUAL_RUN_ROOT);
    strings_add(&words, USUAL_TMP_DIR);
    add_configured(&words, SETTINGS);
    add_configured(&words, getenv("CONTAINERS_CONF") ?: "");
    APPEND(words.items, words.count, NULL);

    const int status = process_run((const char *const *)words.items, &output);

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

char *podman_files_name(const char *id, const char *bundle)
{
    AUTO_JSON json_t *record = NULL;

    return read_record(id, bundle, NULL, &record, &(struct error){0}) == 0
               ? xstrdup(json_text(record, "name"))
               : NULL;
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
static json_t *load_image(const char *id, const char *bundle, const char *image, bool *is_there)
{
    AUTO_FREE char *prefix = driver_prefix(id, bundle);
    AUTO_FREE char *key = xasprintf("sha256:%s", image);
    AUTO_FREE char *name = base64_encode(key, strlen(key));
    AUTO_FREE char *path = xasprintf("%s-images/%s/=%s", prefix, image, name);

    *is_there = access(path, F_OK) == 0;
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

    bool is_there;

    facts->image = load_image(id, bundle, image, &is_there);
    if (!facts->image && !is_there)
        return container_facts_do_without_image(facts, image, error);
    return facts->image ? 0
                        : error_set(error, -EINVAL,
                                    "cannot read the configuration of the image %.12s, so its "
                                    "labels cannot be told from the container's",
                                    image);
}
