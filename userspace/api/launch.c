#include "api/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "api/instance.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/program.h"

#define UNIT "egressctl.service"
#define REPORT_FD 3
#define READY_SECONDS 120

/* Both ends are the same binary, and this fits in one atomic write to a pipe. */
struct report {
    int code;
    struct error error;
};

static bool has_unit(void)
{
    static const char *const units[] = {
        "/etc/systemd/system/" UNIT,     "/run/systemd/system/" UNIT,
        "/run/systemd/transient/" UNIT,  "/usr/local/lib/systemd/system/" UNIT,
        "/usr/lib/systemd/system/" UNIT, "/lib/systemd/system/" UNIT,
    };

    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (access(units[i], F_OK) == 0)
            return true;
    return false;
}

/* With no unit installed it gets a transient one, and so does not end with the caller's session. */
static int launch_unit(struct error *error)
{
    const int made = instance_make_directories(error);
    if (made < 0)
        return made;

    AUTO_FREE char *lock = xasprintf("%s/launch.lock", paths_get()->runtime);
    AUTO_CLOSE const int turn = open(lock, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    AUTO_FREE char *program = NULL;

    /* Of commands that race, one creates the unit. */
    if (turn < 0 || TEMP_FAILURE_RETRY(flock(turn, LOCK_EX)) < 0)
        return error_errno(error, -errno, "cannot lock %s", lock);

    const int found = has_unit() ? 0 : program_trusted_path(&program, error);
    if (found < 0)
        return found;

    const char *const start[] = {"systemctl", "start", UNIT, NULL};
    const char *const create[] = {"systemd-run",
                                  "--quiet",
                                  "--collect",
                                  "--unit=egressctl",
                                  "--service-type=notify",
                                  "--property=Restart=on-failure",
                                  "--property=DefaultDependencies=no",
                                  program,
                                  "daemon",
                                  NULL};
    const int status = process_run(program ? create : start, NULL);
    if (status < 0)
        return error_errno(error, status, "cannot ask systemd to start the daemon");
    if (status != 0)
        return error_set(
            error, -ESRCH,
            "systemd could not start the daemon: 'egressctl doctor' and 'journalctl -u " UNIT
            "' say why");
    return 0;
}

/* The daemon serves every later command, so it takes nothing from this one's environment. */
static char **clean_environment(void)
{
    char **variables = NULL;
    size_t count = 0;

    APPEND(variables, count, xstrdup("PATH=/usr/sbin:/usr/bin:/sbin:/bin"));
    if (paths_get()->is_private)
        APPEND(variables, count, xasprintf("EGRESSCTL_DIR=%s", paths_get()->runtime));
#ifdef __SANITIZE_ADDRESS__
    for (char **variable = environ; *variable; variable++)
        if (strstr(*variable, "SAN_OPTIONS="))
            APPEND(variables, count, xstrdup(*variable));
#endif
    APPEND(variables, count, NULL);
    return variables;
}

static int spawn_detached(int log, int report)
{
    const char *const arguments[] = {"egressctl", "daemon", "--" LAUNCH_OPTION, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    pid_t daemon;

    /* Either may have a low number, if the command's own standard streams are closed. */
    log = fcntl(log, F_DUPFD, REPORT_FD + 1);
    report = fcntl(report, F_DUPFD, REPORT_FD + 1);

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, report, REPORT_FD);
    posix_spawn_file_actions_addclosefrom_np(&files, REPORT_FD + 1);
    posix_spawn_file_actions_addchdir_np(&files, "/");

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

    return -posix_spawn(&daemon, "/proc/self/exe", &files, &attributes, (char **)arguments,
                        clean_environment());
}

static void write_report(int fd, int code, const struct error *error)
{
    struct report report = {.code = code};

    if (code < 0)
        snprintf(report.error.text, sizeof(report.error.text), "%s", error->text);
    file_write_all(fd, &report, sizeof(report));
}

static int await_report(int fd, struct error *error)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    struct report report;

    if (TEMP_FAILURE_RETRY(poll(&readable, 1, READY_SECONDS * 1000)) == 0)
        return error_set(error, -ETIMEDOUT, "the daemon was not ready in %d seconds; see %s",
                         READY_SECONDS, paths_get()->daemon_log);
    if (read(fd, &report, sizeof(report)) != sizeof(report))
        return error_set(error, -ESRCH, "the daemon ended as it started; see %s",
                         paths_get()->daemon_log);
    if (report.code == 0 || report.code == -EALREADY)
        return 0;
    return error_set(error, report.code, "cannot start the daemon: %s", report.error.text);
}

static int launch_process(struct error *error)
{
    const struct paths *paths = paths_get();
    const int made = instance_make_directories(error);
    if (made < 0)
        return made;

    AUTO_CLOSE const int log =
        open(paths->daemon_log, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0640);
    if (log < 0)
        return error_errno(error, -errno, "cannot open %s", paths->daemon_log);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, -errno, "cannot start the daemon");
    AUTO_CLOSE const int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];

    /* Through a child that ends at once, so that the daemon is not this command's to wait for. */
    const pid_t child = fork();
    if (child < 0)
        return error_errno(error, -errno, "cannot start the daemon");
    if (child == 0) {
        const int code = spawn_detached(log, writer);

        if (code < 0)
            write_report(writer, error_errno(error, code, "/proc/self/exe"), error);
        _exit(0);
    }
    close(TAKE_FD(writer));
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return await_report(reader, error);
}

int launch_daemon(struct error *error)
{
    const bool uses_systemd = !paths_get()->is_private && access("/run/systemd/system", F_OK) == 0;

    return uses_systemd ? launch_unit(error) : launch_process(error);
}

void launch_report(int code, const struct error *error)
{
    write_report(REPORT_FD, code, error);
    close(REPORT_FD);
}

void launch_notify_systemd(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!path || strlen(path) >= sizeof(address.sun_path))
        return;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    if (*path == '@')
        address.sun_path[0] = '\0';

    AUTO_CLOSE const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, "READY=1", strlen("READY=1"), 0, (const struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path))) < 0)
        log_message("cannot notify systemd at %s: %s", path, strerror(errno));
}
