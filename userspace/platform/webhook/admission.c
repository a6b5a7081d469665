#include "platform/webhook/admission.h"

#include "platform/kube/volume.h"

void webhook_mount_volume(json_t *container)
{
    json_t *mount = json_pack("{s:s, s:s, s:b}", "name", KUBE_VOLUME_NAME, "mountPath",
                              KUBE_VOLUME_PATH, "readOnly", true);
    json_t *mounts = json_object_get(container, "volumeMounts");
    const json_t *each;
    size_t index;

    json_array_foreach(mounts, index, each)
        if (json_has_text(each, "mountPath", KUBE_VOLUME_PATH)) {
            json_array_set_new(mounts, index, mount);
            return;
        }
    if (json_is_array(mounts))
        json_array_append_new(mounts, mount);
    else
        json_object_set_new(container, "volumeMounts", json_pack("[o]", mount));
}
