#include "platform/placeholders.h"

#include "base/alloc.h"
#include "base/environment.h"
#include "base/secret_read.h"
#include "platform/git_credentials.h"
#include "policy/secrets.h"

static json_t *make_note(const struct policy *policy, const struct secret_bindings *bound)
{
    AUTO_FREE char *git = git_credentials_parameters(NULL, policy, bound);
    json_t *placeholders = json_object();

    for (size_t i = 0; i < bound->count; i++)
        json_object_set_new(placeholders, bound->items[i].name,
                            json_string(bound->items[i].placeholder));
    return json_pack("{s:o, s:s*}", "placeholders", placeholders, "git", git);
}

int placeholders_choose(const struct policy *policy, const struct placeholders_source *source,
                        json_t **note, struct error *error)
{
    CLEANUP(sandbox_config_clear) struct sandbox_config bound = {0};
    struct policy_secret secrets[POLICY_MAX_SECRETS];
    const size_t count = policy_list_secrets(policy, secrets);

    for (size_t i = 0; i < count; i++) {
        const char *name = secrets[i].name;
        AUTO_FREE char *placeholder = NULL;
        const int beyond = policy_check_secret_ceiling(policy, name, error);
        const int result = beyond ?: source->make(source->context, name, &placeholder, error);

        if (result == 0)
            secret_bindings_add(&bound.secrets, name)->placeholder = TAKE_PTR(placeholder);
        else if (secrets[i].is_optional && (beyond || secret_is_absent(result)))
            source->leave_out(source->context, name, result, error);
        else
            return result;
    }
    *note = make_note(policy, &bound.secrets);
    return 0;
}

void placeholders_set(struct strings *environment, const json_t *note)
{
    const char *name, *git = json_text(note, "git");
    json_t *placeholder;

    json_object_foreach(json_object_get(note, "placeholders"), name, placeholder)
        environment_set(environment, name, json_string_value(placeholder));

    const char *own = environment_get(environment, GIT_CREDENTIALS_VARIABLE) ?: "";

    if (git && !strstr(own, git)) {
        AUTO_FREE char *both = xasprintf("%s%s%s", own, *own ? " " : "", git);

        environment_set(environment, GIT_CREDENTIALS_VARIABLE, both);
    }
}
