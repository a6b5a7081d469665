#include "datapath/relay_cgroup.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/sched.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sha2.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "base/paths.h"
#include "base/program.h"
#include "base/task.h"
#include "datapath/cgroup.h"
#include "datapath/hooks.h"
#include "datapath/host.h"

#define BACKLOG 4096
#define ABOVE_PASSED_FDS 16
#define EXIT_NOT_STARTED 127

/* Instances share the hierarchy, so the name has a digest of this one's directory. */
static char *path_of(const char *sandbox_id, struct error *error)
{
    const char *instance = paths_get()->runtime;
    char digest[SHA256_DIGEST_STRING_LENGTH];
    AUTO_FREE char *root = NULL;

    if (host_cgroup_mount(&root, error) < 0)
        return NULL;
    return xasprintf("%s/egressctl-relay-%.8s-%s", root,
                     SHA256Data((const uint8_t *)instance, strlen(instance), digest), sandbox_id);
}

static int open_attached(const struct slot *slot, const char *sandbox_id, struct error *error)
{
    AUTO_FREE char *path = path_of(sandbox_id, error);

    if (!path)
        return -ENOENT;
    if (mkdir(path, 0755) < 0 && errno != EEXIST)
        return error_errno(error, -errno, "cannot create the relay's cgroup %s", path);

    AUTO_CLOSE int cgroup = cgroup_open(path, error);
    if (cgroup < 0)
        return cgroup;
    slot->pinned->relay_cgroup = (uint32_t)cgroup_id(cgroup);

    const int result = hooks_attach_relay(&slot->tables->kernel, cgroup, slot->ref);
    if (result == 0)
        return TAKE_FD(cgroup);
    cgroup_destroy(cgroup);
    return error_errno(error, result, "cannot attach the BPF programs to %s", path);
}

int relay_cgroup_open(const struct slot *slot, const char *sandbox_id, struct error *error)
{
    static struct task_lock loading;

    task_lock(&loading);

    const int result = OFF_LOOP(kernel_load_relay_programs(&slot->tables->kernel, error));
    task_unlock(&loading);
    return result < 0 ? result : OFF_LOOP(open_attached(slot, sandbox_id, error));
}

void relay_cgroups_sweep(bool (*is_kept)(const char *sandbox_id))
{
    struct error error;
    AUTO_FREE char *pattern = path_of("*", &error);
    CLEANUP(globfree) glob_t found = {0};

    if (!pattern || glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (is_kept(strrchr(found.gl_pathv[i], '-') + 1))
            continue;

        AUTO_CLOSE const int cgroup = cgroup_open(found.gl_pathv[i], &error);
        if (cgroup >= 0)
            OFF_LOOP(cgroup_destroy(cgroup));
    }
}

/*
 * As fork(), so the child may only make system calls. To move a process into a cgroup afterwards
 * would wait for an RCU grace period. The parent goes on once the child has ended or executed.
 */
/* NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes it */
static pid_t fork_into(const struct relay_place *place, uint64_t flags, int *process)
{
    struct clone_args arguments = {.flags = flags | CLONE_INTO_CGROUP | CLONE_PIDFD | CLONE_VFORK,
                                   .pidfd = (uintptr_t)process,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = (uint64_t)place->cgroup};
    const pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

    if (pid == 0 && !place->slot->pinned->host_network && setns(place->netns, CLONE_NEWNET) < 0)
        syscall(SYS_exit_group, errno);
    return pid < 0 ? -errno : pid;
}

/* The child shares the table of descriptors, and puts its sockets in place of `fds`. */
static int make_sockets(const struct relay_place *place, const int fds[RELAY_LISTENERS])
{
    AUTO_CLOSE int process = -1;
    const pid_t pid = fork_into(place, CLONE_FILES, &process);
    siginfo_t end;

    for (int i = 0; pid == 0 && i < RELAY_LISTENERS; i++) {
        AUTO_CLOSE const int fd =
            socket(i ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        if ((fd < 0 || dup3(fd, fds[i], O_CLOEXEC) < 0) && errno != EAFNOSUPPORT)
            syscall(SYS_exit_group, errno);
    }
    if (pid == 0)
        syscall(SYS_exit_group, 0);
    if (pid < 0)
        return pid;
    if (TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)process, &end, WEXITED)) < 0)
        return -errno;
    return end.si_code == CLD_EXITED ? -end.si_status : -EINTR;
}

/*
 * Returns the port. Tied to its device, a listener cannot be reached from a link. Nor can ::1, and
 * tied it could not answer a client that has chosen its source. That address may come later: Docker
 * turns a container's IPv6 on when it joins a network that has it.
 */
static int listen_at(int fd, const struct address *address)
{
    const int device = address_is_v4(address) ? LOOPBACK_IFINDEX : 0, on = 1;
    uint16_t port = 0;

    if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &device, sizeof(device)) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        inet_bind(fd, address, &port) < 0 || listen(fd, BACKLOG) < 0)
        return -errno;
    return port;
}

int relay_listeners_open(const struct relay_place *place, int fds[RELAY_LISTENERS])
{
    const struct address loopback4 = address_from_v4(htonl(INADDR_LOOPBACK));
    const struct address loopback6 = inet_from_bytes(AF_INET6, &in6addr_loopback);
    AUTO_CLOSE int v4 = fcntl(place->cgroup, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int v6 = fcntl(place->cgroup, F_DUPFD_CLOEXEC, 0);
    const int result = v4 < 0 || v6 < 0 ? -errno : make_sockets(place, (int[]){v4, v6});
    const int port4 = result < 0 ? result : listen_at(v4, &loopback4);

    if (port4 < 0)
        return port4;

    const int port6 = listen_at(v6, &loopback6);

    place->slot->pinned->relay_port4 = (uint16_t)port4;
    place->slot->pinned->relay_port6 = port6 < 0 ? RELAY_CLOSED_PORT : (uint16_t)port6;
    fds[0] = TAKE_FD(v4);
    fds[1] = port6 < 0 ? -1 : TAKE_FD(v6);
    return 0;
}

static void execute(int program, const int *fds, size_t count, char **arguments, char **environment)
{
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    int moved[1 + RELAY_LISTENERS];
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    for (size_t i = 0; i < count; i++)
        moved[i] = fcntl(fds[i] < 0 ? nothing : fds[i], F_DUPFD_CLOEXEC, ABOVE_PASSED_FDS);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    for (size_t i = 0; i < count; i++)
        if (dup2(moved[i], RELAY_CONTROL_FD + (int)i) < 0)
            return;
    syscall(SYS_execveat, program, "", arguments, environment, AT_EMPTY_PATH);
}

int relay_spawn(const struct relay_place *place, int program, int control,
                const int listeners[RELAY_LISTENERS])
{
    static char name[] = "egressctl-relay", verb[] = "serve";
    AUTO_FREE char *id = xasprintf("%u", RELAY_FIRST_ID + place->slot->ref.slot);
    const int fds[] = {control, listeners[0], listeners[1]};
    char *environment[PROGRAM_ENVIRONMENT_SIZE];
    int process = -1;

    program_pick_environment(environment);

    const pid_t pid = fork_into(place, 0, &process);
    if (pid == 0) {
        execute(program, fds, ARRAY_SIZE(fds), (char *[]){name, verb, id, NULL}, environment);
        syscall(SYS_exit_group, EXIT_NOT_STARTED);
    }
    return pid < 0 ? pid : process;
}
