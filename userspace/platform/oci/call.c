#include "platform/oci/call.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "events/text.h"

/* Of the ids that `podman build` gives its steps. Those of containers are hexadecimal. */
#define BUILDAH_PREFIX "buildah-"

/* Whether `(*word)[0]` is the option. If so, takes its value from after '=' or from the next word.
 */
static bool take_option(char ***word, const char *name, const char **value)
{
    const char *text = **word + strspn(**word, "-");
    const size_t length = strlen(name);

    if (text == **word || strncmp(text, name, length) != 0)
        return false;
    if (text[length] == '=')
        *value = text + length + 1;
    else if (!text[length] && (*word)[1])
        *value = *++*word;
    else
        return false;
    return true;
}

/* The value of an unknown option is taken for a verb, and so is refused. */
static enum oci_verb classify(const char *verb)
{
    static const char *const harmless[] = {
        "checkpoint", "delete", "events", "features", "help",  "kill",   "list",
        "pause",      "ps",     "resume", "spec",     "state", "update",
    };

    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        if (strcmp(verb, harmless[i]) == 0)
            return OCI_HARMLESS;
    if (strcmp(verb, "exec") == 0)
        return OCI_EXEC;
    if (strcmp(verb, "create") == 0)
        return OCI_CREATE;
    if (strcmp(verb, "run") == 0)
        return OCI_RUN;
    if (strcmp(verb, OCI_REGISTER_VERB) == 0)
        return OCI_REGISTER;
    return strcmp(verb, "start") == 0 ? OCI_START : OCI_UNKNOWN;
}

void oci_call_parse(char **argv, struct oci_call *call)
{
    const char *unused;
    const struct {
        const char *name;
        const char **value;
    } globals[] = {
        {"root", &call->root},  {"log", &call->log}, {"log-format", &call->log_format},
        {"log-level", &unused}, {"criu", &unused},   {"cgroup-manager", &unused},
        {"rootless", &unused},
    };
    char **word = argv + 1;

    *call = (struct oci_call){.argv = argv, .bundle = "."};
    for (; *word && **word == '-'; word++)
        for (size_t i = 0; i < ARRAY_SIZE(globals); i++)
            if (take_option(&word, globals[i].name, globals[i].value))
                break;
    call->verb_index = (int)(word - argv);
    if (!*word)
        return;
    call->verb = classify(*word);
    while (*++word)
        if (!take_option(&word, "bundle", &call->bundle) &&
            !take_option(&word, "b", &call->bundle) &&
            !take_option(&word, "process", &call->process))
            call->id = *word;
    call->is_build_step =
        call->verb == OCI_RUN ||
        (call->id && strncmp(call->id, BUILDAH_PREFIX, strlen(BUILDAH_PREFIX)) == 0);
}

/* Returns what `RUNTIME state ID` prints, or NULL. */
static json_t *ask_state(const struct oci_call *call)
{
    AUTO_FREE const char **argv = xcalloc((size_t)call->verb_index + 3, sizeof(*argv));
    posix_spawn_file_actions_t files;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    memcpy(argv, call->argv, (size_t)call->verb_index * sizeof(*argv));
    argv[call->verb_index] = "state";
    argv[call->verb_index + 1] = call->id;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);

    const int failure = posix_spawnp(&child, argv[0], &files, NULL, (char **)argv, environ);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);

    json_t *state = json_loadfd(ends[0], 0, NULL);
    close(ends[0]);
    if (!failure)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return state;
}

/*
 * The same from runc's own files, which spares a start of runc. Their form is no promise of runc's,
 * so anything unexpected gives NULL.
 */
static json_t *read_runc_state(const struct oci_call *call)
{
    static const char prefix[] = "bundle=";
    const char *root = call->root ? call->root : "/run/runc";
    AUTO_FREE char *gate = xasprintf("%s/%s/exec.fifo", root, call->id);
    AUTO_FREE char *path = xasprintf("%s/%s/state.json", root, call->id);
    const json_t *label;
    size_t index;

    if (strcmp(basename(call->argv[0]), "runc") != 0)
        return NULL;

    /* It has numbers that do not fit a signed integer. */
    AUTO_JSON json_t *saved = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);
    const int pid = (int)json_number_value(json_object_get(saved, "init_process_pid"));
    const char *bundle = NULL;
    int bundles = 0;

    /* The container's annotations are labels too, and one of them could have that name. */
    json_array_foreach(json_object_get(json_object_get(saved, "config"), "labels"), index, label) {
        if (json_is_string(label) &&
            strncmp(json_string_value(label), prefix, strlen(prefix)) == 0) {
            bundle = json_string_value(label) + strlen(prefix);
            bundles++;
        }
    }
    if (pid <= 0 || bundles != 1)
        return NULL;
    return json_pack("{s:s, s:i, s:s}", "status", access(gate, F_OK) == 0 ? "created" : "other",
                     "pid", pid, "bundle", bundle);
}

int oci_call_state(const struct oci_call *call, pid_t *pid, char **bundle, struct error *error)
{
    AUTO_JSON json_t *state = read_runc_state(call);

    if (!json_has_text(state, "status", "created"))
        json_decref(TAKE(state, ask_state(call)));
    if (!json_has_text(state, "status", "created") || json_number_at(state, "pid") <= 0 ||
        !json_text(state, "bundle"))
        return error_set(error, -ESRCH, "%s has no container %s that waits to be started",
                         call->argv[0], call->id);
    *pid = (pid_t)json_number_at(state, "pid");
    *bundle = xstrdup(json_text(state, "bundle"));
    return 0;
}

char *oci_call_bundle(const struct oci_call *call)
{
    AUTO_JSON json_t *state = read_runc_state(call) ?: ask_state(call);

    return json_text(state, "bundle") ? xstrdup(json_text(state, "bundle")) : NULL;
}

void oci_call_log_failure(const struct oci_call *call, const char *message)
{
    if (!call->log || !call->log_format || strcmp(call->log_format, "json") != 0)
        return;

    AUTO_CLOSE const int log = open(call->log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    AUTO_FREE char *text = xasprintf("egressctl: %s", message);
    AUTO_JSON json_t *entry = json_pack("{s:s, s:o}", "level", "error", "msg", text_to_json(text));

    if (log >= 0 && json_dumpfd(entry, log, JSON_COMPACT) == 0)
        file_write_all(log, "\n", 1);
}
