#include "run/exposed.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "kernel/unix_sockets.h"
#include "util/alloc.h"

/* Logging, and the records of users and groups. */
static const char *const harmless[] = {
    "/dev/log",
    "/run/systemd/journal/socket",
    "/run/systemd/journal/stdout",
    "/run/systemd/journal/dev-log",
    "/var/lib/sss/pipes/nss",
    "/var/run/nslcd/socket",
};
#define USER_DATABASES "/run/systemd/userdb/*"

static int open_without_links(const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

static void expose(struct exposed *exposed, const char *name)
{
    if (!name)
        return;

    AUTO_FREE char *path = *name == '/' ? realpath(name, NULL) : NULL;
    AUTO_CLOSE int file = path ? open_without_links(path) : -1;
    struct stat status;

    if (*name == '@' || (file >= 0 && fstat(file, &status) == 0 && S_ISSOCK(status.st_mode)))
        APPEND(exposed->sockets, exposed->count,
               (struct exposed_socket){xstrdup(name), TAKE_PTR(path), TAKE_FD(file)});
}

/* A link there leads to a service that does more, such as handing out network interfaces. */
static void expose_user_databases(struct exposed *exposed)
{
    glob_t found = {0};
    struct stat status;

    if (glob(USER_DATABASES, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (lstat(found.gl_pathv[i], &status) == 0 && S_ISSOCK(status.st_mode))
                expose(exposed, found.gl_pathv[i]);
    globfree(&found);
}

static void expose_wayland(struct exposed *exposed, const struct job *job)
{
    const char *display = job_getenv(job, "WAYLAND_DISPLAY");
    const char *runtime = job_getenv(job, "XDG_RUNTIME_DIR");
    AUTO_FREE char *path =
        runtime ? xasprintf("%s/%s", runtime, display ? display : "wayland-0") : NULL;

    expose(exposed, display && *display == '/' ? display : path);
}

void exposed_find(const struct job *job, struct exposed *exposed)
{
    const json_t *given = json_object_get(json_object_get(job->request, "spec"), "exposed");

    for (size_t i = 0; i < json_array_size(given); i++)
        expose(exposed, json_string_value(json_array_get(given, i)));
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        expose(exposed, harmless[i]);
    expose_user_databases(exposed);
    expose_wayland(exposed, job);
    expose(exposed, job_getenv(job, "SSH_AUTH_SOCK"));
}

void exposed_clear(struct exposed *exposed)
{
    for (size_t i = 0; i < exposed->count; i++) {
        free(exposed->sockets[i].name);
        free(exposed->sockets[i].path);
        closep(&exposed->sockets[i].file);
    }
    free(exposed->sockets);
    *exposed = (struct exposed){0};
}

static bool is_file(int fd, const struct stat *file)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

struct binding {
    const struct exposed_socket *exposed;
    uint32_t inode;
    bool found;
};

/* The name is the one that the server gave, which may be relative or go through a link. */
static void match_binding(const struct unix_socket *socket, void *context)
{
    struct binding *binding = context;
    const struct exposed_socket *exposed = binding->exposed;
    const size_t length = strlen(socket->name), whole = strlen(exposed->path);

    if (socket->file_inode != binding->inode || length == 0)
        return;
    if (strcmp(socket->name, exposed->name) == 0 || strcmp(socket->name, exposed->path) == 0 ||
        (length < whole && exposed->path[whole - length - 1] == '/' &&
         strcmp(exposed->path + whole - length, socket->name) == 0))
        binding->found = true;
}

/*
 * Whether the service has made its socket anew. The workload can link or move any socket of its own
 * user's to that path, so such a one counts only if its server bound it there.
 */
static bool is_successor(const struct exposed_socket *socket, const struct stat *file,
                         uid_t workload)
{
    AUTO_CLOSE const int now = open_without_links(socket->path);
    struct binding binding = {.exposed = socket, .inode = (uint32_t)file->st_ino};

    if (!is_file(now, file))
        return false;
    return file->st_uid != workload ||
           (unix_sockets_visit(match_binding, &binding) == 0 && binding.found);
}

bool exposed_has_file(const struct exposed *exposed, const struct stat *file, uid_t workload)
{
    for (size_t i = 0; i < exposed->count; i++) {
        const struct exposed_socket *socket = &exposed->sockets[i];

        if (socket->path && (is_file(socket->file, file) || is_successor(socket, file, workload)))
            return true;
    }
    return false;
}

bool exposed_has_abstract(const struct exposed *exposed, const char *name)
{
    for (size_t i = 0; i < exposed->count; i++)
        if (!exposed->sockets[i].path && strcmp(exposed->sockets[i].name, name) == 0)
            return true;
    return false;
}
