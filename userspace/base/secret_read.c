#include "base/secret_read.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/rights.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SHELL_CANNOT_EXECUTE 126
#define SHELL_NOT_FOUND 127

static const char *after(const char *prefix, const char *spec)
{
    return spec && strncmp(spec, prefix, strlen(prefix)) == 0 ? spec + strlen(prefix) : NULL;
}

const char *secret_spec_file(const char *spec)
{
    return after("file:", spec);
}

const char *secret_spec_command(const char *spec)
{
    return after("command:", spec);
}

char *secret_spec_default(const char *directory, const char *name)
{
    return xasprintf("file:%s/%s", directory, name);
}

/* A command's arguments and assignments may hold the value, or the key to a vault. */
char *secret_spec_redact(const char *spec)
{
    const char *command = secret_spec_command(spec);

    if (!command)
        return xstrdup(spec);
    command += strspn(command, " \t\n");

    const size_t length = strcspn(command, " \t\n=;|&<>");
    return xasprintf("command:%.*s%s", (int)length, command, command[length] ? " ..." : "");
}

static char *describe(const char *name, const char *spec)
{
    if (secret_spec_file(spec))
        return xasprintf("the file %s", secret_spec_file(spec));
    if (after(SECRET_FROM_KUBERNETES, spec))
        return xasprintf("its key in the Secret %s", after(SECRET_FROM_KUBERNETES, spec));
    if (!secret_spec_command(spec))
        return xasprintf("the variable %s", name);

    AUTO_FREE char *redacted = secret_spec_redact(spec);
    return xasprintf("the command '%s'", secret_spec_command(redacted));
}

void secret_free(char *value)
{
    if (value)
        explicit_bzero(value, strlen(value));
    free(value);
}

__attribute__((format(printf, 5, 6))) static int
fail(struct error *error, int code, const char *name, const char *spec, const char *format, ...)
{
    AUTO_FREE char *source = describe(name, spec);
    char cause[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return error_set(error, code, "the secret %s: %s %s", name, source, cause);
}

static bool starts_with(const char *bytes, size_t size, const char *start)
{
    return size >= strlen(start) && memcmp(bytes, start, strlen(start)) == 0;
}

/* What is wrong with a value that has been trimmed, or NULL. */
static const char *find_flaw(const char *name, const char *bytes, size_t size)
{
    AUTO_FREE char *export = xasprintf("export %s=", name);

    if (starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff"))
        return "text in UTF-16; save it as UTF-8";
    if (memchr(bytes, '\n', size) || memchr(bytes, '\r', size))
        return "a line break inside the value; it must be one line";
    if (starts_with(bytes, size, export) || starts_with(bytes, size, export + strlen("export ")))
        return "an assignment; it must be the value alone";
    if (size > 1 && (*bytes == '"' || *bytes == '\'') && bytes[size - 1] == *bytes)
        return "a value in quotes; it must be the value alone";
    for (size_t i = 0; i < size; i++)
        if (!isascii(bytes[i]) || iscntrl((unsigned char)bytes[i]))
            return isascii(bytes[i]) ? "a control character, which no header can carry"
                                     : "a character that is not ASCII, and may be invisible";
    return NULL;
}

int secret_take(const char *name, const char *spec, const char *bytes, size_t size, char **value,
                struct error *error)
{
    const bool is_command = secret_spec_command(spec);
    const char *verb = is_command ? "printed" : "holds";

    if (!bytes)
        return fail(error, -ENOENT, name, spec, "is not set");
    if (size > SECRET_MAX_BYTES)
        return fail(error, -EINVAL, name, spec, "%s more than %d bytes", verb, SECRET_MAX_BYTES);

    const char *end = bytes + size;

    if (starts_with(bytes, size, BYTE_ORDER_MARK))
        bytes += strlen(BYTE_ORDER_MARK);
    while (bytes < end && isspace((unsigned char)*bytes))
        bytes++;
    while (bytes < end && isspace((unsigned char)end[-1]))
        end--;
    size = (size_t)(end - bytes);

    const char *flaw = find_flaw(name, bytes, size);
    if (!size)
        return is_command ? fail(error, -EINVAL, name, spec, "printed nothing")
                          : fail(error, -ENOENT, name, spec, "is empty");
    if (flaw)
        return fail(error, -EINVAL, name, spec, "%s %s", verb, flaw);
    if (size < SECRET_MIN_BYTES)
        return fail(error, -ERANGE, name, spec,
                    "%s fewer than %d characters, which is too short to find safely in a reply",
                    verb, SECRET_MIN_BYTES);
    *value = memcpy(xcalloc(size + 1, 1), bytes, size);
    return 0;
}

static bool is_another(const struct secret_caller *caller)
{
    return caller && caller->uid != geteuid();
}

static int open_file(const struct secret_caller *caller, const char *path)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

    if (!caller || !caller->open_file)
        return open(path, flags);

    const int fd = caller->open_file(caller->context, flags);

    errno = -fd;
    return fd;
}

/* The bare system call changes the groups of this thread alone. */
static int open_as(const struct secret_caller *caller, const char *path)
{
    if (!is_another(caller))
        return open_file(caller, path);

    AUTO_FREE gid_t *groups = xcalloc(NGROUPS_MAX, sizeof(gid_t));
    const int count = getgroups(NGROUPS_MAX, groups);

    if (count < 0 || syscall(SYS_setgroups, caller->group_count, caller->groups) < 0)
        return -1;

    const int gid = setfsgid(caller->gid), uid = setfsuid(caller->uid);
    const int fd = open_file(caller, path), cause = errno;

    setfsuid((uid_t)uid);
    setfsgid((gid_t)gid);
    syscall(SYS_setgroups, count, groups);
    prctl(PR_SET_DUMPABLE, 0); /* a change of identity resets it to the host's setting */
    errno = cause;
    return fd;
}

/* Returns 0 at the end or once `bytes` is full, and otherwise a negative errno. */
static int fill(int fd, char bytes[SECRET_MAX_BYTES + 1], size_t *size)
{
    while (*size <= SECRET_MAX_BYTES) {
        const ssize_t got =
            TEMP_FAILURE_RETRY(read(fd, bytes + *size, SECRET_MAX_BYTES + 1 - *size));

        if (got <= 0)
            return got < 0 ? -errno : 0;
        *size += (size_t)got;
    }
    return 0;
}

int secret_read_file(const char *name, const char *spec, const struct secret_caller *caller,
                     char **value, struct error *error)
{
    AUTO_CLOSE const int fd = open_as(caller, secret_spec_file(spec));
    char bytes[SECRET_MAX_BYTES + 1];
    struct stat status;
    size_t size = 0;

    if (fd < 0 && errno == ENOENT)
        return fail(error, -ENOENT, name, spec, "does not exist");
    if (fd < 0 && errno == ESTALE)
        return fail(error, -EINVAL, name, spec, "is no longer the one that was named at the start");
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(error, -EINVAL, name, spec, "cannot be read: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, -EINVAL, name, spec, "is %s",
                    S_ISDIR(status.st_mode)
                        ? "a directory"
                        : "a pipe, a socket or a device; use command: for that");

    int result = fill(fd, bytes, &size);

    result = result < 0 ? fail(error, -EINVAL, name, spec, "cannot be read: %s", strerror(-result))
                        : secret_take(name, spec, bytes, size, value, error);
    explicit_bzero(bytes, size);
    return result;
}

static bool become(const struct secret_caller *caller)
{
    if (!caller)
        return chdir("/") == 0;
    if (caller->directory && chdir(caller->directory) < 0)
        return false;
    if (rights_member())
        return rights_give_up();
    return !is_another(caller) ||
           (syscall(SYS_setgroups, caller->group_count, caller->groups) == 0 &&
            setgid(caller->gid) == 0 && setuid(caller->uid) == 0);
}

/*
 * With no terminal, a prompt for a password fails at once. Standard error goes nowhere, since a
 * command that traces or complains may print the value there.
 */
__attribute__((noreturn)) static void execute(const char *command,
                                              const struct secret_caller *caller, int output)
{
    static const char *const bare[] = {
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", NULL};
    const int nothing = open("/dev/null", O_RDWR);
    sigset_t none;

    if (setsid() < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(nothing, STDERR_FILENO) < 0 || !become(caller))
        _exit(SHELL_CANNOT_EXECUTE);
    closefrom(STDERR_FILENO + 1);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(2 * SECRET_COMMAND_LIMIT_NS / NS_PER_SECOND); /* in case its parent is killed */
    execle("/bin/sh", "sh", "-c", command, NULL,
           caller ? caller->environment : (char *const *)bare);
    _exit(SHELL_NOT_FOUND);
}

struct secret_command *secret_command_start(const char *name, const char *spec,
                                            const struct secret_caller *caller, struct error *error)
{
    const char *replaced =
        caller && caller->find_replaced ? caller->find_replaced(caller->context) : NULL;

    if (replaced) {
        fail(error, -EINVAL, name, spec,
             "is not run again: %s was replaced, perhaps by the workload", replaced);
        return NULL;
    }

    struct secret_command *command = xcalloc(1, sizeof(*command));
    int ends[2] = {-1, -1};

    command->name = name;
    command->spec = spec;
    command->deadline_ns = clock_ns(CLOCK_MONOTONIC) + SECRET_COMMAND_LIMIT_NS;
    command->pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (command->pid == 0)
        execute(secret_spec_command(spec), caller, ends[1]);
    closep(&ends[1]);
    command->output = ends[0];
    command->process = command->pid < 0 ? -1 : pidfd_open(command->pid, 0);
    if (command->process >= 0 && fcntl(command->output, F_SETFL, O_NONBLOCK) == 0)
        return command;
    fail(error, -EINVAL, name, spec, "cannot be started: %s", strerror(errno));
    secret_command_free(command);
    return NULL;
}

static int fail_for_exit(const struct secret_command *command, const siginfo_t *end,
                         struct error *error)
{
    const char *name = command->name, *spec = command->spec;

    if (end->si_code != CLD_EXITED)
        return fail(error, -EINVAL, name, spec, "was killed by signal %d", end->si_status);
    return fail(error, -EINVAL, name, spec, "failed with status %d%s", end->si_status,
                end->si_status == SHELL_NOT_FOUND
                    ? ": a program was not found"
                    : "; run it yourself to see why, since what it printed may hold the value");
}

/* Its exit ends it, since a daemon that it starts may keep the pipe open. */
int secret_command_poll(struct secret_command *command, char **value, struct error *error)
{
    siginfo_t end = {0};

    waitid(P_PID, (id_t)command->pid, &end, WEXITED | WNOHANG | WNOWAIT);
    fill(command->output, command->bytes, &command->size);
    if (command->size <= SECRET_MAX_BYTES && !end.si_pid)
        return clock_ns(CLOCK_MONOTONIC) < command->deadline_ns
                   ? -EAGAIN
                   : fail(error, -EINVAL, command->name, command->spec,
                          "did not finish in %d seconds",
                          (int)(SECRET_COMMAND_LIMIT_NS / NS_PER_SECOND));
    if (command->size <= SECRET_MAX_BYTES && (end.si_code != CLD_EXITED || end.si_status))
        return fail_for_exit(command, &end, error);
    return secret_take(command->name, command->spec, command->bytes, command->size, value, error);
}

void secret_command_free(struct secret_command *command)
{
    /* It has not been waited for, so the number is still its own. It may have no group yet. */
    if (command->pid > 0) {
        kill(command->pid, SIGKILL);
        kill(-command->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(command->pid, NULL, 0));
    }
    closep(&command->process);
    closep(&command->output);
    explicit_bzero(command->bytes, command->size);
    free(command);
}
