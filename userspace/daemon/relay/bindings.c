#include "daemon/relay/bindings.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "base/placeholder.h"
#include "base/secret_read.h"
#include "daemon/relay/authority.h"
#include "policy/secrets.h"

struct wanted {
    struct policy_secret items[POLICY_MAX_SECRETS];
    size_t count;
};

static struct wanted wanted_by(const struct policy *policy)
{
    struct wanted wanted;

    wanted.count = policy_list_secrets(policy, wanted.items);
    return wanted;
}

static const struct policy_secret *find_wanted(const struct wanted *wanted, const char *name)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (strcmp(wanted->items[i].name, name) == 0)
            return &wanted->items[i];
    return NULL;
}

static bool is_good_placeholder(const char *text)
{
    size_t length = 0;

    while (isascii(text[length]) && isprint((unsigned char)text[length]))
        length++;
    return !text[length] && length >= SECRET_MIN_BYTES && length <= SECRET_MAX_BYTES;
}

int bindings_check(const struct api_attach *request, const struct policy *policy,
                   struct error *error)
{
    const struct secret_bindings *bindings = &request->config.secrets;
    const struct wanted wanted = wanted_by(policy);

    if (request->values.count && !request->config.owner)
        return error_set(error, -EINVAL, "only a sandbox with an owner is given values");
    if (authority_is_agents(&request->config))
        return 0;
    for (size_t i = 0; i < bindings->count; i++) {
        const struct secret_binding *binding = &bindings->items[i];

        if (!find_wanted(&wanted, binding->name))
            return error_set(error, -EINVAL,
                             "a source is given for %.80s, and the policy has no such 'secret'",
                             binding->name);
        if (secret_bindings_find(bindings, binding->name) != binding)
            return error_set(error, -EINVAL, "the secret %s is given twice", binding->name);
        if (binding->placeholder && !is_good_placeholder(binding->placeholder))
            return error_set(error, -EINVAL,
                             "the placeholder of %s must be %d to %d printable ASCII characters",
                             binding->name, SECRET_MIN_BYTES, SECRET_MAX_BYTES);
    }
    return 0;
}

static int check_usable(const struct sandbox_config *config, const struct policy *policy,
                        const char *name, struct error *error)
{
    if (config->interface || (config->kind == KIND_POD && !authority_is_agents(config)))
        return error_set(
            error, -EINVAL,
            "the secret %s cannot be used, since the TLS of %s cannot be inspected; "
            "remove its statement",
            name, config->interface ? "a guest behind an interface" : "a pod that runs already");
    /* With no owner, the daemon would read the source with its own rights. */
    if (config->member_uid && !config->owner)
        return error_set(error, -EPERM, "the secret %s cannot be used: a member's come from 'run'",
                         name);
    return policy_check_secret_ceiling(policy, name, error) < 0 ? -EPERM : 0;
}

/*
 * A workload that is attached as it runs has no placeholder and trusts no authority, unless its
 * operator has seen to that. So a preset's optional secret does not begin to inspect it unasked.
 */
static void offer_file(struct sandbox_config *config, const char *name, struct strings *warnings)
{
    AUTO_FREE char *source = secret_spec_default(paths_get()->secrets, name);

    if (OFF_LOOP(access(secret_spec_file(source), F_OK)) < 0)
        return;
    if (config->relay.ca_cert)
        secret_bindings_add(&config->secrets, name);
    else
        strings_addf(warnings,
                     "the optional secret %s is left out, since the workload may not trust the "
                     "relay; --secret-from %s=%s uses it",
                     name, name, source);
}

static int choose(struct sandbox_config *config, const struct policy *policy,
                  const struct policy_secret *secret, struct strings *warnings, struct error *error)
{
    const int result = check_usable(config, policy, secret->name, error);
    const bool is_given = secret_bindings_find(&config->secrets, secret->name);

    if (result < 0 && !secret->is_optional)
        return result;
    if (result < 0 && is_given) {
        strings_addf(warnings, "%s; it is optional, and is left out", error->text);
        secret_bindings_remove(&config->secrets, secret->name);
    }
    if (result < 0 || is_given || authority_is_installed_for(config))
        return 0;
    if (secret->is_optional)
        offer_file(config, secret->name, warnings);
    else
        secret_bindings_add(&config->secrets, secret->name);
    return 0;
}

static int read_first(const struct sandbox_config *config, struct secret_binding *binding,
                      const struct secret_binding *before, const struct api_secrets *values,
                      struct supply *supply, struct error *error)
{
    const char *value = NULL;

    if (!binding->source)
        binding->source = config->owner ? xstrdup(SECRET_FROM_VARIABLE)
                                        : secret_spec_default(paths_get()->secrets, binding->name);
    /* The daemon never runs an owner's command, so it has no cause to store the arguments. */
    if (config->owner)
        secret_free(TAKE(binding->source, secret_spec_redact(binding->source)));

    const int result = supply_add(supply, binding, config->owner ? values : NULL, &value, error);
    if (result < 0)
        return result;
    if (!binding->placeholder)
        binding->placeholder =
            before ? xstrdup(before->placeholder) : placeholder_make(binding->name, value);
    if (strstr(binding->placeholder, value))
        return error_set(error, -EINVAL, "the secret %s: its source holds its placeholder",
                         binding->name);
    return 0;
}

/* They come from the pod, so a bad one must not keep it from being enforced. Values come later. */
static void keep_permitted(struct secret_bindings *bindings, const struct policy *policy,
                           const struct wanted *wanted)
{
    for (size_t i = bindings->count; i-- > 0;) {
        const struct secret_binding *binding = &bindings->items[i];

        if (!find_wanted(wanted, binding->name) || !binding->source ||
            !is_good_placeholder(binding->placeholder ?: "") ||
            secret_bindings_find(bindings, binding->name) != binding ||
            policy_check_secret_ceiling(policy, binding->name, &(struct error){0}) < 0)
            secret_bindings_remove(bindings, binding->name);
    }
}

int bindings_make(struct sandbox_config *config, const struct sandbox_config *last,
                  const struct policy *policy, const struct api_secrets *values,
                  struct supply *supply, struct strings *warnings, struct error *error)
{
    struct secret_bindings *bindings = &config->secrets;
    const struct wanted wanted = wanted_by(policy);
    int result = 0;

    if (authority_is_agents(config)) {
        keep_permitted(bindings, policy, &wanted);
        return 0;
    }
    for (size_t i = 0; i < wanted.count && result == 0; i++)
        result = choose(config, policy, &wanted.items[i], warnings, error);
    if (bindings->count > POLICY_MAX_SECRETS)
        return error_set(error, -EINVAL, "a sandbox has up to %d secrets", POLICY_MAX_SECRETS);
    for (size_t i = 0; i < bindings->count && result == 0;) {
        struct secret_binding *binding = &bindings->items[i];
        const struct policy_secret *secret = find_wanted(&wanted, binding->name);

        if (!secret)
            strings_addf(
                warnings,
                "it keeps the rules of a reload, which lack the secret %s, so that placeholder is not exchanged",
                binding->name);
        result = read_first(config, binding,
                            last ? secret_bindings_find(&last->secrets, binding->name) : NULL,
                            values, supply, error);
        /* With a placeholder, the workload has been told that there is a value. */
        if (secret_is_absent(result) && !binding->placeholder && (!secret || secret->is_optional)) {
            strings_addf(warnings, "%s; it is optional, and is left out", error->text);
            secret_bindings_remove(bindings, binding->name);
            result = 0;
        } else {
            i++;
        }
    }
    return secret_is_absent(result) ? -EINVAL : result;
}

static int check_bound(const struct sandbox_config *config, const struct policy *policy,
                       const char *name, struct error *error)
{
    const int result = check_usable(config, policy, name, error);

    if (result < 0 || secret_bindings_find(&config->secrets, name))
        return result;
    return error_set(error, -EINVAL,
                     "the workload was given no placeholder for the secret %s, which it can get "
                     "only at its start; start it with this policy",
                     name);
}

int bindings_fit_policy(const struct sandbox_config *config, struct shared_policy **shared,
                        struct error *error)
{
    const struct policy *policy = (*shared)->policy;
    const struct wanted wanted = wanted_by(policy);
    CLEANUP(strings_clear) struct strings absent = {0};

    for (size_t i = 0; i < wanted.count; i++) {
        const int result = check_bound(config, policy, wanted.items[i].name, error);

        if (result < 0 && !wanted.items[i].is_optional && !authority_is_agents(config))
            return result;
        if (result < 0 && wanted.items[i].is_optional)
            strings_add(&absent, wanted.items[i].name);
    }
    if (!absent.count)
        return 0;

    CLEANUP(policies_releasep) struct shared_policy *whole = TAKE_PTR(*shared);
    CLEANUP(policy_freep)
    struct policy *rest = OFF_LOOP(policy_without_secrets(whole->policy, &absent));

    return policies_acquire(&(struct policy_recipe){.rules_of = rest}, shared, error);
}
