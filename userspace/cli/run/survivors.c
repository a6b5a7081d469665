#include "cli/run/survivors.h"

#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "events/text.h"

#define PROCESS_LIST_LIMIT (64 << 20)
#define MAX_NAMES 8

/* The rest of a pipeline, or a child that was just told to stop, is no background work. */
#define GRACE_STEPS 20
static const struct timespec grace_step = {.tv_nsec = 5 * NS_PER_MS};

/* Returns how many there are, and adds their names to the set `names`. */
static size_t list(int cgroup, pid_t init, json_t *names)
{
    AUTO_FREE char *pids = NULL;
    size_t count = 0;

    file_read_at(cgroup, "cgroup.procs", PROCESS_LIST_LIMIT, &pids, NULL);
    for (char *next = pids; next && *next; next++) {
        const long pid = strtol(next, &next, 10);
        if (pid == init)
            continue;

        AUTO_FREE char *path = xasprintf("/proc/%ld/comm", pid);
        AUTO_FREE char *comm = NULL;
        size_t size;

        count++;
        if (!names || json_object_size(names) == MAX_NAMES ||
            file_read_at(AT_FDCWD, path, PATH_MAX, &comm, &size) < 0 || size == 0)
            continue;
        comm[size - 1] = '\0';

        AUTO_FREE char *name = text_escape(comm);
        json_object_set_new(names, name, json_true());
    }
    return count;
}

void survivors_announce(int cgroup, pid_t init)
{
    for (int step = 0; step < GRACE_STEPS; step++) {
        if (list(cgroup, init, NULL) == 0)
            return;
        nanosleep(&grace_step, NULL);
    }

    AUTO_JSON json_t *names = json_object();
    const size_t count = list(cgroup, init, names);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    const char *separator = ": ", *name;
    const json_t *unused;

    json_object_foreach(names, name, unused)
        fprintf(out, "%s%s", TAKE(separator, ", "), name);

    AUTO_FREE char *text = text_stream_close(&stream);
    if (count > 0)
        log_message("the command has ended, so %zu background process%s that it left running %s "
                    "killed%s",
                    count, count == 1 ? "" : "es", count == 1 ? "was" : "were", text);
}
