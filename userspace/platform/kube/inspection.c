#include "platform/kube/inspection.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/program.h"
#include "base/secret_read.h"
#include "platform/kube/node.h"
#include "platform/kube/secrets.h"
#include "platform/kube/volume.h"
#include "platform/trust/trust.h"
#include "platform/trust/variables.h"
#include "policy/secrets.h"

#define MAX_PROGRAM_BYTES (2 << 20)

static char *read_upstream(const struct kube_node *node)
{
    const json_t *configmap =
        kube_mirror_find(&node->configmaps, node->configmaps.namespace, KUBE_UPSTREAM);

    return certificates_filter(json_text(json_object_get(configmap, "data"), KUBE_UPSTREAM_KEY)
                                   ?: "");
}

void kube_inspection_describe(const struct kube_node *node, const json_t *pod,
                              struct sandbox_config *config)
{
    AUTO_JSON json_t *note = kube_pod_placeholders(pod);
    AUTO_FREE char *upstream = read_upstream(node);
    const char *name;
    json_t *placeholder;

    if (!kube_pod_trusts(pod))
        return;
    if (*upstream)
        config->relay.upstream_ca = TAKE_PTR(upstream);
    json_object_foreach(json_object_get(note, "placeholders"), name, placeholder) {
        if (config->secrets.count == POLICY_MAX_SECRETS)
            break;

        struct secret_binding *binding = secret_bindings_add(&config->secrets, name);

        binding->placeholder = xstrdup(json_string_value(placeholder));
        binding->source = xasprintf(SECRET_FROM_KUBERNETES "%.253s",
                                    json_text(json_object_get(note, "secrets"), name) ?: "");
    }
}

static int write_program(int volume, struct error *error)
{
    AUTO_FREE char *path = program_sibling(KUBE_TRUST_PROGRAM);
    AUTO_FREE char *program = NULL;
    size_t size = 0;
    int result = file_read_at(AT_FDCWD, path, MAX_PROGRAM_BYTES, &program, &size);

    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    result = kube_volume_write(volume, KUBE_TRUST_PROGRAM, program, size, error);
    if (result == 0 && fchmodat(volume, KUBE_TRUST_PROGRAM, 0555, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(error, -errno, "cannot make " KUBE_TRUST_PROGRAM " executable");
    return result;
}

static int write_bundles(int volume, const char *extra, struct error *error)
{
    AUTO_FREE char *system = trust_read_bundle(&(struct cover_options){0});
    AUTO_FREE char *bundle = xasprintf("%s%s", system, extra);

    return kube_volume_write(volume, TRUST_EXTRA, extra, strlen(extra), error)
               ?: kube_volume_write(volume, TRUST_BUNDLE, bundle, strlen(bundle), error);
}

static int write_authority(const struct kube_node *node, const char *uid, int volume,
                           struct error *error)
{
    AUTO_JSON json_t *reply = NULL;
    const int result = DAEMON_CALL(&reply, error, "POST", "sandboxes/%s/ca", uid);

    if (result < 0)
        return result;

    AUTO_FREE char *upstream = read_upstream(node);
    AUTO_FREE char *extra = xasprintf("%s%s", json_text(reply, "ca"), upstream);

    return write_bundles(volume, extra, error);
}

int kube_inspection_start(const struct kube_node *node, const json_t *pod, int volume,
                          struct error *error)
{
    if (!kube_pod_trusts(pod))
        return 0;
    return write_authority(node, kube_meta(pod, "uid"), volume, error)
               ?: write_program(volume, error);
}

int kube_inspection_waive(int volume, struct error *error)
{
    if (faccessat(volume, "../../kubernetes.io~empty-dir/" KUBE_TRUST_VOLUME, F_OK, 0) < 0 ||
        faccessat(volume, KUBE_TRUST_PROGRAM, X_OK, 0) == 0)
        return 0;
    return write_bundles(volume, "", error) ?: write_program(volume, error);
}
