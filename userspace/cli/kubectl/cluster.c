#include "cli/kubectl/cluster.h"

#include <poll.h>

#include "base/alloc.h"
#include "cli/kubectl/proxy.h"

#define POLICY_NAME "egressctl-exec"
#define CONTAINER "egressctl"
#define DIRECT_MS 2000

char *cluster_describe_scope(const struct cluster *cluster)
{
    return plugin_options_are_for_cluster(&cluster->options)
               ? xstrdup("any namespace")
               : xasprintf("the namespace %s", cluster->options.namespace);
}

static char *exec_path(const struct cluster *cluster, const char *pod, const char *const *words)
{
    AUTO_FREE char *name = proxy_escape(pod);
    char *path = xasprintf("/api/v1/namespaces/%s/pods/%s/exec?container=" CONTAINER
                           "&stdin=true&stdout=true&stderr=true"
                           "&command=egressctl&command=" NODE_COMMAND,
                           cluster->options.home, name);

    for (; *words; words++) {
        AUTO_FREE char *word = proxy_escape(*words);

        free(TAKE(path, xasprintf("%s&command=%s", path, word)));
    }
    return path;
}

static int open_exec(const char *path, struct exec **exec, struct error *error)
{
    const int fd = proxy_connect(error);

    if (fd < 0)
        return fd;
    *exec = exec_open(fd, path);
    return 0;
}

static int spawn_exec(const struct cluster *cluster, const char *pod, const char *const *words,
                      struct exec **exec, struct error *error)
{
    CLEANUP(strings_clear)
    struct strings line =
        plugin_options_kubectl(&cluster->options, "exec --stdin --container=" CONTAINER);

    strings_addf(&line, "--namespace=%s", cluster->options.home);
    strings_addf(&line, "pod/%s", pod);
    strings_add(&line, "--");
    strings_add(&line, "egressctl");
    strings_add(&line, NODE_COMMAND);
    for (; *words; words++)
        strings_add(&line, *words);
    APPEND(line.items, line.count, NULL);

    const int result = exec_spawn(line.items, exec);

    return result < 0 ? error_errno(error, result, "cannot run kubectl") : 0;
}

int cluster_ask(const struct cluster *cluster, const char *agent, const char *verb,
                const struct node_request *request, struct exec **exec, struct error *error)
{
    AUTO_JSON json_t *json = fields_write(node_request_fields, request);
    AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);

    if (!text)
        return error_set(error, -EINVAL, "the request is not UTF-8");

    const char *const words[] = {verb, cluster->options.namespace, cluster->user, text, NULL};
    AUTO_FREE char *path = exec_path(cluster, agent, words);

    return cluster->execs_by_kubectl ? spawn_exec(cluster, agent, words, exec, error)
                                     : open_exec(path, exec, error);
}

static int log_in(struct cluster *cluster, struct error *error)
{
    AUTO_JSON json_t *review = json_pack("{s:s, s:s}", "apiVersion", "authentication.k8s.io/v1",
                                         "kind", "SelfSubjectReview");
    AUTO_JSON json_t *reply = NULL;
    const int result =
        proxy_call("/apis/authentication.k8s.io/v1/selfsubjectreviews", review, &reply, error);
    const json_t *user = json_object_get(json_object_get(reply, "status"), "userInfo");

    proxy_end_login();
    cluster->user = xstrdup(json_text(user, "username") ?: "");
    return result;
}

static int check_right(const struct cluster *cluster, const char *verb, struct error *error)
{
    const bool is_for_cluster = plugin_options_are_for_cluster(&cluster->options);
    AUTO_JSON json_t *review = json_pack(
        "{s:s, s:s, s:{s:{s:s, s:s, s:s, s:s}}}", "apiVersion", "authorization.k8s.io/v1", "kind",
        "SelfSubjectAccessReview", "spec", "resourceAttributes", "group", "egressctl", "resource",
        "sandboxes", "verb", verb, "namespace", is_for_cluster ? "" : cluster->options.namespace);
    AUTO_JSON json_t *reply = NULL;
    const int result =
        proxy_call("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review, &reply, error);
    AUTO_FREE char *scope =
        is_for_cluster ? xstrdup("all namespaces") : cluster_describe_scope(cluster);
    const char *role = string_equal(verb, "reject")      ? "approve"
                       : string_equal(verb, "uninstall") ? "admin"
                                                         : verb;

    if (result < 0 || json_is_true(json_object_get(json_object_get(reply, "status"), "allowed")))
        return result;
    return error_set(error, -EPERM,
                     "the user %s may not %s in %s; the ClusterRole egressctl-%s allows it",
                     cluster->user, verb, scope, role);
}

/* What the policy refuses to everyone: a request in another's name, to a pod that is not there. */
static char *refused_path(const struct cluster *cluster)
{
    AUTO_FREE char *other = xasprintf("not-%s", cluster->user);

    return exec_path(cluster, "policy-check",
                     (const char *[]){"view", cluster->options.namespace, other, "{}", NULL});
}

/* `kubectl proxy` dials the API server itself for a WebSocket, whatever proxy the user has. */
static bool passes_websockets(const struct cluster *cluster)
{
    AUTO_FREE char *path = refused_path(cluster);
    CLEANUP(exec_closep) struct exec *exec = NULL;
    AUTO_JSON json_t *line = NULL;
    struct error error;
    int result = open_exec(path, &exec, &error);

    while (result == 0 && (result = exec_next(exec, &line, &error)) == 0)
        if (poll(&(struct pollfd){exec_fd(exec), POLLIN, 0}, 1, DIRECT_MS) == 0)
            return false;
    return result == -EPERM || result == -ENOENT;
}

/* Admission comes before the API server looks for the pod, so -ENOENT says that nothing refused. */
static int try_policy(const struct cluster *cluster, struct error *error)
{
    AUTO_FREE char *path = refused_path(cluster);
    AUTO_JSON json_t *reply = NULL;
    const int result = proxy_call(path, NULL, &reply, error);

    if (result < 0 && strstr(error->text, "'" POLICY_NAME "'"))
        return 0;
    if (result != -EPERM)
        return result < 0 ? result : -ENOENT;
    return error_set(error, result,
                     "the user %s may not reach the agents in the namespace %s; the Role "
                     "egressctl-connect there allows it",
                     cluster->user, cluster->options.home);
}

static int check_policy(struct cluster *cluster, const char *verb, struct error *error)
{
    const int result = try_policy(cluster, error);

    if (result != -ENOENT)
        return result;
    error_set(error, -EPERM,
              "the ValidatingAdmissionPolicy " POLICY_NAME " is not in force for the namespace %s, "
              "so whoever may exec there can do anything under any name: install it again, or give "
              "--egressctl-namespace if egressctl is elsewhere",
              cluster->options.home);
    if (!string_equal(verb, "lockdown"))
        return -EPERM;
    /* A lockdown must not wait for that repair. */
    log_message("warning: %s", error->text);
    *cluster->user = '\0';
    return 0;
}

int cluster_open(struct cluster *cluster, const char *verb, struct error *error)
{
    struct plugin_options *options = &cluster->options;
    int result = plugin_options_settle_namespace(options, error);

    if (result == 0)
        result = proxy_start(&options->kubectl, options->timeout_ms, error);
    if (result == 0)
        result = log_in(cluster, error);
    if (result == 0)
        result = check_right(cluster, verb, error);
    if (result == 0)
        cluster->execs_by_kubectl =
            !passes_websockets(cluster) && plugin_options_have_proxy(options);
    return result ?: check_policy(cluster, verb, error);
}
