#include "events/unwritten_count.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/json.h"
#include "events/reader.h"

static struct unwritten_count unshared;

struct unwritten_count *unwritten_count_open(const char *path)
{
    AUTO_CLOSE const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    void *memory = MAP_FAILED;

    if (fd >= 0 && posix_fallocate(fd, 0, sizeof(struct unwritten_count)) == 0)
        memory =
            mmap(NULL, sizeof(struct unwritten_count), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    log_message("cannot use %s: events that are unwritten when the daemon ends will go uncounted",
                path);
    return &unshared;
}

void unwritten_count_close(struct unwritten_count *unwritten)
{
    if (unwritten != &unshared)
        munmap(unwritten, sizeof(*unwritten));
}

/* In this order, a death in between leaves nothing to recover. */
void unwritten_count_settle(struct unwritten_count *unwritten, uint64_t seq)
{
    __atomic_store_n(&unwritten->count, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&unwritten->seq, seq, __ATOMIC_SEQ_CST);
}

uint64_t unwritten_count_recover(struct unwritten_count *unwritten, const char *events)
{
    CLEANUP(eventreader_closep) struct eventreader *reader = NULL;
    uint64_t missing = unwritten->count;
    struct error error;

    if (!missing || eventreader_open(events, unwritten->seq, &reader, &error) < 0)
        return missing;
    for (const char *line; missing && (line = eventreader_next(reader));) {
        AUTO_JSON json_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
        const uint64_t count = (uint64_t)json_number_at(event, "count") ?: 1;

        missing -= count < missing ? count : missing;
    }
    return missing;
}
