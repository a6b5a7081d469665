#include "sandbox/enforcement/watch.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/pidfd.h>

#include "base/alloc.h"
#include "base/process.h"
#include "sandbox/enforcement/target.h"

struct watcher {
    int inotify;
    struct event *readable;
};

static bool end(struct sandbox *sandbox)
{
    AUTO_JSON json_t *summary = NULL;
    struct error error;
    const bool ended = sandbox_detach(sandbox, NULL, &summary, &error) == 0;

    if (!ended)
        log_message("%s", error.text);
    return ended;
}

static void end_removed(struct sandboxes *all, int parent_watch)
{
    for (struct sandbox *sandbox = all->list, *next; sandbox; sandbox = next) {
        next = sandbox->next;
        if ((parent_watch < 0 || sandbox->parent_watch == parent_watch) &&
            !sandbox->target->exists(sandbox))
            end(sandbox);
    }
}

void watch_check_all(struct sandboxes *all)
{
    end_removed(all, -1);
}

void watch_poll(struct sandboxes *all)
{
    _Alignas(struct inotify_event) char buffer[16384];
    const ssize_t size = read(all->watcher->inotify, buffer, sizeof(buffer));
    int previous = 0;

    /* An overflow has the descriptor -1, which makes every sandbox a suspect. */
    for (ssize_t offset = 0; offset < size;) {
        const struct inotify_event *event = (const void *)(buffer + offset);

        if (event->wd != previous)
            end_removed(all, event->wd);
        previous = event->wd;
        offset += (ssize_t)(sizeof(*event) + event->len);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    watch_poll(context);
}

static void on_owner_exit(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;

    (void)what;
    if (end(sandbox))
        return;

    /* One of its processes is slow to die. It stays enforced meanwhile. */
    closep(&fd);
    event_free(sandbox->owner_exit);
    sandbox->owner_exit = evtimer_new(sandbox->all->loop, on_owner_exit, sandbox);
    evtimer_add(sandbox->owner_exit, &(struct timeval){.tv_sec = 1});
}

static int watch_owner(struct sandbox *sandbox, struct error *error)
{
    AUTO_CLOSE int owner = pidfd_open(sandbox->spec.owner, 0);

    if (owner < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return error_errno(error, -errno, "cannot watch the process %d", sandbox->spec.owner);

    const uint64_t started = process_start_time(sandbox->spec.owner);
    if (!sandbox->owner_started)
        sandbox->owner_started = started;
    if (owner >= 0 && started == sandbox->owner_started) {
        sandbox->owner_exit =
            event_new(sandbox->all->loop, TAKE_FD(owner), EV_READ, on_owner_exit, sandbox);
        event_add(sandbox->owner_exit, NULL);
    } else {
        sandbox->owner_exit = evtimer_new(sandbox->all->loop, on_owner_exit, sandbox);
        evtimer_add(sandbox->owner_exit, &(struct timeval){0});
    }
    return 0;
}

/* A cgroup's directory gets no event when it is removed, and its parent's does. */
int watch_start(struct sandbox *sandbox, struct error *error)
{
    AUTO_FREE char *parent = xasprintf("/proc/self/fd/%d/..", sandbox->cgroup);

    sandbox->parent_watch = inotify_add_watch(sandbox->all->watcher->inotify, parent, IN_DELETE);
    if (sandbox->parent_watch < 0)
        return error_errno(error, -errno, "cannot watch the cgroup %s", sandbox->spec.cgroup);
    return sandbox->spec.owner ? watch_owner(sandbox, error) : 0;
}

void watch_stop(struct sandbox *sandbox)
{
    const int parent_watch = TAKE_FD(sandbox->parent_watch);

    if (sandbox->owner_exit) {
        const int owner = event_get_fd(sandbox->owner_exit);

        event_free(TAKE_PTR(sandbox->owner_exit));
        close(owner);
    }
    for (const struct sandbox *other = sandbox->all->list; other; other = other->next)
        if (other->parent_watch == parent_watch)
            return;
    inotify_rm_watch(sandbox->all->watcher->inotify, parent_watch);
}

int watch_open(struct sandboxes *all, struct error *error)
{
    const int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (inotify < 0)
        return error_errno(error, -errno,
                           "cannot watch cgroups (see fs.inotify.max_user_instances)");
    all->watcher = xcalloc(1, sizeof(*all->watcher));
    all->watcher->inotify = inotify;
    all->watcher->readable = event_new(all->loop, inotify, EV_READ | EV_PERSIST, on_readable, all);
    if (event_add(all->watcher->readable, NULL) < 0)
        return error_set(error, -ENOMEM, "cannot watch cgroups");
    return 0;
}

void watch_close(struct sandboxes *all)
{
    AUTO_FREE struct watcher *watcher = TAKE_PTR(all->watcher);

    if (!watcher)
        return;
    event_free(watcher->readable);
    close(watcher->inotify);
}
