#include "cli/run/secrets/secrets.h"

#include <string.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/environment.h"
#include "base/placeholder.h"
#include "platform/git_credentials.h"
#include "policy/secrets.h"

#define MAX_WORD_LENGTH 15

static const struct policy_secret *find_statement(const struct policy_secret *all, size_t count,
                                                  const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(all[i].name, name) == 0)
            return &all[i];
    return NULL;
}

static int read_variable(const struct strings *environment, const char *name, char **value,
                         struct error *error)
{
    const char *text = environment_get(environment, name);

    return secret_take(name, SECRET_FROM_VARIABLE, text, text ? strlen(text) : 0, value, error);
}

/*
 * A server on this machine is given a word such as "lmstudio" for a key. No key of a preset's
 * service is like that, and a placeholder in its place would also change paths and models' names.
 */
static int check_is_key(const struct policy *policy, const struct policy_secret *secret,
                        const char *value, struct error *error)
{
    AUTO_FREE char *origin = policy_rule_origin(policy, secret->rule);
    const size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyz-_");

    if (!secret->is_optional || strncmp(origin, "preset:", strlen("preset:")) != 0 ||
        value[length] || length > MAX_WORD_LENGTH)
        return 0;
    return error_set(error, -ERANGE, "it holds a plain word, and no key of the preset's service");
}

/* What worked before a preset had this statement goes on working, and the user is told. */
static int choose(struct job *job, const struct policy *policy, const struct policy_secret *secret,
                  struct error *error)
{
    struct secret_bindings *bindings = &job->request.config.secrets;
    CLEANUP(secret_freep) char *value = NULL;
    struct error why;

    if (secret_bindings_find(bindings, secret->name))
        return policy_check_secret_ceiling(policy, secret->name, error);

    int result = read_variable(&job->environment, secret->name, &value, &why);
    if (result == -ENOENT && secret->is_optional)
        return 0;
    if (result == -ENOENT)
        return error_set(error, result, "%s; export it%s, or give --secret-from %s=file:PATH",
                         why.text, getenv("SUDO_UID") ? " and run egressctl without sudo" : "",
                         secret->name);
    if (result == 0)
        result = policy_check_secret_ceiling(policy, secret->name, &why)
                     ?: check_is_key(policy, secret, value, &why);
    if (result == 0)
        secret_bindings_add(bindings, secret->name)->source = xstrdup(SECRET_FROM_VARIABLE);
    else if (!secret->is_optional || result == -EINVAL)
        return error_set(error, result, "%s", why.text);
    else if (!job->quiet)
        log_message("the command gets the real %s: %s", secret->name, why.text);
    return 0;
}

int run_secrets_choose(struct job *job, const struct policy *policy, struct error *error)
{
    const struct secret_bindings *bindings = &job->request.config.secrets;
    struct policy_secret all[POLICY_MAX_SECRETS];
    const size_t count = policy_list_secrets(policy, all);
    int result = 0;

    for (size_t i = 0; i < bindings->count; i++)
        if (!find_statement(all, count, bindings->items[i].name))
            return error_set(
                error, -EINVAL,
                "--secret-from names %.80s, which is no secret of the policy; add --secret '%.80s for HOST'",
                bindings->items[i].name, bindings->items[i].name);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = choose(job, policy, &all[i], error);
    return result;
}

/* They have one length. */
static bool mask(char *text, const char *value, const char *placeholder)
{
    const size_t length = strlen(value);
    bool is_found = false;

    for (; (text = strstr(text, value)); text += length) {
        memcpy(text, placeholder, length);
        is_found = true;
    }
    return is_found;
}

static void mask_process(const struct job *job, const char *value, const char *placeholder)
{
    for (char **word = job->arguments; *word; word++)
        mask(*word, value, placeholder);
    for (char **entry = environ; entry && *entry; entry++)
        mask(strchrnul(*entry, '='), value, placeholder);
}

void run_secrets_mask_process(const struct job *job)
{
    const struct secret_bindings *bindings = &job->request.config.secrets;

    for (size_t i = 0; i < bindings->count; i++) {
        const char *name = bindings->items[i].name;
        CLEANUP(secret_freep) char *value = NULL;

        /* A core dump would land where the workload can read it. */
        prctl(PR_SET_DUMPABLE, 0);
        if (read_variable(&job->environment, name, &value, &(struct error){0}) < 0)
            continue;

        AUTO_FREE char *placeholder = placeholder_make(name, value);

        mask_process(job, value, placeholder);
    }
}

static int open_file(const void *context, int flags)
{
    return source_file_open(&((const struct run_secret *)context)->file, flags);
}

static const char *find_replaced(const void *context)
{
    return source_command_replaced_part(&((const struct run_secret *)context)->command);
}

static int start_file(struct run_secret *secret, const char *spec, const struct job *job,
                      int cancel, struct error *error)
{
    const char *path = secret_spec_file(spec);

    if (path_is_within(path, "/dev/fd") || path_is_within(path, "/dev/stdin") ||
        path_is_within(path, "/proc"))
        return error_set(
            error, -EINVAL,
            "the secret %s: %s is a descriptor, which the command would inherit; use the variable, or command:",
            secret->name, path);
    secret->file = source_file_at(path, job->user.uid);
    if (source_file_is_behind_link(&secret->file) && job->caller.uid != job->user.uid)
        return error_set(
            error, -EPERM,
            "the secret %s: a workload could have changed a symbolic link on the way to %s. It leads to %s; give that if you mean it",
            secret->name, path, secret->file.real);
    secret->caller.open_file = open_file;
    return secret_source_open(secret->name, spec, &secret->caller, cancel, &secret->source, error);
}

static int start_command(struct run_secret *secret, const char *text, const struct job *job,
                         int cancel, struct error *error)
{
    const struct path_user workload = user_for_paths(&job->user);
    const struct file_identity root = user_assume(&job->caller);
    struct source_command *command = &secret->command;
    struct error why;

    source_command_plan(command, text, &job->callers_environment, &workload);
    user_resume(&root);
    secret->environment = xcalloc(command->environment.count + 1, sizeof(char *));
    memcpy(secret->environment, command->environment.items,
           command->environment.count * sizeof(char *));
    secret->caller.environment = secret->environment;
    secret->caller.directory = command->is_moved ? "/" : NULL;
    secret->caller.find_replaced = find_replaced;

    AUTO_FREE char *spec = xasprintf("command:%s", command->text);
    const int result =
        secret_source_open(secret->name, spec, &secret->caller, cancel, &secret->source, &why);

    if (result == 0 || (!command->is_moved && !command->left_out))
        return result ? error_set(error, result, "%s", why.text) : 0;
    return error_set(error, result, "%s. Away from what the sandbox can write, it runs%s%s%s%s",
                     why.text, command->is_moved ? " in /" : "",
                     command->left_out ? " without " : "", command->left_out ?: "",
                     command->left_out ? " on its PATH" : "");
}

static int read_first(struct run_secret *secret, const char *spec, const struct job *job,
                      int cancel, struct error *error)
{
    const struct user *caller = &job->caller;
    const char *command = secret_spec_command(spec);

    if (!command && !secret_spec_file(spec))
        return read_variable(&job->callers_environment, secret->name, &secret->value, error);
    secret->caller = (struct secret_caller){caller->uid, caller->gid, caller->groups,
                                            caller->group_count, .context = secret};

    const int result = command ? start_command(secret, command, job, cancel, error)
                               : start_file(secret, spec, job, cancel, error);
    if (result == 0)
        secret->value = xstrdup(secret_source_reading(secret->source)->value);
    return result;
}

bool run_secrets_mask(const struct run_secrets *secrets, char *text)
{
    bool is_found = false;

    for (size_t i = 0; i < secrets->count; i++)
        is_found |= mask(text, secrets->items[i].value, secrets->items[i].placeholder);
    return is_found;
}

/* Another variable may hold a value too, as GH_TOKEN does beside GITHUB_TOKEN. */
static void give_placeholders(const struct run_secrets *secrets, struct job *job)
{
    for (size_t i = 0; i < job->environment.count; i++)
        run_secrets_mask(secrets, strchrnul(job->environment.items[i], '='));
    for (size_t i = 0; i < secrets->count; i++) {
        const struct run_secret *secret = &secrets->items[i];

        job_setenv(job, secret->name, secret->placeholder);
        mask_process(job, secret->value, secret->placeholder);
    }

    AUTO_FREE char *git = git_credentials_parameters(job_getenv(job, GIT_CREDENTIALS_VARIABLE),
                                                     secrets->policy, &job->request.config.secrets);
    if (git)
        job_setenv(job, GIT_CREDENTIALS_VARIABLE, git);
}

static void secret_clear(struct run_secret *secret)
{
    secret_source_closep(&secret->source);
    source_file_clear(&secret->file);
    source_command_clear(&secret->command);
    secret_free(secret->value);
    free(secret->placeholder);
    free(secret->environment);
    free(secret->name);
}

static bool is_optional(const struct policy *policy, const char *name)
{
    struct policy_secret all[POLICY_MAX_SECRETS];
    const struct policy_secret *secret =
        find_statement(all, policy_list_secrets(policy, all), name);

    return secret && secret->is_optional;
}

/* Takes the last one away. Its variable goes too, since the caller meant to keep that key outside.
 */
static void leave_out(struct run_secrets *secrets, struct job *job, const struct error *why)
{
    struct run_secret *secret = &secrets->items[--secrets->count];
    const struct path_user workload = user_for_paths(&job->user);
    AUTO_FREE char *weak =
        secret->file.given ? path_weak_part(secret->file.given, &workload) : NULL;

    if (!job->quiet)
        log_message("%s; it is optional, and is left out%s", why->text,
                    weak ? ". The command can put a key of its own there, for the next run" : "");
    job_setenv(job, secret->name, NULL);
    secret_bindings_remove(&job->request.config.secrets, secret->name);
    secret_clear(secret);
}

int run_secrets_open(struct run_secrets *secrets, struct job *job, int cancel, struct error *error)
{
    struct secret_bindings *bindings = &job->request.config.secrets;
    struct api_secrets *values = &job->request.values;

    if (policy_unpack(job->request.policy.packed, &secrets->policy, error) < 0)
        return -EINVAL;
    prctl(PR_SET_DUMPABLE, 0);
    secrets->items = xcalloc(bindings->count, sizeof(*secrets->items));
    values->items = xcalloc(bindings->count, sizeof(*values->items));
    while (secrets->count < bindings->count) {
        struct secret_binding *binding = &bindings->items[secrets->count];
        struct run_secret *secret = &secrets->items[secrets->count++];

        *secret = (struct run_secret){.name = xstrdup(binding->name), .file.directory = -1};

        const int result = read_first(secret, binding->source, job, cancel, error);
        if (secret_is_absent(result) && is_optional(secrets->policy, secret->name)) {
            leave_out(secrets, job, error);
            continue;
        }
        if (result < 0)
            return result;
        /* Under `sudo egressctl run` it has the command's text, and so perhaps a vault's key. */
        if (secret_spec_command(binding->source))
            job_setenv(job, "SUDO_COMMAND", NULL);
        secret->placeholder = placeholder_make(secret->name, secret->value);
        string_set(&binding->placeholder, secret->placeholder);
        values->items[values->count++] =
            (struct api_secret){.name = xstrdup(secret->name), .value = xstrdup(secret->value)};
    }
    give_placeholders(secrets, job);
    return 0;
}

const struct run_secret *run_secrets_find(const struct run_secrets *secrets, const char *name)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (strcmp(secrets->items[i].name, name) == 0)
            return &secrets->items[i];
    return NULL;
}

void run_secrets_clear(struct run_secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        secret_clear(&secrets->items[i]);
    free(secrets->items);
    policy_freep(&secrets->policy);
    *secrets = (struct run_secrets){0};
}
