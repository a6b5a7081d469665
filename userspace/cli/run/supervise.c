#include "cli/run/supervise.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/paths.h"
#include "cli/run/broker/broker.h"
#include "cli/run/confinement.h"
#include "cli/run/report.h"
#include "cli/run/signals.h"
#include "cli/run/survivors.h"
#include "cli/run/terminal.h"
#include "cli/run/why.h"
#include "datapath/cgroup.h"
#include "datapath/host.h"

struct supervisor {
    const struct job *job;
    struct report report;
    struct confinement confinement;
    char *name;
    int caller;
    int planned; /* the result of confinement_plan() */
    struct error plan_error;
};

static void supervisor_clear(struct supervisor *supervisor)
{
    report_clear(&supervisor->report);
    confinement_clear(&supervisor->confinement);
    free(supervisor->name);
}

static int call_daemon(const char *command, struct error *error)
{
    AUTO_JSON json_t *request = json_pack("{s:s}", "command", command);
    AUTO_JSON json_t *result = NULL;

    return client_call(request, &result, error);
}

static void plan(void *context)
{
    struct supervisor *supervisor = context;

    supervisor->planned = confinement_plan(&supervisor->confinement, &supervisor->plan_error);
}

static int request_attach(struct supervisor *supervisor, const char *cgroup, struct error *error)
{
    const struct job *job = supervisor->job;
    json_t *spec = json_object_get(job->request, "spec");
    AUTO_JSON json_t *summary = NULL;

    supervisor->confinement.is_brokered = broker_check(error) == 0;
    json_object_set_new(spec, supervisor->confinement.is_brokered ? "brokered" : "unbrokered",
                        supervisor->confinement.is_brokered ? json_true()
                                                            : json_string(error->text));
    if (json_object_update_new(spec, json_pack("{s:s, s:o, s:i}", "cgroup", cgroup, "netns",
                                               json_sprintf("/proc/%d/ns/net", getpid()), "owner",
                                               getpid())) < 0)
        return error_set(error, -EINVAL, "the path of the cgroup is not UTF-8");

    const int result = client_call_meanwhile(job->request, (struct client_errand){plan, supervisor},
                                             &summary, error);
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

    char *path = supervisor->confinement.mounts.cgroup =
        xasprintf("%s/egressctl-run-XXXXXX", parent);
    if (!mkdtemp(path))
        return error_errno(error, -errno, "cannot create a cgroup in %s", parent);
    chmod(path, 0755);

    supervisor->confinement.cgroup = cgroup_open(path, error);
    result = supervisor->confinement.cgroup < 0 ? supervisor->confinement.cgroup
                                                : request_attach(supervisor, path, error);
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
    signals_stop(status, channel);
    if (!supervisor->confinement.group)
        return;

    /* With no shell above to continue it, this process has not stopped, nor should the command. */
    terminal_lend(supervisor->confinement.group);
    signals_send(channel, SIGCONT);
}

static void answer_why(struct supervisor *supervisor)
{
    while (report_update(&supervisor->report))
        continue;
    why_serve(supervisor->confinement.why, supervisor->name, &supervisor->report.denials);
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
        [WHY] = {.fd = supervisor->confinement.why, .events = POLLIN},
    };

    for (;;) {
        int value;

        if (poll(fds, ARRAY_SIZE(fds), report_update(&supervisor->report) ? 0 : -1) < 0)
            continue;
        /* At every turn, because a shell's `fg` sends no signal to a job that is running. */
        if (supervisor->confinement.group)
            terminal_lend(supervisor->confinement.group);
        for (struct signalfd_siginfo info; signals_next(signals, &info);)
            if (signals_is_for_command(&info))
                signals_send(channel, (int)info.ssi_signo);
        if (fds[CALLER].revents) {
            if (!signals_receive(supervisor->caller, &value))
                return W_EXITCODE(0, SIGKILL);
            signals_send(channel, value);
        }
        if (fds[WHY].revents)
            answer_why(supervisor);
        if (fds[SIGNALS].revents && !fds[INIT].revents &&
            confinement_has_lost_broker(&supervisor->confinement)) {
            log_message("the broker of Unix sockets has ended, so the command is killed");
            return W_EXITCODE(0, SIGKILL);
        }
        if (!fds[INIT].revents)
            continue;
        if (!signals_receive(channel, &value))
            return W_EXITCODE(0, SIGKILL);
        if (WIFEXITED(value) || WIFSIGNALED(value)) {
            if (!supervisor->job->quiet)
                survivors_announce(supervisor->confinement.cgroup, supervisor->confinement.init);
            return value;
        }
        if (WIFSTOPPED(value))
            share_stop(supervisor, value, channel);
    }
}

static int run_command(struct supervisor *supervisor, struct error *error)
{
    struct confinement *confinement = &supervisor->confinement;
    if (supervisor->planned < 0)
        return error_set(error, supervisor->planned, "%s", supervisor->plan_error.text);

    AUTO_CLOSE const int signals = signals_open();
    if (signals < 0)
        return error_errno(error, signals, "cannot watch for signals");

    confinement->sandbox_id = supervisor->report.sandbox_id;
    confinement->name = supervisor->name;

    int status = confinement_start(confinement, error);
    if (status == 0)
        status = await_command(supervisor, confinement->channel, signals);
    confinement_kill(confinement);
    return status;
}

static void tidy(void *confinement)
{
    confinement_tidy(confinement);
}

/* Returns how many denials point to a missing rule. */
static long long remove_sandbox(struct supervisor *supervisor, struct error *error)
{
    struct report *report = &supervisor->report;
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s}", "command", "detach", "name", report->sandbox_id);
    AUTO_JSON json_t *reply = NULL;
    struct error copy_error;
    int result = client_call_meanwhile(
        request, (struct client_errand){tidy, &supervisor->confinement}, &reply, error);

    if (result < 0)
        cgroup_destroy(supervisor->confinement.cgroup);
    else if (call_daemon("flush", error) < 0)
        log_message("%s", error->text);

    const int copied = report_finish(report, &copy_error);
    if (result < 0)
        return result;
    if (copied < 0)
        return error_set(error, copied, "%s", copy_error.text);
    if (protect_was_replaced(&supervisor->confinement.mounts.protected.events))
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
    struct supervisor supervisor = {.job = job, .confinement = CONFINEMENT_EMPTY, .caller = caller};
    int result = host_check_privilege(error);

    supervisor.confinement.job = job;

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
