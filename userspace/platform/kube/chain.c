#include "platform/kube/chain.h"

#include <fcntl.h>
#include <glob.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/program.h"
#include "platform/kube/call.h"

#define NETWORKS "/etc/cni/net.d"
#define CHAINED NETWORKS "/00-egressctl.conflist"
#define PLUGINS "/opt/cni/bin"
#define MAX_PLUGIN_BYTES ((size_t)64 << 20)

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

/* A runtime takes the first file by name. */
static char *find_network(void)
{
    CLEANUP(globfree) glob_t found = {0};

    if (glob(NETWORKS "/*", 0, NULL, &found) != 0)
        return NULL;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i], *suffix = strrchr(path, '.');

        if (strcmp(path, CHAINED) != 0 &&
            (!strcmp(suffix, ".conflist") || !strcmp(suffix, ".conf") || !strcmp(suffix, ".json")))
            return xstrdup(path);
    }
    return NULL;
}

static json_t *chained(json_t *network)
{
    json_t *list =
        json_text(network, "type")
            ? json_pack("{s:s, s:s, s:[O]}", "cniVersion", json_text(network, "cniVersion"), "name",
                        json_text(network, "name"), "plugins", network)
            : json_incref(network);
    json_t *plugin = json_pack("{s:s, s:{s:b}}", "type", KUBE_PLUGIN, "capabilities",
                               KUBE_ANNOTATIONS_CAPABILITY, true);

    if (json_array_append_new(json_object_get(list, "plugins"), plugin) == 0)
        return list;
    json_decref(list);
    return NULL;
}

int kube_chain_update(struct error *error)
{
    AUTO_FREE char *path = find_network();

    if (!path)
        return error_set(error, -ENOENT, "there is no pod network in " NETWORKS " yet");
    if (strcmp(path, CHAINED) < 0)
        return error_set(error, -EEXIST, "%s sorts before " CHAINED ": rename it", path);

    AUTO_JSON json_t *network = json_load_file(path, 0, NULL);
    AUTO_JSON json_t *wanted = chained(network);
    AUTO_JSON json_t *present = json_load_file(CHAINED, 0, NULL);
    const char *version = json_text(wanted, "cniVersion");

    if (!version || strverscmp(version, "0.3.0") < 0)
        return error_set(error, -EINVAL, "%s is not a network of CNI 0.3.0 or later", path);
    if (json_equal(wanted, present))
        return 0;

    AUTO_FREE char *text = json_dumps(wanted, JSON_INDENT(2));
    const int result = text ? file_replace(CHAINED, text, strlen(text), 0600) : -ENOMEM;

    if (result < 0)
        return error_errno(error, result, "cannot write " CHAINED);
    log_message("chained the plugin to %s", path);
    return 0;
}

void kube_chain_remove(void)
{
    if (unlink(CHAINED) < 0 && errno != ENOENT)
        log_message("cannot remove " CHAINED ": %s", strerror(errno));
}
