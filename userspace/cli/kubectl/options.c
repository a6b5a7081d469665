#include "cli/kubectl/options.h"

#include <fcntl.h>
#include <getopt.h>

#include "api/author.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/file.h"
#include "base/process.h"
#include "model/config.h"
#include "platform/kube/call.h"

#define DEFAULT_TIMEOUT_MS 30000
#define MAX_TIMEOUT_NS (3600 * NS_PER_SECOND)
#define ACCOUNT_NAMESPACE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

enum {
    OPTION_KUBECTL = 0x100,
    OPTION_HOME,
    OPTION_TIMEOUT,
    OPTION_VERSION,
    OPTION_JSON,
    OPTION_ALL,
    OPTION_SANDBOX,
    OPTION_SINCE,
    OPTION_SUMMARY,
    OPTION_BODY,
    OPTION_FOR,
    OPTION_BY,
    OPTION_REASON,
};

static const struct row {
    const char *name;
    int has_argument, value;
    enum takes takes;
} rows[] = {
    {"namespace", required_argument, 'n', TAKES_NAMESPACE},
    {"all-namespaces", no_argument, 'A', 0},
    {"label", required_argument, 'l', TAKES_LABELS},
    {"selector", required_argument, 'l', TAKES_LABELS},
    {"follow", no_argument, 'f', TAKES_FOLLOW},
    {"help", no_argument, 'h', 0},
    {"version", no_argument, OPTION_VERSION, 0},
    {"egressctl-namespace", required_argument, OPTION_HOME, 0},
    {"request-timeout", required_argument, OPTION_TIMEOUT, 0},
    {"json", no_argument, OPTION_JSON, TAKES_JSON},
    {"all", no_argument, OPTION_ALL, TAKES_ALL},
    {"sandbox", required_argument, OPTION_SANDBOX, TAKES_SANDBOX},
    {"since", required_argument, OPTION_SINCE, TAKES_HISTORY},
    {"summary", no_argument, OPTION_SUMMARY, TAKES_HISTORY},
    {"body", no_argument, OPTION_BODY, TAKES_BODY},
    {"for", required_argument, OPTION_FOR, TAKES_FOR},
    {"by", required_argument, OPTION_BY, TAKES_AUTHOR},
    {"reason", required_argument, OPTION_REASON, TAKES_AUTHOR},
    {"server", required_argument, 's', 0},
    {"as", required_argument, OPTION_KUBECTL, 0},
    {"as-group", required_argument, OPTION_KUBECTL, 0},
    {"as-uid", required_argument, OPTION_KUBECTL, 0},
    {"certificate-authority", required_argument, OPTION_KUBECTL, 0},
    {"client-certificate", required_argument, OPTION_KUBECTL, 0},
    {"client-key", required_argument, OPTION_KUBECTL, 0},
    {"cluster", required_argument, OPTION_KUBECTL, 0},
    {"context", required_argument, OPTION_KUBECTL, 0},
    {"insecure-skip-tls-verify", optional_argument, OPTION_KUBECTL, 0},
    {"kubeconfig", required_argument, OPTION_KUBECTL, 0},
    {"password", required_argument, OPTION_KUBECTL, 0},
    {"tls-server-name", required_argument, OPTION_KUBECTL, 0},
    {"token", required_argument, OPTION_KUBECTL, 0},
    {"user", required_argument, OPTION_KUBECTL, 0},
    {"username", required_argument, OPTION_KUBECTL, 0},
};

_Static_assert(ARRAY_SIZE(rows) <= 64, "`given` has a bit for each");

bool plugin_options_are_for_cluster(const struct plugin_options *options)
{
    return string_equal(options->namespace, NODE_ALL_NAMESPACES);
}

static int check_name(const char *what, const char *name, struct error *error)
{
    return kube_is_name(name)
               ? 0
               : error_set(error, -EINVAL, "'%s' is not the name of a %s", name, what);
}

static int take_namespace(struct plugin_options *options, const char *name, struct error *error)
{
    if (options->namespace && !string_equal(options->namespace, name))
        return error_set(error, -EINVAL, "give one namespace, or -A");
    string_set(&options->namespace, name);
    return 0;
}

int plugin_options_take_pod(struct plugin_options *options, const char *word, struct error *error)
{
    const char *slash = strchr(word, '/');
    AUTO_FREE char *namespace = slash ? xasprintf("%.*s", (int)(slash - word), word) : NULL;

    if (options->request.pod)
        return error_set(error, -EINVAL, "name one pod");
    if (plugin_options_are_for_cluster(options) && !slash)
        return error_set(error, -EINVAL, "with -A, name the pod as NAMESPACE/POD");
    if (plugin_options_are_for_cluster(options))
        free(TAKE_PTR(options->namespace));
    string_set(&options->request.pod, slash ? slash + 1 : word);
    if (slash &&
        (check_name("namespace", namespace, error) ?: take_namespace(options, namespace, error)))
        return -EINVAL;
    return check_name("pod", options->request.pod, error);
}

/* kubectl's other selectors would have to be refused by the node, which knows only equality. */
static int take_labels(struct labels *labels, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    int result = 0;

    if (strpbrk(text, "!() ") || strstr(text, "=="))
        return error_set(error, -EINVAL, "a label is KEY=VALUE, not '%s'", text);
    for (char *rest = copy; rest && result == 0;)
        result = sandbox_label_parse(labels, strsep(&rest, ","), error);
    return result;
}

static int take_timeout(struct plugin_options *options, const char *text, struct error *error)
{
    uint64_t ns;
    const int result = duration_parse(text, &ns, error);

    if (result < 0)
        return result;
    if (ns > MAX_TIMEOUT_NS)
        return error_set(error, -EINVAL, "--request-timeout can be up to an hour");
    options->timeout_ms = (int)(ns / NS_PER_MS);
    return 0;
}

static int take_value(struct plugin_options *options, const struct row *row, struct error *error)
{
    struct node_request *request = &options->request;
    uint64_t ns = 0;
    int64_t moment = 0;
    int result = 0;

    switch (row->value) {
    case 'n':
        return check_name("namespace", optarg, error) ?: take_namespace(options, optarg, error);
    case 'A':
        return take_namespace(options, NODE_ALL_NAMESPACES, error);
    case 'l':
        return take_labels(&request->labels, optarg, error);
    case OPTION_TIMEOUT:
        return take_timeout(options, optarg, error);
    case OPTION_SINCE:
        result = duration_parse_moment(optarg, &moment, error);
        request->since_ns = moment > 0 ? (uint64_t)moment : 0;
        break;
    case OPTION_FOR:
        result = duration_parse(optarg, &ns, error);
        request->seconds = (uint32_t)((ns + NS_PER_SECOND - 1) / NS_PER_SECOND);
        break;
    case OPTION_BY:
    case OPTION_REASON:
        string_set(row->value == OPTION_BY ? &request->by : &request->reason, optarg);
        return author_check(&(struct author){.name = request->by, .note = request->reason}, error);
    case OPTION_HOME:
        options->home = optarg;
        break;
    case 's':
    case OPTION_KUBECTL:
        strings_addf(&options->kubectl, "--%s=%s", row->name, optarg ?: "true");
        break;
    default:
        request->follows |= row->value == 'f';
        request->is_for_all |= row->value == OPTION_ALL;
        request->wants_body |= row->value == OPTION_BODY;
        options->as_json |= row->value == OPTION_JSON;
        options->wants_summary |= row->value == OPTION_SUMMARY;
        options->wants_help |= row->value == 'h';
        options->wants_version |= row->value == OPTION_VERSION;
    }
    return result;
}

static int refuse_option(int option, char **argv, struct error *error)
{
    const char *word = argv[optind - 1];

    if (option == ':')
        return error_set(error, -EINVAL, "%s needs a value", word);
    if (optopt > ' ' && optopt <= '~' && strncmp(word, "--", 2) != 0)
        return error_set(error, -EINVAL, "unknown option -%c", optopt);
    return error_set(error, -EINVAL, "unknown option %s", word);
}

int plugin_options_parse(struct plugin_options *options, int argc, char **argv, struct error *error)
{
    struct option known[ARRAY_SIZE(rows) + 1] = {0};
    const char *pod = NULL;
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        known[i] = (struct option){rows[i].name, rows[i].has_argument, NULL, rows[i].value};
    options->home = getenv("EGRESSCTL_NAMESPACE") ?: "egressctl";
    options->timeout_ms = DEFAULT_TIMEOUT_MS;

    /* It reads on after a fault, to find a --json. */
    for (int option, index = -1;
         (option = getopt_long(argc, argv, ":n:Al:fhs:", known, &index)) != -1; index = -1) {
        if (option == '?' || option == ':') {
            result = result ?: refuse_option(option, argv, error);
            continue;
        }
        for (int i = 0; index < 0; i++)
            index = rows[i].value == option ? i : -1;
        options->given |= UINT64_C(1) << index;
        if (option == OPTION_SANDBOX)
            pod = optarg;
        else if (result == 0 || option == OPTION_JSON)
            result = take_value(options, &rows[index], error) ?: result;
    }
    options->words = argv + optind;
    options->word_count = argc - optind;
    if (result == 0 && pod)
        result = plugin_options_take_pod(options, pod, error);
    return result ?: check_name("namespace", options->home, error);
}

int plugin_options_check(const struct plugin_options *options, enum takes takes,
                         struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (options->given & UINT64_C(1) << i && rows[i].takes & ~takes)
            return error_set(error, -EINVAL, "this command takes no --%s", rows[i].name);
    return 0;
}

struct strings plugin_options_kubectl(const struct plugin_options *options, const char *words)
{
    AUTO_FREE char *copy = xasprintf("kubectl %s", words);
    struct strings line = {0};

    for (char *rest = copy; rest;)
        strings_add(&line, strsep(&rest, " "));
    for (size_t i = 0; i < options->kubectl.count; i++)
        strings_add(&line, options->kubectl.items[i]);
    return line;
}

static bool read_kubeconfig(const struct plugin_options *options, const char *path, char **value)
{
    AUTO_FREE char *words = xasprintf("config view --minify --output=jsonpath={%s}", path);
    CLEANUP(strings_clear) struct strings line = plugin_options_kubectl(options, words);

    APPEND(line.items, line.count, NULL);
    return process_run((const char **)line.items, value) == 0;
}

bool plugin_options_have_proxy(const struct plugin_options *options)
{
    AUTO_FREE char *url = NULL;

    return getenv("HTTPS_PROXY") || getenv("https_proxy") ||
           (read_kubeconfig(options, ".clusters[0].cluster.proxy-url", &url) && strstr(url, "://"));
}

int plugin_options_settle_namespace(struct plugin_options *options, struct error *error)
{
    AUTO_FREE char *name = NULL;

    if (options->namespace)
        return 0;
    if (!read_kubeconfig(options, ".contexts[0].context.namespace", &name)) {
        free(TAKE_PTR(name));
        /* In a pod, kubectl needs no context. */
        if (file_read_at(AT_FDCWD, ACCOUNT_NAMESPACE, 4096, &name, NULL) < 0)
            return error_set(error, -EINVAL, "kubectl cannot tell the namespace: give -n or -A");
    }
    string_set(&options->namespace, *name ? name : "default");
    return check_name("namespace", options->namespace, error);
}
