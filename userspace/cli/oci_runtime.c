/*
 * Stands between a container engine and runc. `start` is the moment to enforce: the cgroup and the
 * network are complete, and the entrypoint is still held. `create` refuses what it can foresee,
 * since engines clean up best after that verb.
 */
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/paths.h"
#include "cli/oci_choice.h"
#include "events/text.h"
#include "platform/oci/authority.h"
#include "platform/oci/describe.h"
#include "platform/oci/exposure.h"
#include "platform/oci/oci.h"
#include "platform/oci/placeholders.h"
#include "platform/oci/run.h"
#include "platform/oci/spec_text.h"
#include "policy/request.h"
#include "policy/secrets.h"

#define KILL_WAIT_MS 5000

enum oci_runtime_option {
    OPTION_RUNTIME = OPTION_FIRST_FREE,
};

/* What is read from a container's bundle. The options may point into `facts`. */
struct container {
    json_t *config; /* NULL before its first start */
    struct container_facts facts;
    bool has_entrys_ceiling;
    struct policy *policy;
};

static void container_clear(struct container *container)
{
    json_decref(container->config);
    container_facts_clear(&container->facts);
    policy_freep(&container->policy);
}

static bool is_privileged(const json_t *process)
{
    const json_t *capability;
    const char *kind;
    json_t *set;
    size_t index;

    json_object_foreach(json_object_get(process, "capabilities"), kind, set)
        json_array_foreach(set, index, capability)
            if (json_is_string(capability) &&
                strcasestr(json_string_value(capability), "SYS_ADMIN"))
                return true;
    return false;
}

static int read_container(struct sandbox_options *options, const struct oci_call *call,
                          const char *bundle, struct container *container, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/config.json", bundle);
    AUTO_FREE char *short_id = xasprintf("%.12s", call->id);
    json_error_t fault;

    if (call->verb != OCI_REGISTER) {
        container->config = json_load_file(path, JSON_DECODE_INT_AS_REAL, &fault);
        if (!container->config)
            return error_set(error, -EINVAL, "cannot read %s: %s", path, fault.text);
    }
    if (relay_options_read(&options->files, &options->config.relay, error) < 0)
        return -EINVAL;
    if (is_privileged(json_object_get(container->config, "process")))
        return oci_refuse_privileged(short_id, error);
    container->has_entrys_ceiling = options->sources.ceiling_count;
    /* All that a build's step has comes from its Dockerfile. */
    if (!call->is_build_step &&
        (oci_read_facts(call->id, bundle, container->config, &container->facts, error) < 0 ||
         oci_choice_apply(&container->facts, options, error) < 0))
        return -EINVAL;

    CLEANUP(policy_texts_clear) struct policy_texts files = {0};
    struct policy_sources sources = options->sources;

    sources.read = &files;
    /* Engines show one line. */
    *error->text = '\0';
    if (policy_load_reporting(&sources, paths_get()->policies,
                              &(struct policy_reporter){policy_keep_first_fault, error},
                              &container->policy) < 0) {
        const struct error cause = *error;
        const char *notice = options->config.notice;

        return error_set(error, -EINVAL, "%s%s%s", cause.text, notice ? "; " : "", notice ?: "");
    }
    return review_files(&files, options->answer == REVIEW_YES ? REVIEW_YES : REVIEW_FAIL, error);
}

static bool has_secret(const struct policy *policy, const char *name)
{
    struct policy_secret secrets[POLICY_MAX_SECRETS];
    const size_t count = policy_list_secrets(policy, secrets);

    for (size_t i = 0; i < count; i++)
        if (strcmp(secrets[i].name, name) == 0)
            return true;
    return false;
}

/* Where a container may pick its policy, the entry has the sources for any of them. */
static int check_sources_are_used(const struct sandbox_options *options,
                                  const struct container *container, struct error *error)
{
    const struct secret_bindings *sources = &options->config.secrets;

    for (size_t i = 0; i < sources->count && !container->has_entrys_ceiling; i++)
        if (!has_secret(container->policy, sources->items[i].name))
            return error_set(error, -EINVAL,
                             "--secret-from names %s, and the policy has no such 'secret'",
                             sources->items[i].name);
    return 0;
}

static int check_mounts(const struct sandbox_options *options, const json_t *config,
                        struct error *error)
{
    return oci_exposure_check(config, &options->config.secrets, error)
        ?: oci_exposure_check_key(config, "--sign-key", options->files.sign_key, error)
        ?: oci_exposure_check_key(config, "--ca-key", options->files.ca_key, error);
}

/* Leaves the container's policy without the secrets that are absent, which need no trust. */
static int give_placeholders(const struct sandbox_options *options, const struct oci_call *call,
                             struct container *container, struct error *error)
{
    const struct secret_bindings *sources = &options->config.secrets;
    CLEANUP(strings_clear) struct strings absent = {0};
    const int result = check_sources_are_used(options, container, error)
        ?: check_mounts(options, container->config, error)
        ?: oci_placeholders_create(call, container->policy, sources, &absent, error);

    if (absent.count)
        policy_free(TAKE(container->policy, policy_without_secrets(container->policy, &absent)));
    return result;
}

static int create(struct sandbox_options *options, const struct oci_call *call, struct error *error)
{
    CLEANUP(container_clear) struct container container = {0};
    CLEANUP(strings_clear) struct strings proxies = relay_options_proxies(&options->config.relay);
    const int result = read_container(options, call, call->bundle, &container, error)
                           ?: api_call(&(struct api_call){.method = "GET", "version"}, NULL, error) ?: give_placeholders(options, call, &container, error);
    if (result < 0)
        return result;

    const bool trusts = options->files.ca_cert || policy_relay_needs(container.policy).decrypts;
    return oci_authority_create(call->bundle, trusts, &proxies, error);
}

/* The runtime has the better words for a container that is not there. */
static json_t *running_config(const struct oci_call *call)
{
    AUTO_FREE char *bundle = oci_call_bundle(call);
    AUTO_FREE char *path = bundle ? xasprintf("%s/config.json", bundle) : NULL;

    return path ? json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
}

/* With no file, the runtime takes the variables from the bundle, which has the right ones. */
static int exec(const struct sandbox_options *options, const struct oci_call *call,
                struct error *error)
{
    if (!call->id || !call->process)
        return 0;

    CLEANUP(strings_clear) struct strings proxies = relay_options_proxies(&options->config.relay);
    AUTO_JSON json_t *config = running_config(call);

    return oci_authority_exec(config, call->process, &proxies, error)
               ?: oci_placeholders_exec(config, call->process, error);
}

static int enforce(struct sandbox_options *options, const struct oci_call *call, pid_t pid,
                   const char *bundle, struct error *error)
{
    const char *id = call->id;
    CLEANUP(container_clear) struct container container = {0};
    AUTO_JSON json_t *reply = NULL;
    const json_t *warning;
    size_t index;
    int result = read_container(options, call, bundle, &container, error);

    if (result == 0)
        result = oci_locate(id, pid, &options->config, error);
    if (result < 0)
        return result;
    oci_describe(id, bundle, container.config, &container.facts, &options->config);
    if (call->verb == OCI_RUN)
        oci_describe_step(bundle, &options->config);
    oci_describe_hosts(id, container.config, container.policy, &options->config);
    oci_placeholders_bind(container.config, &options->config.secrets);

    struct relay_config *relay = &options->config.relay;
    CLEANUP(strings_clear)
    struct strings environment = oci_environment(json_object_get(container.config, "process"));

    relay_options_note_others(relay, &environment, true);

    CLEANUP(api_attach_clear)
    struct api_attach request =
        sandbox_options_request(options, container.policy, &options->config);

    result = api_call(
        &(struct api_call){.method = "POST", "sandboxes", NULL, api_attach_fields, &request},
        &reply, error);
    json_array_foreach(json_object_get(reply, "warnings"), index, warning)
        log_message("warning: %s", json_string_value(warning));
    return result
               ?: oci_authority_start(container.config, pid, call->is_build_step,
                                      json_text(reply, "ca") ?: relay->ca_cert, relay->upstream_ca,
                                      error);
}

/* The daemon leaves out an optional secret that has no value. */
static void bind_wanted_secrets(const struct policy *policy, struct secret_bindings *bindings)
{
    struct policy_secret secrets[POLICY_MAX_SECRETS];
    const size_t count = policy_list_secrets(policy, secrets);

    for (size_t i = bindings->count; i-- > 0;)
        if (!has_secret(policy, bindings->items[i].name))
            secret_bindings_remove(bindings, bindings->items[i].name);
    for (size_t i = 0; i < count; i++)
        secret_bindings_add(bindings, secrets[i].name);
}

/* Gives a container that does not run the stopped sandbox which its next start inherits. */
static int register_container(struct sandbox_options *options, const struct oci_call *call,
                              struct error *error)
{
    CLEANUP(container_clear) struct container container = {0};
    struct sandbox_config *config = &options->config;
    int result = read_container(options, call, call->bundle, &container, error);

    if (result < 0)
        return result;
    config->is_unstarted = true;
    oci_identify(call->id, config);
    oci_describe(call->id, call->bundle, NULL, &container.facts, config);
    bind_wanted_secrets(container.policy, &config->secrets);

    CLEANUP(api_attach_clear)
    struct api_attach request = sandbox_options_request(options, container.policy, config);

    result = api_call(
        &(struct api_call){.method = "POST", "sandboxes", NULL, api_attach_fields, &request}, NULL,
        error);
    return result == -EEXIST ? 0 : result;
}

/* After a failure the container is ended: containerd would leave it waiting for ever. */
static int enforce_or_end(void *options, const struct oci_call *call, struct error *error)
{
    AUTO_FREE char *bundle = NULL;
    pid_t pid = 0;
    int result = oci_call_state(call, &pid, &bundle, error);

    if (result < 0)
        return result;

    AUTO_CLOSE const int process = pidfd_open(pid, 0);
    result = enforce(options, call, pid, bundle, error);
    if (result < 0 && pidfd_send_signal(process, SIGKILL, NULL, 0) == 0)
        poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, KILL_WAIT_MS);
    return result;
}

static int prepare(struct sandbox_options *options, const struct oci_call *call,
                   struct error *error)
{
    if (call->verb == OCI_HARMLESS)
        return 0;
    if (call->verb == OCI_EXEC)
        return exec(options, call, error);
    if (!oci_runtime_is_supported(call->argv[0]))
        return oci_refuse_runtime(call->argv[0], error);
    if (call->verb == OCI_UNKNOWN)
        return error_set(
            error, -ENOTSUP,
            "'%s' is not supported: a container is enforced between 'create' and 'start'",
            call->argv[call->verb_index]);
    if (!call->id)
        return error_set(error, -EINVAL, "'%s' needs a container's id",
                         call->argv[call->verb_index]);
    if (call->verb == OCI_REGISTER)
        return register_container(options, call, error);
    return call->verb == OCI_START ? enforce_or_end(options, call, error)
                                   : create(options, call, error);
}

/* Becomes the runtime, but for `run`, a registration and after a failure. */
static int wrap(struct sandbox_options *options, char **argv)
{
    struct oci_call call;
    struct error error;

    /* Podman makes some calls with an empty environment, and the default has no sbin. */
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", false);
    oci_call_parse(argv, &call);

    const int result = prepare(options, &call, &error);

    if (result == 0 && call.verb == OCI_REGISTER)
        return EXIT_DONE;
    if (result == 0 && call.verb == OCI_RUN) {
        const int status = oci_run(&call, enforce_or_end, options, &error);

        if (status >= 0)
            return status;
    } else if (result == 0) {
        execvp(argv[0], argv);
        error_errno(&error, -errno, "cannot run %s", argv[0]);
    }

    AUTO_FREE char *message = text_escape(error.text);
    log_message("%s", message);
    oci_call_log_failure(&call, message);
    return EXIT_FAILED;
}

static int oci_runtime_main(int argc, char **argv)
{
    static const struct option known[] = {
        SANDBOX_LONG_OPTIONS,
        {"runtime", required_argument, NULL, OPTION_RUNTIME},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static char default_runtime[] = "runc";
    CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
    char *runtime = default_runtime;

    for (int option; (option = getopt_long(argc, argv, "+:h", known, NULL)) != -1;) {
        if (option == OPTION_RUNTIME)
            runtime = optarg;
        else if (option == 'h')
            return command_help(&command_oci_runtime);
        else if (!sandbox_options_take(&options, &command_oci_runtime, option, argv))
            return EXIT_USAGE;
    }
    if (strcmp(argv[optind - 1], "--") != 0 && optind < argc)
        return command_misuse(
            &command_oci_runtime,
            "unexpected argument '%s'; Docker splits runtimeArgs at spaces, so put such a rule in a policy file",
            argv[optind]);
    if (strcmp(argv[optind - 1], "--") != 0)
        return command_misuse(&command_oci_runtime,
                              "end the options with '--'; the engine's arguments follow it");
    argv[optind - 1] = runtime;
    return wrap(&options, argv + optind - 1);
}

const struct command command_oci_runtime = {
    .name = "oci-runtime",
    .summary = "Enforce each container of Docker or Podman from its first instruction",
    .help = "Usage: egressctl oci-runtime [--runtime PROGRAM] [OPTIONS] -- RUNTIME ARGS...\n"
            "\n"
            "A container engine calls this in place of runc. Each container is enforced before\n"
            "its entrypoint, at every start, or else it does not start. Its sandbox is named by\n"
            "its short id, after NAME- with --name. It also answers to the container's name.\n"
            "Whoever starts a container may give it the labels egressctl.ceiling and\n"
            "egressctl.for, which only narrow, and under --ceiling the label egressctl.policy.\n"
            "\n"
            "Options:\n"
            "  --runtime PROGRAM       runc, which is the default, or crun\n" SANDBOX_OPTIONS_HELP
            "  -h, --help              print this help\n"
            "\n"
            "Example:\n"
            "  # In a script to give to Podman as its --runtime:\n"
            "  exec egressctl oci-runtime --policy pypi -- \"$@\"\n",
    .main = oci_runtime_main,
};
