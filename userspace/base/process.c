#include "base/process.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define START_TIME_FIELD 22 /* of /proc/PID/stat */
#define MAX_OUTPUT_BYTES ((size_t)16 << 20)

int process_run(const char *const *arguments, char **output)
{
    AUTO_CLOSE const int capture = output ? memfd_create("output", MFD_CLOEXEC) : -1;
    posix_spawn_file_actions_t files;
    pid_t child;
    int status;

    if (output && capture < 0)
        return -errno;
    posix_spawn_file_actions_init(&files);
    if (output)
        posix_spawn_file_actions_adddup2(&files, capture, STDOUT_FILENO);

    const int code = posix_spawnp(&child, arguments[0], &files, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    if (code)
        return -code;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", capture);
    const int result = output ? file_read_at(AT_FDCWD, path, MAX_OUTPUT_BYTES, output, NULL) : 0;

    if (result < 0)
        return result;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
}

uint64_t process_start_time(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
    AUTO_FREE char *text = NULL;

    if (file_read_at(AT_FDCWD, path, 4096, &text, NULL) < 0)
        return 0;

    /* The second field is the command's name, which may hold spaces and brackets. */
    const char *field = strrchr(text, ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

int process_open_path(pid_t pid, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_FREE char *root_path = xasprintf("/proc/%d/root", pid);
    AUTO_CLOSE const int root = open(root_path, O_PATH | O_CLOEXEC);
    const long fd = root < 0 ? root : syscall(SYS_openat2, root, path, &how, sizeof(how));

    return fd < 0 ? -errno : (int)fd;
}
