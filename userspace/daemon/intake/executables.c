#include "daemon/intake/executables.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU /* its inode, which is the same on every system */
#define MAX_AGE_NS NS_PER_SECOND
#define MAX_PATH 1024
#define MAX_STAT_BYTES 4096
#define FIELDS_BEFORE_START_TIME 19 /* after the name, in /proc/PID/stat */
#define SIGHTINGS 16

/* One look at /proc, which serves all the events that came before it. */
struct sighting {
    uint32_t pid;
    uint64_t seen_ns, started_ns;
    char comm[COMM_SIZE];
    char path[MAX_PATH]; /* empty if there was none */
};

struct executables {
    bool shares_pids; /* /proc numbers processes as the kernel's events do */
    struct sighting sightings[SIGHTINGS];
};

struct executables *executables_new(void)
{
    struct executables *executables = xcalloc(1, sizeof(*executables));
    struct stat status;

    executables->shares_pids =
        stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == INITIAL_PID_NAMESPACE;
    return executables;
}

static int read_stat(int directory, struct sighting *sighting)
{
    AUTO_FREE char *text = NULL;
    const int result = file_read_at(directory, "stat", MAX_STAT_BYTES, &text, NULL);
    if (result < 0)
        return result;

    const char *start = strchr(text, '('), *field = strrchr(text, ')');
    if (!start || !field || field - start > COMM_SIZE || field < start)
        return -EINVAL;
    memcpy(sighting->comm, start + 1, (size_t)(field - start - 1));

    for (int i = 0; field && i <= FIELDS_BEFORE_START_TIME; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return -EINVAL;
    sighting->started_ns =
        strtoull(field, NULL, 10) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    return 0;
}

/* The name is read after the path, so an exec in between shows as another name. */
static void look(struct sighting *sighting, uint32_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%u", pid);

    *sighting = (struct sighting){.pid = pid, .seen_ns = clock_ns(CLOCK_BOOTTIME)};

    AUTO_CLOSE const int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const ssize_t length =
        directory < 0 ? -1 : readlinkat(directory, "exe", sighting->path, MAX_PATH);

    if (length < 0 || length == MAX_PATH || read_stat(directory, sighting) < 0)
        sighting->path[0] = '\0';
}

const char *executables_find(struct executables *executables, const struct process *process,
                             uint64_t time_ns)
{
    struct sighting *sighting = &executables->sightings[process->pid % SIGHTINGS];

    if (!executables->shares_pids)
        return NULL;
    if (sighting->pid != process->pid || sighting->seen_ns < time_ns)
        look(sighting, process->pid);

    const bool is_same = sighting->path[0] && sighting->started_ns <= time_ns &&
                         sighting->seen_ns - time_ns <= MAX_AGE_NS &&
                         strncmp(sighting->comm, process->comm, COMM_SIZE) == 0;
    return is_same ? sighting->path : NULL;
}
