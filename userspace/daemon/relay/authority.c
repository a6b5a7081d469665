#include "daemon/relay/authority.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"
#include "base/program.h"
#include "base/task.h"
#include "policy/request.h"
#include "policy/secrets.h"

#define CERTIFICATE_END "-----END CERTIFICATE-----\n"

/* Returns its exit status. */
static int run_relay(const char *verb, const char *argument, char **output, struct error *error)
{
    const int program = program_hold("egressctl-relay", error);

    if (program < 0)
        return program;

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", program);
    const int result = OFF_LOOP(process_run((const char *[]){path, verb, argument, NULL}, output));

    return result < 0 ? error_errno(error, result, "cannot run egressctl-relay") : result;
}

/* Making one is half of what inspection adds to a start, so each use prepares the next. */
static char *spare;
static bool is_making_spare;

static void make_spare(void *context)
{
    AUTO_FREE char *pem = NULL;
    struct error error;

    (void)context;
    if (run_relay("authority", NULL, &pem, &error) == 0)
        spare = TAKE_PTR(pem);
    is_making_spare = false;
}

int authority_make(struct relay_config *config, struct error *error)
{
    AUTO_FREE char *pem = TAKE_PTR(spare);
    const int status = pem ? 0 : run_relay("authority", NULL, &pem, error);
    char *end = status == 0 ? strstr(pem, CERTIFICATE_END) : NULL;

    if (!end)
        return status < 0 ? status : error_set(error, -EIO, "cannot make a certificate authority");
    end += strlen(CERTIFICATE_END);
    string_set(&config->ca_key, end);
    *end = '\0';
    string_set(&config->ca_cert, pem);
    if (!spare && !is_making_spare)
        is_making_spare = task_start(make_spare, NULL) == 0;
    return 0;
}

static int check_given(const struct relay_config *config, struct error *error)
{
    const char *const texts[] = {config->ca_cert, config->ca_key, config->upstream_ca,
                                 config->sign_key, config->sign_agent};
    AUTO_CLOSE const int file = memfd_create("certificates", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", getpid(), file);
    AUTO_FREE char *fault = NULL;
    int result = file < 0 ? -errno : 0;

    for (size_t i = 0; i < ARRAY_SIZE(texts) && result == 0; i++)
        result = file_write_all(file, texts[i] ?: "", strlen(texts[i] ?: "") + 1);
    if (result < 0)
        return error_errno(error, result, "cannot check the certificates");
    result = run_relay("check", path, &fault, error);
    return result > 0 ? error_set(error, -EINVAL, "%s", fault) : result;
}

static int check_kind(const struct sandbox_config *config, const struct policy *policy,
                      struct error *error)
{
    if (config->interface && policy_relay_needs(policy).inspects)
        return error_set(
            error, -EINVAL,
            "the requests of a guest behind an interface cannot be inspected; remove the request rules, 'inspect', 'secret' and 'sign', or run egressctl inside the guest");
    if (authority_is_agents(config))
        return 0;
    if (config->kind == KIND_POD && !config->relay.ca_cert && policy_relay_needs(policy).decrypts)
        return error_set(
            error, -EINVAL,
            "the TLS of a pod that runs already cannot be inspected, since nothing makes it trust an authority; opt its namespace in and create it again, or remove the request rules for HTTPS, 'inspect', 'secret' and 'sign'");
    return policy_check_signing(policy, config->relay.sign_key, error);
}

int authority_provide(struct sandbox_config *config, const struct policy *policy,
                      struct error *error)
{
    struct relay_config *relay = &config->relay;
    int result = check_kind(config, policy, error);

    if (result == 0 && !relay->ca_cert != !relay->ca_key)
        return error_set(error, -EINVAL, "an authority needs both its certificate and its key");
    if (result == 0 &&
        (relay->ca_cert || relay->upstream_ca || relay->sign_key || relay->sign_agent))
        result = check_given(relay, error);
    if (result < 0 || relay->ca_cert || !policy_relay_needs(policy).decrypts)
        return result;
    return authority_make(relay, error);
}

int authority_check_policy(const struct sandbox_config *config, const struct policy *policy,
                           struct error *error)
{
    const int result = check_kind(config, policy, error);

    if (result < 0 || config->relay.ca_cert || !policy_relay_needs(policy).decrypts)
        return result;
    if (authority_is_agents(config))
        return error_set(
            error, -EINVAL,
            "these rules inspect TLS, and %s was given no certificate authority to trust; create the pod again with the annotation egressctl/trust=true",
            config->name);
    if (authority_is_installed_for(config))
        return error_set(
            error, -EINVAL,
            "these rules inspect TLS, and %s was given no certificate authority to trust; start it again with a request rule or an 'inspect'",
            config->name);
    return error_set(
        error, -EINVAL,
        "these rules inspect TLS, and %s was given no certificate authority to trust; 'egressctl ca %s' makes one: have the workload trust it, and try again",
        config->name, config->name);
}
