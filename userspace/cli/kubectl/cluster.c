#include "cli/kubectl/cluster.h"

#include <poll.h>

#include "base/alloc.h"
#include "cli/kubectl/proxy.h"

#define POLICY_NAME "egressctl-exec"
#define CONTAINER "egressctl"

char *cluster_describe_scope(const struct cluster *cluster)
{
    return plugin_options_are_for_cluster(&cluster->options)
               ? xstrdup("any namespace")
               : xasprintf("the namespace %s", cluster->options.namespace);
}

static int start_exec(const struct cluster *cluster, const char *pod, const char *const *words,
                      struct exec **exec, struct error *error)
{
    AUTO_FREE char *name = proxy_escape(pod);
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/pods/%s/exec?container=" CONTAINER
                                     "&stdin=true&stdout=true&stderr=true"
                                     "&command=egressctl&command=" NODE_COMMAND,
                                     cluster->options.home, name);

    for (; *words; words++) {
        AUTO_FREE char *word = proxy_escape(*words);

        free(TAKE(path, xasprintf("%s&command=%s", path, word)));
    }

    const int fd = proxy_connect(error);

    if (fd < 0)
        return fd;
    *exec = exec_open(fd, path);
    return 0;
}

int cluster_ask(const struct cluster *cluster, const char *agent, const char *verb,
                const struct node_request *request, struct exec **exec, struct error *error)
{
    AUTO_JSON json_t *json = fields_write(node_request_fields, request);
    AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);

    if (!text)
        return error_set(error, -EINVAL, "the request is not UTF-8");
    return start_exec(cluster, agent,
                      (const char *[]){verb, cluster->options.namespace, cluster->user, text, NULL},
                      exec, error);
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

/*
 * Asks for what the policy refuses to everyone, a request in another's name. Admission comes before
 * the API server looks for the pod, so -ENOENT says that nothing refused it.
 */
static int try_policy(const struct cluster *cluster, struct error *error)
{
    AUTO_FREE char *other = xasprintf("not-%s", cluster->user);
    CLEANUP(exec_closep) struct exec *exec = NULL;
    AUTO_JSON json_t *line = NULL;
    int result = start_exec(cluster, "policy-check",
                            (const char *[]){"view", cluster->options.namespace, other, "{}", NULL},
                            &exec, error);

    while (result == 0 && (result = exec_next(exec, &line, error)) == 0)
        if (poll(&(struct pollfd){exec_fd(exec), POLLIN, 0}, 1, cluster->options.timeout_ms) == 0)
            return error_set(error, -ETIMEDOUT, "the API server did not answer");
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
    return result ?: check_policy(cluster, verb, error);
}
