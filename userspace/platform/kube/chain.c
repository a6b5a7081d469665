#include "platform/kube/chain.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/program.h"
#include "platform/kube/call.h"
#include "platform/kube/conflist.h"

#define PLUGINS "/opt/cni/bin"
#define MAX_PLUGIN_BYTES ((size_t)64 << 20)

/* A network that allows no other file would undo each repair at once, for ever. */
#define MAX_REPAIRS 3
#define REPAIR_PERIOD_SECONDS 600

struct network {
    char *path;
    json_t *written; /* as its file has it */
    json_t *list;    /* with no trace of the copy, which its owner may have taken for the network */
};

int kube_chain_install_plugin(struct error *error)
{
    AUTO_FREE char *source = program_sibling(KUBE_PLUGIN);
    AUTO_FREE char *program = NULL;
    size_t size = 0;
    int result = file_read_at(AT_FDCWD, source, MAX_PLUGIN_BYTES, &program, &size);

    if (result == 0)
        result = file_replace(PLUGINS "/" KUBE_PLUGIN, program, size, 0755);
    return result < 0 ? error_errno(error, result, "cannot copy %s to " PLUGINS, source) : 0;
}

static void network_clear(struct network *network)
{
    free(network->path);
    json_decref(network->written);
    json_decref(network->list);
}

static bool has_suffix(const char *path, const char *suffix)
{
    return strcmp(strrchr(basename(path), '.') ?: "", suffix) == 0;
}

/* A runtime takes the first file by name. */
static char *find_network(const char *directory, const char *after)
{
    AUTO_FREE char *pattern = xasprintf("%s/*", directory);
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, 0, NULL, &found) != 0)
        return NULL;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];

        if (strcmp(path, after) > 0 && strcmp(basename(path), KUBE_CHAINED) != 0 &&
            (has_suffix(path, ".conflist") || has_suffix(path, ".conf") ||
             has_suffix(path, ".json")))
            return xstrdup(path);
    }
    return NULL;
}

static json_t *load(const char *path)
{
    AUTO_JSON json_t *file = json_load_file(path, 0, NULL);

    return kube_conflist_of(file);
}

static int read_network(const char *directory, const char *after, struct network *network,
                        struct error *error)
{
    network->path = find_network(directory, after);
    if (!network->path)
        return error_set(error, -ENOENT, "there is no pod network in %s yet", directory);
    network->written = load(network->path);
    network->list = json_deep_copy(network->written);
    kube_conflist_unchain(network->list);
    if (!json_array_size(json_object_get(network->list, "plugins")) ||
        strverscmp(json_text(network->list, "cniVersion") ?: "", "0.3.0") < 0)
        return error_set(error, -EINVAL, "%s is not a network of CNI 0.3.0 or later",
                         network->path);
    return 0;
}

static int read_first_network(const char *directory, struct network *network, struct error *error)
{
    CLEANUP(network_clear) struct network next = {0};
    int result = read_network(directory, "", network, error);

    if (result < 0 || !kube_conflist_delegates_to_copy(network->list))
        return result;
    result = read_network(directory, network->path, &next, error);
    if (result == 0)
        kube_conflist_redelegate(network->list, next.path, next.list);
    return result;
}

static int store(const char *path, const json_t *json, mode_t mode, struct error *error)
{
    AUTO_FREE char *text = json_dumps(json, JSON_INDENT(2));
    const int result = text ? file_replace(path, text, strlen(text), mode) : -ENOMEM;

    return result < 0 ? error_errno(error, result, "cannot write %s", path) : 0;
}

static bool may_repair(struct kube_chain *chain, time_t now)
{
    if (!chain->repairs || now - chain->first_repair >= REPAIR_PERIOD_SECONDS) {
        chain->repairs = 0;
        chain->first_repair = now;
    }
    return ++chain->repairs <= MAX_REPAIRS;
}

int kube_chain_update(struct kube_chain *chain, time_t now, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/" KUBE_CHAINED, chain->directory);
    CLEANUP(network_clear) struct network network = {0};
    int result = read_first_network(chain->directory, &network, error);

    if (result < 0)
        return result;
    if (strcmp(network.path, path) < 0)
        return error_set(error, -EEXIST, "%s sorts before %s: rename it", network.path, path);

    AUTO_JSON json_t *present = load(path);
    AUTO_JSON json_t *merged = kube_conflist_merge(network.list, present);
    const bool was_unreadable = chain->was_unreadable;

    /* Some installers write in place, so give one the time to finish. */
    chain->was_unreadable = !present && access(path, F_OK) == 0;
    if (chain->was_unreadable && !was_unreadable)
        return error_set(error, -EAGAIN, "%s is not a network at the moment", path);

    if (!kube_conflist_is_current(present, merged)) {
        if (chain->is_written && !kube_conflist_is_chained(present) && !may_repair(chain, now)) {
            if (!TAKE(chain->has_yielded, true))
                log_message("another program keeps removing the plugin from %s, as Cilium does "
                            "with cni.exclusive, so only the wait container holds new pods",
                            path);
            return 0;
        }
        result = store(path, merged, 0600, error);
        if (result < 0)
            return result;
        log_message("chained the plugin to %s", network.path);
    }
    chain->is_written = true;
    chain->was_unreadable = false;
    return 0;
}

/* Only a file that ends in .conflist can hold several plugins. */
static int hand_back(const struct network *network, const json_t *list, struct error *error)
{
    const json_t *plugins = json_object_get(list, "plugins");
    struct stat status;

    if (stat(network->path, &status) < 0)
        return error_errno(error, -errno, "cannot read %s", network->path);

    const mode_t mode = status.st_mode & ACCESSPERMS;
    if (has_suffix(network->path, ".conflist"))
        return store(network->path, list, mode, error);
    if (json_array_size(plugins) == 1)
        return store(network->path, json_array_get(plugins, 0), mode, error);

    AUTO_FREE char *path = xasprintf(
        "%.*s.conflist", (int)(strrchr(network->path, '.') - network->path), network->path);
    const int result = store(path, list, mode, error);

    if (result == 0 && unlink(network->path) < 0)
        return error_errno(error, -errno, "cannot remove %s", network->path);
    return result;
}

int kube_chain_remove(const char *directory, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/" KUBE_CHAINED, directory);
    AUTO_JSON json_t *present = load(path);
    CLEANUP(network_clear) struct network network = {0};
    int result = read_first_network(directory, &network, error);

    if (result < 0 && present) {
        /* Under this name no runtime reads it. */
        AUTO_FREE char *saved = xasprintf("%s.removed", path);

        log_message("%s, so the other plugins of the chain are left in %s", error->text, saved);
        kube_conflist_unchain(present);
        result = store(saved, present, 0600, error);
    } else if (result == 0) {
        AUTO_JSON json_t *merged = kube_conflist_merge(network.list, present);

        kube_conflist_unchain(merged);
        if (!json_equal(merged, network.written)) {
            log_message("moving what others changed in %s to %s", path, network.path);
            result = hand_back(&network, merged, error);
        }
    } else {
        result = 0;
    }
    if (result == 0 && unlink(path) < 0 && errno != ENOENT)
        return error_errno(error, -errno, "cannot remove %s", path);
    return result;
}
