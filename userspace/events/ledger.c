#include "events/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/json.h"
#include "events/reader.h"

static struct ledger unshared;

struct ledger *ledger_open(const char *path)
{
    AUTO_CLOSE const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    void *memory = MAP_FAILED;

    if (fd >= 0 && posix_fallocate(fd, 0, sizeof(struct ledger)) == 0)
        memory = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    log_message("cannot use %s: events that are unwritten when the daemon ends will go uncounted",
                path);
    return &unshared;
}

void ledger_close(struct ledger *ledger)
{
    if (ledger != &unshared)
        munmap(ledger, sizeof(*ledger));
}

/* In this order, a death in between leaves nothing to recover. */
void ledger_settle(struct ledger *ledger, uint64_t seq)
{
    __atomic_store_n(&ledger->unwritten, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&ledger->seq, seq, __ATOMIC_SEQ_CST);
}

uint64_t ledger_recover(struct ledger *ledger, const char *events)
{
    CLEANUP(eventreader_closep) struct eventreader *reader = NULL;
    uint64_t missing = ledger->unwritten;
    struct error error;

    if (!missing || eventreader_open(events, ledger->seq, &reader, &error) < 0)
        return missing;
    for (const char *line; missing && (line = eventreader_next(reader));) {
        AUTO_JSON json_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
        const uint64_t count = (uint64_t)json_number_at(event, "count") ?: 1;

        missing -= count < missing ? count : missing;
    }
    return missing;
}
