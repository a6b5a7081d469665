#include "platform/kube/uninstall.h"

#include "base/file.h"
#include "platform/kube/call.h"
#include "platform/kube/chain.h"
#include "platform/kube/lockdown_record.h"
#include "platform/kube/supervisor.h"
#include "platform/kube/volume.h"
#include "platform/kube/wait.h"

/* {UID: true} */
#define RECORD "/var/lib/egressctl/uninstalled.json"

#define DAEMON_POLLS 300
#define POLL_MICROSECONDS 100000

static bool is_released(int volume)
{
    return kube_volume_holds(volume, KUBE_WAIT_FILE, KUBE_WAIT_RELEASED,
                             strlen(KUBE_WAIT_RELEASED));
}

static int release(int volume, struct error *error)
{
    if (is_released(volume))
        return 0;
    return kube_inspection_waive(volume, error)
               ?: kube_volume_write(volume, KUBE_WAIT_FILE, KUBE_WAIT_RELEASED,
                                    strlen(KUBE_WAIT_RELEASED), error);
}

static int recall(int volume, struct error *error)
{
    if (is_released(volume) && unlinkat(volume, KUBE_WAIT_FILE, 0) < 0)
        return error_errno(error, -errno, "cannot remove '" KUBE_WAIT_FILE "' from its volume");
    return 0;
}

/* By kubelet's directory, so that it needs no API server. */
static void visit_volumes(int (*visit)(int volume, struct error *error))
{
    CLEANUP(closedirp) DIR *pods = opendir(KUBE_PODS_DIRECTORY);
    struct error error;

    for (const struct dirent *pod; pods && (pod = readdir(pods));) {
        AUTO_CLOSE const int volume = kube_volume_open(pod->d_name, &error);

        if (volume >= 0 && visit(volume, &error) < 0)
            log_message("the pod %s: %s", pod->d_name, error.text);
    }
}

void kube_uninstall_release_pods(void)
{
    visit_volumes(release);
}

void kube_uninstall_recall_pods(void)
{
    visit_volumes(recall);
}

int kube_uninstall(struct error *error)
{
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};
    int result = kube_pod_list(&sandboxes, error);

    if (result == 0)
        result = kube_chain_remove(KUBE_NETWORKS, error);
    if (result < 0)
        return result;
    for (size_t i = 0; i < sandboxes.count; i++)
        if (kube_pod_detach(&sandboxes.items[i], error) < 0)
            result = -EIO;
    unlink(KUBE_NAMESPACES_FILE);
    unlink(KUBE_LOCKDOWN_RECORD);
    kube_uninstall_release_pods();
    return result;
}

static bool daemon_answers(void)
{
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};
    struct error error;

    return kube_pod_list(&sandboxes, &error) == 0;
}

int kube_uninstall_alone(const char *egressctl, struct error *error)
{
    CLEANUP(kube_supervisor_stop) struct kube_supervisor supervisor = {0};

    kube_supervisor_check(&supervisor, egressctl);
    for (unsigned i = 0; i < DAEMON_POLLS && !daemon_answers(); i++)
        usleep(POLL_MICROSECONDS);
    return kube_uninstall(error);
}

int kube_uninstall_record(const struct kube_mirror *pods, const char *namespace,
                          struct error *error)
{
    AUTO_JSON json_t *uids = json_object();
    const char *key;
    json_t *pod;

    json_object_foreach(pods->objects, key, pod)
        if (string_equal(kube_meta(pod, "namespace"), namespace))
            json_object_set_new(uids, kube_meta(pod, "uid"), json_true());

    AUTO_FREE char *text = json_dumps(uids, JSON_COMPACT);
    const int result = text ? file_replace(RECORD, text, strlen(text), 0600) : -ENOMEM;

    return result < 0 ? error_errno(error, result, "cannot write " RECORD) : 0;
}

bool kube_uninstall_holds(void)
{
    AUTO_JSON json_t *uids = json_load_file(RECORD, 0, NULL);

    if (json_object_get(uids, getenv("POD_UID") ?: ""))
        return true;
    unlink(RECORD);
    return false;
}
