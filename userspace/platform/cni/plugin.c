/*
 * A chained CNI plugin that holds a pod until the node's agent has enforced it. It keeps nothing of
 * its own: a sandbox ends with the pod's cgroup, so DEL and GC have no work and can open nothing.
 */
#include "platform/kube/call.h"

/* From the CNI specification. Codes from 100 on are a plugin's own. */
enum cni_code {
    CNI_INCOMPATIBLE_VERSION = 1,
    CNI_INVALID_ENVIRONMENT = 4,
    CNI_UNDECODABLE = 6,
    CNI_INVALID_CONFIGURATION = 7,
    CNI_TRY_AGAIN = 11,
    CNI_REFUSED = 100,
};

static const char *const versions[] = {"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"};

static const char *version_of(const json_t *configuration)
{
    const char *version = json_text(configuration, "cniVersion");

    return version ? version : versions[ARRAY_SIZE(versions) - 1];
}

static int print(const json_t *json)
{
    return json_dumpf(json, stdout, JSON_COMPACT) < 0 || puts("") < 0 || fflush(stdout) != 0
               ? EXIT_FAILURE
               : EXIT_SUCCESS;
}

static int fail(const json_t *configuration, enum cni_code code, const char *message)
{
    AUTO_JSON json_t *failure = json_pack("{s:s, s:i, s:s}", "cniVersion",
                                          version_of(configuration), "code", code, "msg", message);

    print(failure);
    return EXIT_FAILURE;
}

static int print_versions(const json_t *configuration)
{
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
        json_array_append_new(list, json_string(versions[i]));

    AUTO_JSON json_t *answer =
        json_pack("{s:s, s:o}", "cniVersion", version_of(configuration), "supportedVersions", list);
    return print(answer);
}

static bool is_supported(const json_t *configuration)
{
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
        if (json_has_text(configuration, "cniVersion", versions[i]))
            return true;
    return false;
}

/* The value of `key` in CNI_ARGS, which reads "A=1;B=2", or NULL. */
static json_t *argument(const char *key)
{
    const size_t length = strlen(key);

    for (const char *pair = getenv("CNI_ARGS"); pair; pair = strchr(pair, ';')) {
        pair += *pair == ';';
        if (strncmp(pair, key, length) == 0 && pair[length] == '=')
            return json_stringn(pair + length + 1, strcspn(pair + length + 1, ";"));
    }
    return NULL;
}

static bool is_annotated(const json_t *configuration, const char *key)
{
    const json_t *runtime = json_object_get(configuration, "runtimeConfig");

    return json_object_get(json_object_get(runtime, KUBE_ANNOTATIONS_CAPABILITY), key) != NULL;
}

static json_t *make_request(const char *command, const json_t *configuration)
{
    return json_pack("{s:s, s:o*, s:o*, s:o*, s:s, s:s, s:b}", "command", command, "namespace",
                     argument("K8S_POD_NAMESPACE"), "pod", argument("K8S_POD_NAME"), "uid",
                     argument("K8S_POD_UID"), "netns", getenv("CNI_NETNS"), "id",
                     getenv("CNI_CONTAINERID"), "picks", is_annotated(configuration, KUBE_POLICY));
}

/* Why the pod must wait for the agent, or NULL. */
static const char *reason_to_wait(const json_t *request, const json_t *configuration)
{
    AUTO_JSON json_t *namespaces = json_load_file(KUBE_NAMESPACES_FILE, 0, NULL);
    const json_t *opted_in = json_object_get(namespaces, json_text(request, "namespace"));

    if (!json_is_boolean(opted_in))
        return "it has not seen whether this namespace opts in";
    if (json_is_true(opted_in) || is_annotated(configuration, KUBE_POLICY) ||
        is_annotated(configuration, KUBE_SELECTED))
        return "this pod must not start unenforced";
    return NULL;
}

static int consult(const char *command, const json_t *configuration)
{
    AUTO_JSON json_t *request = make_request(command, configuration);
    AUTO_JSON json_t *result = NULL;
    struct error error, message;

    if (!request)
        return fail(configuration, CNI_INVALID_ENVIRONMENT,
                    "CNI_CONTAINERID and CNI_NETNS are required");
    if (!json_is_object(json_object_get(configuration, "prevResult")))
        return fail(configuration, CNI_INVALID_CONFIGURATION,
                    KUBE_PLUGIN " goes after the network's own plugins, and got no prevResult");

    /* Other tools share the node's networks, for containers that are not pods. */
    if (!json_text(request, "namespace"))
        return EXIT_SUCCESS;

    const int status = kube_call(request, &result, &error);
    if (status == -EPERM)
        return fail(configuration, CNI_REFUSED, error.text);

    const char *reason = status < 0 ? reason_to_wait(request, configuration) : NULL;
    if (!reason)
        return EXIT_SUCCESS;
    error_set(&message, status, "%s, and %s", error.text, reason);
    return fail(configuration, CNI_TRY_AGAIN, message.text);
}

static int add(const json_t *configuration)
{
    json_t *previous = json_object_get(configuration, "prevResult");

    if (consult("add", configuration) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    json_object_set_new(previous, "cniVersion", json_string(version_of(configuration)));
    return print(previous);
}

int main(void)
{
    const char *command = getenv("CNI_COMMAND");

    if (!command) {
        fputs(KUBE_PLUGIN " " EGRESSCTL_VERSION " is a CNI plugin, which a runtime calls\n",
              stderr);
        return fail(NULL, CNI_INVALID_ENVIRONMENT, "CNI_COMMAND is required");
    }

    AUTO_JSON json_t *configuration = json_loadf(stdin, 0, NULL);
    if (strcmp(command, "VERSION") == 0)
        return print_versions(configuration);
    if (!json_is_object(configuration))
        return fail(NULL, CNI_UNDECODABLE, "the configuration is not a JSON object");
    if (!is_supported(configuration))
        return fail(configuration, CNI_INCOMPATIBLE_VERSION, "this cniVersion is not supported");
    if (strcmp(command, "ADD") == 0)
        return add(configuration);
    if (strcmp(command, "CHECK") == 0)
        return consult("check", configuration);

    /* STATUS too: a failure would keep every pod off the node. */
    if (strcmp(command, "DEL") == 0 || strcmp(command, "GC") == 0 || strcmp(command, "STATUS") == 0)
        return EXIT_SUCCESS;
    return fail(configuration, CNI_INVALID_ENVIRONMENT, "CNI_COMMAND is not a known command");
}
