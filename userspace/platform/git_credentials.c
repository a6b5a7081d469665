#include "platform/git_credentials.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/secret_hosts.h"
#include "policy/secrets.h"

/* The kernel starts no program with a variable of 128 KiB. */
#define PARAMETERS_MAX (32 << 10)

/* NULL if the host has none for Basic, or takes the user's own credentials too. */
static const char *placeholder_for(const struct policy *policy, const char *host,
                                   const struct secret_bindings *bindings)
{
    struct policy_secret secrets[POLICY_MAX_SECRETS];
    const size_t count = policy_secrets_for(policy, host, secrets);

    for (size_t i = 0; i < count; i++) {
        const struct secret_binding *binding = secret_bindings_find(bindings, secrets[i].name);

        if (binding && binding->placeholder && !secrets[i].header && !secrets[i].admits_others)
            return binding->placeholder;
    }
    return NULL;
}

char *git_credentials_parameters(const char *existing, const struct policy *policy,
                                 const struct secret_bindings *bindings)
{
    CLEANUP(strings_clear) struct strings hosts = {0};
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    policy_list_secret_hosts(policy, &hosts);
    for (size_t i = 0; i < hosts.count && ftell(out) < PARAMETERS_MAX; i++) {
        const char *host = hosts.items[i], *placeholder = placeholder_for(policy, host, bindings);

        /*
         * The empty helper drops the user's own, which would also store the placeholder over the
         * real password. A placeholder has no character that a shell treats specially.
         */
        if (placeholder)
            fprintf(out,
                    " 'credential.https://%s.helper=' 'credential.https://%s.helper="
                    "!echo username=x-access-token; echo password=%s; :'",
                    host, host, placeholder);
    }

    AUTO_FREE char *added = text_stream_close(&stream);

    if (!*added)
        return NULL;
    return existing && *existing ? xasprintf("%s%s", existing, added) : xstrdup(added + 1);
}
