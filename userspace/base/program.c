#include "base/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/stamp.h"

#define COPIES "/var/lib/egressctl"
#define DELETED " (deleted)"
#define MAX_PROGRAM_BYTES ((size_t)1 << 30)

/* Above the numbers that a child's descriptors are given, so that none is overwritten there. */
#define LOWEST_HELD_FD 16

const char *const program_siblings[] = {EGRESSCTL_SIBLINGS NULL};

static int held[ARRAY_SIZE(program_siblings)]; /* 0 for none */
static bool has_started;

/* Unlike realpath(), this works once the file has been replaced. It then ends in DELETED. */
static char *own_path(void)
{
    char path[PATH_MAX] = "";

    return xstrdup(readlink(PROGRAM_SELF, path, sizeof(path) - 1) < 0 ? "/usr/bin/egressctl"
                                                                      : path);
}

static bool is_trusted(const char *path)
{
    AUTO_FREE char *weak = path_weak_part(path, NULL);

    return !weak && access(path, F_OK) == 0;
}

/* The other place counts only if it is root's: `run` keeps a workload from the usual one alone. */
char *program_sibling(const char *name)
{
    AUTO_FREE char *own = own_path();
    char *directory = dirname(own);
    const bool is_installed = strcmp(strrchr(directory, '/'), "/bin") == 0;
    AUTO_FREE char *beside = xasprintf("%s/%s", directory, name);
    AUTO_FREE char *apart = xasprintf("%s/libexec/egressctl/%s", dirname(directory), name);
    const char *usual = is_installed ? apart : beside, *other = is_installed ? beside : apart;

    return xstrdup(!is_trusted(usual) && is_trusted(other) ? other : usual);
}

static int read_open_file(int fd, char **bytes, size_t *size)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

    return file_read_at(AT_FDCWD, path, MAX_PROGRAM_BYTES, bytes, size);
}

static int copy_to_memory(const char *name, const char *bytes, size_t size)
{
    AUTO_CLOSE int copy = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const int result = copy < 0 ? -errno : file_write_all(copy, bytes, size);

    if (result < 0)
        return result;
    if (fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return -errno;
    return TAKE_FD(copy);
}

static int open_sibling(const char *name, struct error *error)
{
    AUTO_FREE char *path = program_sibling(name);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    const int result = file < 0 ? -errno : read_open_file(file, &bytes, &size);

    if (!bytes)
        return error_set(error, result, "cannot read %s (%s): build or install egressctl again",
                         path, strerror(-result));
    if (!memmem(bytes, size, build_stamp, strlen(build_stamp)))
        return error_set(error, -ESTALE,
                         "%s is of another build than this egressctl: build or install them "
                         "together, and run 'egressctl daemon --stop'",
                         path);
    if (is_trusted(path))
        return TAKE_FD(file);
    if (has_started)
        return error_set(error, -EPERM,
                         "another user could have put %s there since the daemon started: if it is "
                         "yours, run 'egressctl daemon --stop'",
                         path);

    /* An open descriptor would not keep the file's owner from writing to it. */
    const int copy = copy_to_memory(name, bytes, size);
    return copy < 0 ? error_errno(error, copy, "cannot copy %s", path) : copy;
}

int program_hold(const char *name, struct error *error)
{
    size_t index = 0;

    while (program_siblings[index] && strcmp(program_siblings[index], name) != 0)
        index++;
    if (!program_siblings[index])
        return error_set(error, -ENOENT, "this build has no %s", name);
    if (held[index])
        return held[index];

    AUTO_CLOSE const int file = open_sibling(name, error);
    if (file < 0)
        return file;

    const int moved = fcntl(file, F_DUPFD_CLOEXEC, LOWEST_HELD_FD);
    if (moved < 0)
        return error_errno(error, -errno, "cannot keep %s open", name);
    held[index] = moved;
    return moved;
}

void program_hold_all(void)
{
    for (const char *const *name = program_siblings; *name; name++)
        program_hold(*name, &(struct error){0});
    has_started = true;
}

void program_pass_all(posix_spawn_file_actions_t *files, int first)
{
    for (int i = 0; program_siblings[i]; i++)
        if (held[i])
            posix_spawn_file_actions_adddup2(files, held[i], first + i);
}

void program_inherit_all(int first)
{
    for (int i = 0; program_siblings[i]; i++) {
        const int moved = fcntl(first + i, F_DUPFD_CLOEXEC, LOWEST_HELD_FD);

        held[i] = moved < 0 ? 0 : moved;
        close(first + i);
    }
    has_started = true;
}

char *program_successor(void)
{
    AUTO_FREE char *path = own_path();
    char *mark = strstr(path, DELETED);

    if (!mark)
        return NULL;
    *mark = '\0';
    return is_trusted(path) ? TAKE_PTR(path) : NULL;
}

static int copy_file(int file, const char *name, struct error *error)
{
    AUTO_FREE char *path = xasprintf(COPIES "/%s", name);
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    int result = file < 0 ? -errno : read_open_file(file, &bytes, &size);

    if (result == 0)
        result = file_replace(path, bytes, size, 0755);
    return result < 0 ? error_errno(error, result, "cannot copy %s to " COPIES, name) : 0;
}

static int make_copies(struct error *error)
{
    int result = file_make_directory(COPIES, 0755);
    AUTO_FREE char *weak = result == 0 ? path_weak_part(COPIES, NULL) : NULL;

    if (result < 0)
        return error_errno(error, result, "cannot create " COPIES);
    if (weak)
        return error_set(
            error, -EPERM,
            "another user can replace this program, and also %s, where its copy would go; install egressctl",
            weak);
    for (const char *const *name = program_siblings; *name; name++) {
        const int file = program_hold(*name, error);

        result = file < 0 ? file : copy_file(file, *name, error);
        if (result < 0)
            return result;
    }

    AUTO_CLOSE const int own = open(PROGRAM_SELF, O_PATH | O_CLOEXEC);
    return copy_file(own, "egressctl", error);
}

int program_trusted_path(char **path, struct error *error)
{
    AUTO_FREE char *own = own_path();
    bool are_trusted = is_trusted(own);

    for (const char *const *name = program_siblings; are_trusted && *name; name++) {
        AUTO_FREE char *sibling = program_sibling(*name);
        AUTO_FREE char *weak = path_weak_part(sibling, NULL);

        are_trusted = !weak;
    }
    if (are_trusted) {
        *path = TAKE_PTR(own);
        return 0;
    }

    const mode_t mask = umask(022);
    const int result = make_copies(error);

    umask(mask);
    if (result == 0)
        *path = xstrdup(COPIES "/egressctl");
    return result;
}

void program_pick_environment(char *picked[PROGRAM_ENVIRONMENT_SIZE])
{
    static const char *const wanted[] = {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS="};
    size_t count = 0;

    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
            if (count + 1 < PROGRAM_ENVIRONMENT_SIZE &&
                strncmp(*variable, wanted[i], strlen(wanted[i])) == 0)
                picked[count++] = *variable;
    picked[count] = NULL;
}
