#include "run/supervise.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/client.h"
#include "kernel/cgroup.h"
#include "kernel/hooks.h"
#include "kernel/host.h"
#include "review/review.h"
#include "run/broker/broker.h"
#include "run/init.h"
#include "run/relay.h"
#include "run/report.h"
#include "run/survivors.h"
#include "run/terminal.h"
#include "run/why.h"
#include "util/alloc.h"
#include "util/paths.h"

struct supervisor {
    struct job *job;
    struct report report;
    struct exposed exposed;
    struct mount_plan mounts;
    char *name;
    int cgroup;
    int caller;
    int why, why_file;
    bool is_brokered;
    pid_t init, broker;
    pid_t group; /* the sandbox's process group, if it has its own */
};

static void supervisor_clear(struct supervisor *supervisor)
{
    report_clear(&supervisor->report);
    exposed_clear(&supervisor->exposed);
    hidden_clear(&supervisor->mounts.hidden);
    protect_clear(&supervisor->mounts.protected);
    free(supervisor->mounts.cgroup);
    free(supervisor->name);
    closep(&supervisor->cgroup);
    closep(&supervisor->why);
    closep(&supervisor->why_file);
}

static int call_daemon(const char *command, struct error *error)
{
    AUTO_JSON json_t *request = json_pack("{s:s}", "command", command);
    AUTO_JSON json_t *result = NULL;

    return client_call(request, &result, error);
}

static int request_attach(struct supervisor *supervisor, const char *cgroup, struct error *error)
{
    const struct job *job = supervisor->job;
    json_t *spec = json_object_get(job->request, "spec");
    AUTO_JSON json_t *summary = NULL;

    supervisor->is_brokered = broker_check(error) == 0;
    json_object_set_new(spec, supervisor->is_brokered ? "brokered" : "unbrokered",
                        supervisor->is_brokered ? json_true() : json_string(error->text));
    if (json_object_update_new(spec, json_pack("{s:s, s:o, s:i}", "cgroup", cgroup, "netns",
                                               json_sprintf("/proc/%d/ns/net", getpid()), "owner",
                                               getpid())) < 0)
        return error_set(error, -EINVAL, "the path of the cgroup is not UTF-8");

    const int result = client_call(job->request, &summary, error);
    if (result < 0)
        return result;
    if (!json_text(summary, "id") || !json_text(summary, "name"))
        return error_set(error, -EPROTO, "the daemon's reply names no sandbox");
    supervisor->report.sandbox_id = xstrdup(json_text(summary, "id"));
    supervisor->name = xstrdup(json_text(summary, "name"));

    const json_t *warnings = json_object_get(summary, "warnings");
    for (size_t i = 0; !job->quiet && i < json_array_size(warnings); i++)
        log_message("%s", json_string_value(json_array_get(warnings, i)));
    return 0;
}

/* Below this process's own cgroup, so that the caller's limits and accounting go on applying. */
static int create_sandbox(struct supervisor *supervisor, struct error *error)
{
    AUTO_FREE char *parent = NULL;
    int result = host_own_cgroup(&parent, error);
    if (result < 0)
        return result;

    char *path = supervisor->mounts.cgroup = xasprintf("%s/egressctl-run-XXXXXX", parent);
    if (!mkdtemp(path))
        return error_errno(error, -errno, "cannot create a cgroup in %s", parent);
    chmod(path, 0755);

    supervisor->cgroup = cgroup_open(path, error);
    result = supervisor->cgroup < 0 ? supervisor->cgroup : request_attach(supervisor, path, error);
    if (result < 0)
        rmdir(path);
    return result;
}

/* Once attached, the daemon removes the cgroup however this process ends. Until then, none would.
 */
static int create_sandbox_undisturbed(struct supervisor *supervisor, struct error *error)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    const int result = create_sandbox(supervisor, error);

    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

static void share_stop(const struct supervisor *supervisor, int status, int channel)
{
    relay_stop(status, channel);
    if (!supervisor->group)
        return;

    /* With no shell above to continue it, this process has not stopped, nor should the command. */
    terminal_lend(supervisor->group);
    relay_send(channel, SIGCONT);
}

static void answer_why(struct supervisor *supervisor)
{
    while (report_update(&supervisor->report))
        continue;
    why_serve(supervisor->why, supervisor->name, &supervisor->report.denials);
}

/* With no broker every connect() fails, so the command is of no more use. */
static bool broker_has_failed(const struct supervisor *supervisor)
{
    siginfo_t end = {0};

    if (supervisor->broker <= 0 ||
        waitid(P_PID, (id_t)supervisor->broker, &end, WEXITED | WNOHANG | WNOWAIT) < 0 ||
        !end.si_pid || (end.si_code == CLD_EXITED && end.si_status == EXIT_SUCCESS))
        return false;
    log_message("the broker of Unix sockets has ended, so the command is killed");
    return true;
}

/* Returns the command's wait status. */
static int await_command(struct supervisor *supervisor, int channel, int signals)
{
    enum {
        INIT,
        CALLER,
        SIGNALS,
        EVENTS,
        WHY
    };
    struct pollfd fds[] = {
        [INIT] = {.fd = channel, .events = POLLIN},
        [CALLER] = {.fd = supervisor->caller, .events = POLLIN},
        [SIGNALS] = {.fd = signals, .events = POLLIN},
        [EVENTS] = {.fd = eventreader_fd(supervisor->report.reader), .events = POLLIN},
        [WHY] = {.fd = supervisor->why, .events = POLLIN},
    };

    for (;;) {
        int value;

        if (poll(fds, ARRAY_SIZE(fds), report_update(&supervisor->report) ? 0 : -1) < 0)
            continue;
        /* At every turn, because a shell's `fg` sends no signal to a job that is running. */
        if (supervisor->group)
            terminal_lend(supervisor->group);
        for (struct signalfd_siginfo info; relay_next_signal(signals, &info);)
            if (relay_is_for_command(&info))
                relay_send(channel, (int)info.ssi_signo);
        if (fds[CALLER].revents) {
            if (!relay_receive(supervisor->caller, &value))
                return W_EXITCODE(0, SIGKILL);
            relay_send(channel, value);
        }
        if (fds[WHY].revents)
            answer_why(supervisor);
        if (fds[SIGNALS].revents && !fds[INIT].revents && broker_has_failed(supervisor))
            return W_EXITCODE(0, SIGKILL);
        if (!fds[INIT].revents)
            continue;
        if (!relay_receive(channel, &value))
            return W_EXITCODE(0, SIGKILL);
        if (WIFEXITED(value) || WIFSIGNALED(value)) {
            if (!supervisor->job->quiet)
                survivors_announce(supervisor->cgroup, supervisor->init);
            return value;
        }
        if (WIFSTOPPED(value))
            share_stop(supervisor, value, channel);
    }
}

static int plan_confinement(struct supervisor *supervisor, struct error *error)
{
    struct job *job = supervisor->job;

    job_setenv(job, SANDBOX_VARIABLE, supervisor->name);
    descriptors_share_pipes(&job->passed, job->user.uid);
    exposed_find(job, &supervisor->exposed);
    protect_find(job, &supervisor->mounts.protected);
    supervisor->why = why_listen(supervisor->report.sandbox_id, &supervisor->why_file, error);
    if (supervisor->why < 0)
        return supervisor->why;
    return hidden_find(job, &supervisor->exposed, !hooks_have_unix(supervisor->cgroup),
                       &supervisor->mounts.hidden, error);
}

static int start_processes(struct supervisor *supervisor, int *channel, struct error *error)
{
    int ends[2] = {-1, -1};

    if (supervisor->is_brokered && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, -errno, "cannot create a socket");

    AUTO_CLOSE const int brokers_end = ends[1];
    const struct init_setup setup = {.job = supervisor->job,
                                     .mounts = &supervisor->mounts,
                                     .cgroup = supervisor->cgroup,
                                     .broker = ends[0],
                                     .brokers_end = brokers_end,
                                     .own_group = terminal_is_ours_alone()};
    const struct broker_context context = {.sandbox_id = supervisor->report.sandbox_id,
                                           .user = &supervisor->job->user,
                                           .cgroup = supervisor->cgroup,
                                           .why = supervisor->why_file,
                                           .exposed = &supervisor->exposed,
                                           .hidden = &supervisor->mounts.hidden};

    supervisor->init = init_start(&setup, channel, error);
    closep(&ends[0]);
    descriptors_close(&supervisor->job->passed);
    if (supervisor->init < 0)
        return supervisor->init;
    supervisor->group = setup.own_group ? supervisor->init : 0;
    if (supervisor->is_brokered)
        supervisor->broker = broker_start(&context, supervisor->init, brokers_end, error);
    return supervisor->broker < 0 ? supervisor->broker : 0;
}

static void end_processes(const struct supervisor *supervisor)
{
    if (supervisor->init > 0)
        kill(supervisor->init, SIGKILL);
    if (supervisor->broker > 0) {
        kill(supervisor->broker, SIGKILL);
        kill(-supervisor->broker, SIGKILL);
        waitpid(supervisor->broker, NULL, 0);
    }
    if (supervisor->init > 0)
        waitpid(supervisor->init, NULL, 0);
}

static int run_command(struct supervisor *supervisor, struct error *error)
{
    AUTO_CLOSE int channel = -1;
    AUTO_CLOSE const int signals = relay_open_signals();
    if (signals < 0)
        return error_errno(error, signals, "cannot watch for signals");

    const struct path_user user = user_for_paths(&supervisor->job->user);
    const int writer = review_begin_sandbox(&user, error);
    if (writer < 0)
        return writer;

    int status = plan_confinement(supervisor, error);
    if (status == 0)
        status = start_processes(supervisor, &channel, error);
    if (status == 0)
        status = await_command(supervisor, channel, signals);
    end_processes(supervisor);
    review_end_sandbox(writer);
    terminal_reclaim();
    if (protect_was_replaced(&supervisor->mounts.protected.program))
        log_message("warning: %s was replaced while the command ran. Unless you did that, build it "
                    "again before root runs it",
                    supervisor->mounts.protected.program.path);
    return status;
}

/* Returns how many denials point to a missing rule. */
static long long remove_sandbox(struct supervisor *supervisor, struct error *error)
{
    struct report *report = &supervisor->report;
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s}", "command", "detach", "name", report->sandbox_id);
    AUTO_JSON json_t *reply = NULL;
    struct error copy_error;
    int result = client_call(request, &reply, error);

    if (result < 0)
        cgroup_destroy(supervisor->cgroup);
    else if (call_daemon("flush", error) < 0)
        log_message("%s", error->text);

    const int copied = report_finish(report, &copy_error);
    if (result < 0)
        return result;
    if (copied < 0)
        return error_set(error, copied, "%s", copy_error.text);
    if (protect_was_replaced(&supervisor->mounts.protected.events))
        return error_set(error, -EIO, "the file of --events was replaced; %s has the true events",
                         paths_get()->events);

    /* The reply has none if someone else has detached the sandbox. */
    const json_t *summary = json_array_get(json_object_get(reply, "detached"), 0);
    const json_t *totals = summary ? json_object_get(summary, "totals") : report->totals;

    if (!totals)
        return error_set(error, -ENODATA, "the sandbox ended with no count of its denials");
    return json_number_at(totals, "denied") - json_number_at(totals, "incidental");
}

int supervise_job(struct job *job, int caller, struct error *error)
{
    CLEANUP(supervisor_clear)
    struct supervisor supervisor = {
        .job = job, .cgroup = -1, .caller = caller, .why = -1, .why_file = -1};
    int result = host_check_privilege(error);

    /* Starting the daemon takes a while, and signals should end that wait. */
    if (result == 0)
        result = call_daemon("ping", error);
    if (result == 0)
        result = report_open(&supervisor.report, job, error);
    if (result == 0)
        result = create_sandbox_undisturbed(&supervisor, error);
    if (result < 0)
        return result;

    struct error removal;
    const int status = run_command(&supervisor, error);
    const long long denied = remove_sandbox(&supervisor, &removal);

    if (denied < 0)
        log_message("%s", removal.text);
    if (status != 0)
        return status;
    if (denied < 0 && (job->fail_on_deny || job->events >= 0))
        return W_EXITCODE(RUN_EXIT_FAILED, 0);
    return denied > 0 && job->fail_on_deny ? W_EXITCODE(RUN_EXIT_DENIED, 0) : 0;
}
