#include "daemon/backend/cgroup_watch.h"

#include <sys/inotify.h>
#include <sys/pidfd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/process.h"
#include "base/task.h"
#include "datapath/cgroup.h"

/* So that an idle daemon costs no more with a thousand namespaces than with this many. */
#define CHECKS_AT_A_TIME 32

static void check_some(void *context);

static struct {
    int inotify;
    struct event *readable;
    struct cgroup_watch *list;
    struct timer checks;
} watches = {.checks.run = check_some};

static void check_some(void *context)
{
    const struct cgroup_watch *last = watches.list ? watches.list->prev : NULL;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    size_t checked = 0;

    (void)context;
    /* Each goes to the end of the list, so the next round starts where this one stops. */
    for (struct cgroup_watch *watch = NULL; watch != last && checked < CHECKS_AT_A_TIME;) {
        watch = watches.list;
        DL_DELETE(watches.list, watch);
        DL_APPEND(watches.list, watch);
        if (watch->namespace->backend->slot->pinned->host_network)
            continue;
        watch->namespace->check_wanted_ns = now;
        backend_wake(watch->namespace->backend);
        checked++;
    }
    if (checked)
        timer_start(&watches.checks, NS_PER_SECOND);
}

/* An overflow has the descriptor -1, which makes every cgroup a suspect. */
static void notice_removal(int parent)
{
    for (const struct cgroup_watch *watch = watches.list; watch; watch = watch->next) {
        struct backend *backend = watch->namespace->backend;

        if ((parent < 0 || watch->parent == parent) && !backend->is_gone &&
            !cgroup_exists(backend->cgroup)) {
            backend->is_gone = true;
            backend_wake(backend);
        }
    }
}

void cgroup_watches_poll(void)
{
    _Alignas(struct inotify_event) char buffer[16384];
    const ssize_t size = read(watches.inotify, buffer, sizeof(buffer));
    int previous = 0;

    for (ssize_t offset = 0; offset < size;) {
        const struct inotify_event *event = (const void *)(buffer + offset);

        if (event->wd != previous)
            notice_removal(event->wd);
        previous = event->wd;
        offset += (ssize_t)(sizeof(*event) + event->len);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    cgroup_watches_poll();
}

int cgroup_watches_open(struct error *error)
{
    watches.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watches.inotify < 0)
        return error_errno(error, -errno,
                           "cannot watch cgroups (see fs.inotify.max_user_instances)");
    watches.readable =
        event_new(tasks_loop(), watches.inotify, EV_READ | EV_PERSIST, on_readable, NULL);
    event_add(watches.readable, NULL);
    return 0;
}

const char *cgroup_watches_find_overlap(const char *path)
{
    for (const struct cgroup_watch *watch = watches.list; watch; watch = watch->next) {
        const struct backend *backend = watch->namespace->backend;
        AUTO_FREE char *its = cgroup_path(backend->cgroup);

        if (its && (path_is_within(path, its) || path_is_within(its, path)))
            return backend->config->name;
    }
    return NULL;
}

static void on_owner_exit(evutil_socket_t fd, short what, void *context)
{
    struct cgroup_watch *watch = context;

    (void)fd, (void)what;
    watch->owner_is_gone = true;
    backend_wake(watch->namespace->backend);
}

static int watch_owner(struct cgroup_watch *watch, pid_t pid, uint64_t started, struct error *error)
{
    AUTO_CLOSE int owner = pidfd_open(pid, 0);

    if (owner < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return error_errno(error, -errno, "cannot watch the process %d", pid);

    if (owner < 0 || process_start_time(pid) != started) {
        on_owner_exit(-1, 0, watch);
        return 0;
    }
    watch->owner_exit = event_new(tasks_loop(), TAKE_FD(owner), EV_READ, on_owner_exit, watch);
    event_add(watch->owner_exit, NULL);
    return 0;
}

/* A cgroup's directory gets no event when it is removed, and its parent's does. */
int cgroup_watch_start(struct cgroup_watch *watch, struct namespace *namespace, struct error *error)
{
    struct backend *backend = namespace->backend;
    AUTO_FREE char *parent = xasprintf("/proc/self/fd/%d/..", backend->cgroup);

    watch->namespace = namespace;
    DL_APPEND(watches.list, watch);
    timer_start(&watches.checks, NS_PER_SECOND);
    watch->parent = inotify_add_watch(watches.inotify, parent, IN_DELETE);

    const int failure = -errno;
    if (!cgroup_exists(backend->cgroup)) {
        backend->is_gone = true;
        backend_wake(backend);
        return 0;
    }
    if (watch->parent < 0)
        return error_errno(error, failure, "cannot watch the cgroup %s", backend->config->cgroup);
    return backend->config->owner ? watch_owner(watch, (pid_t)backend->config->owner,
                                                backend->placement->owner_started, error)
                                  : 0;
}

void cgroup_watch_stop(struct cgroup_watch *watch)
{
    if (!watch->namespace)
        return;
    DL_DELETE(watches.list, watch);
    if (watch->owner_exit) {
        const int owner = event_get_fd(watch->owner_exit);

        event_free(watch->owner_exit);
        close(owner);
    }
    for (const struct cgroup_watch *other = watches.list; other; other = other->next)
        if (other->parent == watch->parent)
            return;
    inotify_rm_watch(watches.inotify, watch->parent);
}
