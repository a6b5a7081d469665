#include "platform/kube/locate.h"

#include <glob.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "base/netns.h"
#include "datapath/cgroup.h"
#include "datapath/host.h"
#include "platform/kube/call.h"

/* kubelet makes a directory NAMESPACE_NAME_UID here for each pod. */
#define POD_LOGS "/var/log/pods"

/*
 * Under either cgroup driver, and with or without kubelet's own root. The places are spelled out,
 * since whoever has a cgroup of their own can name a child after any pod.
 */
int kube_locate_cgroup(const char *uid, char **path, struct error *error)
{
    AUTO_FREE char *mount_point = NULL;

    if (!uid || !*uid || uid[strspn(uid, "0123456789abcdef-")])
        return error_set(error, -ENOENT, "the runtime did not give the pod's UID");
    if (host_cgroup_mount(&mount_point, error) < 0)
        return -ENODEV;

    AUTO_FREE char *escaped = xstrdup(uid);
    for (char *dash = escaped; (dash = strchr(dash, '-'));)
        *dash = '_';

    AUTO_FREE char *pattern = xasprintf(
        "%s/{,*/}{kubepods/{,burstable/,besteffort/}pod%s,*kubepods.slice/{,*-burstable.slice/,*-besteffort.slice/}*-pod%s.slice}",
        mount_point, uid, escaped);
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found) != 0)
        return error_set(error, -ENOENT,
                         "the pod %s has no cgroup under %s; kubelet needs cgroupsPerQOS", uid,
                         mount_point);
    if (found.gl_pathc > 1)
        return error_set(error, -EEXIST, "the pod has two cgroups, %s and %s", found.gl_pathv[0],
                         found.gl_pathv[1]);
    *path = xstrdup(found.gl_pathv[0]);
    return 0;
}

pid_t kube_locate_process(const char *path)
{
    struct error error;
    AUTO_CLOSE const int cgroup = cgroup_open(path, &error);

    return cgroup < 0 ? 0 : cgroup_pod_process(cgroup);
}

bool kube_locate_has_network(const char *path, const json_t *spec)
{
    const pid_t member = kube_locate_process(path);

    return member && (json_is_true(json_object_get(spec, "hostNetwork")) ||
                      netns_of_process(member) != netns_inode(NETNS_OWN_PATH));
}

void kube_locate_describe(struct sandbox_config *config, const char *namespace, const char *name,
                          const char *uid, const char *cgroup)
{
    config->kind = KIND_POD;
    config->cgroup = xstrdup(cgroup);
    config->workload = xasprintf("pod:%s", uid);
    config->pod_namespace = xstrdup(namespace);
    config->pod = xstrdup(name);
    if (!config->name)
        config->name = xasprintf("%.50s.%.68s.%.8s", namespace, name, uid);
}

void kube_locate_hosts(const json_t *aliases, struct hosts *hosts)
{
    const json_t *alias, *name;
    size_t i, k;

    json_array_foreach(aliases, i, alias)
        json_array_foreach(json_object_get(alias, "hostnames"), k, name)
            hosts_add(hosts, json_string_value(name), json_text(alias, "ip"));
}

/* The pod's own resolv.conf and hosts file say the same, but the pod can rewrite them. */
static void ask_agent(struct sandbox_config *config)
{
    AUTO_JSON json_t *request = json_pack("{s:s, s:s, s:s}", "command", "ready", "namespace",
                                          config->pod_namespace, "pod", config->pod);
    struct name_server *resolver = &config->resolver;
    AUTO_JSON json_t *result = NULL;
    struct error error;

    if (kube_call(request, &result, &error) == 0)
        kube_locate_hosts(json_object_get(result, "hostAliases"), &config->hosts);
    if (!resolver->port && name_server_parse(json_text(result, "resolver") ?: "", resolver) < 0) {
        *resolver = (struct name_server){0};
        log_message(
            "warning: Service names will not resolve: without the DaemonSet, give the cluster's DNS address as --resolver");
    }
}

int kube_locate_target(const char *argument, struct sandbox_config *config, struct error *error)
{
    AUTO_FREE char *namespace = xstrdup(argument);
    char *name = strchr(namespace, '/');

    if (name)
        *name++ = '\0';
    if (!kube_is_name(namespace) || !kube_is_name(name))
        return error_set(error, -EINVAL, "--pod takes NAMESPACE/NAME, in lower case");

    AUTO_FREE char *pattern = xasprintf(POD_LOGS "/%s_%s_*", namespace, name);
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, GLOB_ONLYDIR, NULL, &found) != 0)
        return error_set(
            error, -ENOENT,
            "there is no pod %s on this node; 'kubectl get pod -o wide' shows each pod's node",
            argument);

    /* An earlier pod of the same name may have left its logs. */
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *uid = strrchr(found.gl_pathv[i], '_') + 1;
        AUTO_FREE char *cgroup = NULL;

        if (kube_locate_cgroup(uid, &cgroup, error) < 0 || !kube_locate_process(cgroup))
            continue;
        kube_locate_describe(config, namespace, name, uid, cgroup);
        config->workload_path = xstrdup(found.gl_pathv[i]); /* there may be no agent to end it */
        ask_agent(config);
        return 0;
    }
    return error_set(error, -ESRCH, "the pod %s is not running", argument);
}
