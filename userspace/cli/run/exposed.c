#include "cli/run/exposed.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>

#include "base/alloc.h"
#include "datapath/unix_sockets.h"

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

/* Where a link in SSH_AUTH_SOCK may lead: to OpenSSH's, GnuPG's, GNOME's or 1Password's agent. */
static const char *const ssh_agents[] = {
    "*/ssh-*/agent.*", "*/.ssh/agent/s.*",        "*/ssh-agent.socket",
    "*/openssh_agent", "*/S.gpg-agent.ssh",       "*/keyring/ssh",
    "*/gcr/ssh",       "*/.1password/agent.sock", NULL};

/* A server may bind a relative name, or a longer one that it then renames. */
static bool is_bound_as(const char *bound, const char *path)
{
    const size_t length = strlen(bound), whole = strlen(path);

    return (strncmp(bound, path, whole) == 0 && (!bound[whole] || bound[whole] == '.')) ||
           (length < whole && path[whole - length - 1] == '/' &&
            strcmp(path + whole - length, bound) == 0);
}

/* The same, where the server went through a link in the directories above. */
static bool is_bound_there(const char *bound, const char *path)
{
    AUTO_FREE char *above = xstrdup(bound);
    AUTO_FREE char *directory = *bound == '/' ? realpath(dirname(above), NULL) : NULL;
    AUTO_FREE char *real = directory ? xasprintf("%s%s", directory, strrchr(bound, '/')) : NULL;

    return is_bound_as(bound, path) || (real && is_bound_as(real, path));
}

static bool is_replaceable(const struct path_step *step, void *user)
{
    return path_step_is_replaceable(step, user);
}

/*
 * An earlier workload may have linked or moved another socket to this name. It cannot change the
 * name that the server bound, which may also be one of `aliases`.
 */
static bool is_genuine(const char *name, const char *path, const struct stat *file,
                       const struct job *job, const char *const *aliases)
{
    struct path_user user = user_for_paths(&job->user);
    if (path_walk(name, is_replaceable, &user) == 0)
        return true;

    AUTO_FREE char *bound = NULL;
    const bool has_looked = unix_sockets_name_of(file, &bound) == 0;

    for (; bound && aliases && *aliases; aliases++)
        if (fnmatch(*aliases, bound, 0) == 0)
            return true;
    if (path_has_users_link(name))
        return bound && strcmp(bound, name) == 0;
    return file->st_uid != user.uid || (bound ? is_bound_there(bound, path) : has_looked);
}

/* Returns false if another socket may have been put in its place. */
static bool expose(const struct job *job, const char *name, const char *const *aliases,
                   struct exposed *exposed)
{
    AUTO_FREE char *path = name && *name == '/' ? realpath(name, NULL) : NULL;
    AUTO_CLOSE int file = path ? path_open_without_links(AT_FDCWD, path) : -1;
    struct stat status;
    const bool is_socket = file >= 0 && fstat(file, &status) == 0 && S_ISSOCK(status.st_mode);

    if (is_socket && !is_genuine(name, path, &status, job, aliases))
        return false;
    if (is_socket || (name && *name == '@'))
        APPEND(exposed->sockets, exposed->count,
               (struct exposed_socket){xstrdup(name), TAKE_PTR(path), TAKE_FD(file)});
    return true;
}

/* A link there leads to a service that does more, such as handing out network interfaces. */
static void expose_user_databases(const struct job *job, struct exposed *exposed)
{
    glob_t found = {0};
    struct stat status;

    if (glob(USER_DATABASES, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (lstat(found.gl_pathv[i], &status) == 0 && S_ISSOCK(status.st_mode))
                expose(job, found.gl_pathv[i], NULL, exposed);
    globfree(&found);
}

static void expose_wayland(const struct job *job, struct exposed *exposed)
{
    const char *display = job_getenv(job, "WAYLAND_DISPLAY");
    const char *runtime = job_getenv(job, "XDG_RUNTIME_DIR");
    AUTO_FREE char *path = display && runtime ? xasprintf("%s/%s", runtime, display) : NULL;

    expose(job, display && *display == '/' ? display : path, NULL, exposed);
}

int exposed_find(const struct job *job, struct exposed *exposed, struct error *error)
{
    const struct strings *given = &job->request.config.exposed;

    for (size_t i = 0; i < given->count; i++) {
        const char *name = given->items[i];

        if (!expose(job, name, NULL, exposed))
            return error_set(
                error, -EPERM,
                "cannot expose %s: 'ss -xl' does not show its server bound there, and a workload could have moved it here",
                name);
    }
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        expose(job, harmless[i], NULL, exposed);
    expose_user_databases(job, exposed);
    expose_wayland(job, exposed);
    expose(job, job_getenv(job, "SSH_AUTH_SOCK"), ssh_agents, exposed);
    return 0;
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

/*
 * Whether the service has made its socket anew. The workload can link or move any socket of its own
 * user's to that path, so such a one counts only if its server bound it there.
 */
static bool is_successor(const struct exposed_socket *socket, const struct stat *file,
                         uid_t workload)
{
    AUTO_CLOSE const int now = path_open_without_links(AT_FDCWD, socket->path);

    if (!is_file(now, file))
        return false;
    if (file->st_uid != workload)
        return true;

    AUTO_FREE char *bound = NULL;

    unix_sockets_name_of(file, &bound);
    return bound && (strcmp(bound, socket->name) == 0 || is_bound_there(bound, socket->path));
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
