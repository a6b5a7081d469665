#include "daemon/server.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "api/instance.h"
#include "api/launch.h"
#include "base/paths.h"
#include "daemon/config.h"
#include "daemon/control.h"
#include "daemon/export.h"
#include "daemon/snapshot.h"
#include "datapath/cgroup.h"
#include "datapath/hooks.h"
#include "datapath/host.h"

static const int signals[] = {SIGTERM, SIGINT, SIGHUP};

struct server {
    int lock;
    struct event_base *loop;
    struct event *signals[ARRAY_SIZE(signals)];
    struct config config;
    struct control *control;
    struct services services;
    struct export *export;
    bool settings_are_valid;
};

static bool read_settings(struct server *server, struct config *config, const char *consequence)
{
    server->settings_are_valid = config_load(paths_get()->config, config) == 0;
    if (server->settings_are_valid)
        return true;
    for (size_t i = 0; i < config->fault_count; i++)
        log_message("%s", config->faults[i]);
    log_message("%s", consequence);
    return false;
}

/* At the start, and after each SIGHUP. */
static void apply_settings(struct server *server)
{
    const struct config *config = &server->config;

    eventlog_reopen(server->services.log);
    eventlog_set_limits(
        server->services.log,
        (struct eventlog_limits){config->rotate_bytes, config->keep_files, config->keep_ns});
    sandboxes_set_limits(server->services.sandboxes, &config->limits);
}

static void reload(struct server *server)
{
    CLEANUP(config_clear) struct config other;
    const bool valid = read_settings(server, &other, "the running settings stay");

    if (valid) {
        const struct config old = server->config;

        server->config = other;
        other = old;
    }
    apply_settings(server);
    export_configure(server->export, &server->config);
    if (valid)
        log_message("read the settings again");
}

static void on_signal(evutil_socket_t signal, short what, void *context)
{
    struct server *server = context;

    (void)what;
    if (signal == SIGHUP)
        reload(server);
    else
        event_base_loopbreak(server->loop);
}

static void prepare_process(void)
{
    struct rlimit files;

    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);

    /* It would be listed as "exe", after the link that a command starts it by. */
    prctl(PR_SET_NAME, "egressctl");

    /* Each sandbox takes several descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* There its own lookups would be filtered, and every other sandbox's with them. */
static int check_outside_sandbox(struct error *error)
{
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE const int cgroup = host_own_cgroup(&path, error) < 0 ? -1 : cgroup_open(path, error);

    /* Later steps say more about a host with no cgroup v2 or no BPF. */
    if (cgroup >= 0 && hooks_cover(cgroup) > 0)
        return error_set(error, -EPERM, "the daemon cannot run inside a sandbox");
    return 0;
}

static void measure(void *context, struct export_snapshot *snapshot)
{
    const struct server *server = context;

    snapshot->settings_are_valid = server->settings_are_valid;
    snapshot_take(server->services.sandboxes, snapshot);
}

static int open_services(struct server *server, struct error *error)
{
    struct services *services = &server->services;
    int result = control_open(server->loop, services, &server->control, error);

    if (result == 0)
        result = eventlog_open(server->loop, paths_get()->events, &services->log, error);
    if (result < 0)
        return result;

    /* A new sink starts here, ahead of what the kernel kept while no daemon ran. */
    server->export = export_open(server->loop, services->log, measure, server);
    export_configure(server->export, &server->config);
    result = sandboxes_open(server->loop, services->log, &server->config.limits,
                            &services->sandboxes, error);
    if (result < 0)
        return result;
    apply_settings(server);
    services->docker = docker_service_open(services->sandboxes);
    return 0;
}

static int start(struct server *server, struct error *error)
{
    int result = host_check_privilege(error);

    if (result == 0)
        result = check_outside_sandbox(error);
    if (result == 0)
        result = instance_make_directories(error);
    if (result < 0)
        return result;
    server->lock = instance_lock(error);
    if (server->lock < 0)
        return server->lock;

    server->loop = event_base_new();
    if (!server->loop)
        return error_set(error, -ENOMEM, "cannot create the event loop");
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        server->signals[i] = evsignal_new(server->loop, signals[i], on_signal, server);
        event_add(server->signals[i], NULL);
    }

    /* To refuse to start would fail the lookups of every sandbox. */
    read_settings(server, &server->config,
                  "starting with the other settings, and deleting no old events");

    return open_services(server, error);
}

/* Commands that arrive meanwhile wait in the socket's queue, and then start the next daemon. */
static void server_stop(struct server *server)
{
    if (server->services.sandboxes)
        sandboxes_flush(server->services.sandboxes);
    docker_service_close(server->services.docker);
    sandboxes_close(server->services.sandboxes);
    export_close(server->export);
    eventlog_close(server->services.log);
    control_close(server->control);
    for (size_t i = 0; i < ARRAY_SIZE(server->signals); i++)
        if (server->signals[i])
            event_free(server->signals[i]);
    config_clear(&server->config);
    if (server->loop)
        event_base_free(server->loop);
    if (server->lock >= 0)
        instance_unlock(server->lock);
}

int server_run(bool launched, struct error *error)
{
    CLEANUP(server_stop) struct server server = {.lock = -1};

    prepare_process();

    const int result = start(&server, error);
    if (launched)
        launch_report(result, error);
    if (result < 0)
        return result;
    launch_notify_systemd();
    if (event_base_dispatch(server.loop) < 0)
        return error_set(error, -EIO, "the event loop failed");
    return 0;
}
