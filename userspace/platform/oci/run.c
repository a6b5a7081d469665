#include "platform/oci/run.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/process.h"

#define SIGNALLED_STATUS 128
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The options of `run` that `create` lacks, and the others up to a NULL. */
struct run_options {
    bool keeps, detaches;
    const char **create;
    size_t create_count;
};

static volatile sig_atomic_t started_pid, early_signal;

static void on_signal(int number)
{
    const int saved = errno;

    if (started_pid)
        kill(started_pid, number);
    else
        early_signal = number;
    errno = saved;
}

/* With handlers and not with a mask, which the container would inherit. */
static void catch_signals(void)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

    for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
        sigaction(forwarded[i],
                  &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGCHLD, SIG_DFL);
}

static void run_options_clear(struct run_options *options)
{
    free(options->create);
}

static void read_options(const struct oci_call *call, struct run_options *options)
{
    APPEND(options->create, options->create_count, "create");
    for (char **word = call->argv + call->verb_index + 1; *word; word++) {
        if (strcmp(*word, "--keep") == 0)
            options->keeps = true;
        else if (strcmp(*word, "--detach") == 0 || strcmp(*word, "-d") == 0)
            options->detaches = true;
        else if (strcmp(*word, "--no-subreaper") != 0)
            APPEND(options->create, options->create_count, *word);
    }
    APPEND(options->create, options->create_count, NULL);
}

/* With the call's global options. Returns the runtime's exit status, or a negative errno. */
static int call_runtime(const struct oci_call *call, const char *const *words, struct error *error)
{
    AUTO_FREE const char **argv = NULL;
    size_t count = 0;

    for (int i = 0; i < call->verb_index; i++)
        APPEND(argv, count, call->argv[i]);
    for (const char *const *word = words; *word; word++)
        APPEND(argv, count, *word);
    APPEND(argv, count, NULL);

    const int status = process_run(argv, NULL);
    return status < 0 ? error_errno(error, status, "cannot run %s %s", argv[0], *words) : status;
}

/* Other orphans come to us too, where the container shares our process namespace. */
static int await_exit(pid_t pid, struct error *error)
{
    int status = 0;

    for (pid_t ended = 0; ended != pid;)
        if ((ended = TEMP_FAILURE_RETRY(wait(&status))) < 0)
            return error_errno(error, -errno, "cannot wait for the container");
    started_pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS + WTERMSIG(status);
}

static int start(const struct oci_call *call, pid_t pid, struct error *error)
{
    started_pid = pid;
    if (early_signal)
        return SIGNALLED_STATUS + early_signal;
    return call_runtime(call, WORDS("start", call->id), error);
}

int oci_run(const struct oci_call *call, oci_enforcer *enforce, void *context, struct error *error)
{
    CLEANUP(run_options_clear) struct run_options options = {0};
    AUTO_FREE char *bundle = NULL;
    pid_t pid = 0;

    read_options(call, &options);
    catch_signals();
    /* The container's first process becomes our child when `create` exits. */
    if (!options.detaches && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_errno(error, -errno, "cannot become the container's parent");

    int status = call_runtime(call, options.create, error);
    if (status != 0)
        return status;
    status = oci_call_state(call, &pid, &bundle, error)
        ?: enforce(context, call, error)
        ?: start(call, pid, error);

    const bool has_started = status == 0;

    if (has_started && options.detaches)
        return 0;
    if (has_started)
        status = await_exit(pid, error);
    else if (pid && !options.detaches && kill(pid, SIGKILL) == 0)
        await_exit(pid, &(struct error){0}); /* `delete` would wait for it to be reaped */
    if (!has_started || !options.keeps)
        call_runtime(call, WORDS("delete", "--force", call->id), &(struct error){0});
    return status;
}
