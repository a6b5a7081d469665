/* What the events file lacks so far, in memory that outlives a killed daemon. */
#pragma once

#include <stdint.h>

struct ledger {
    uint64_t seq;       /* of the last line written when nothing was waiting */
    uint64_t unwritten; /* the attempts and changes that have been taken in since */
};

/* Never fails: with no room for the file at `path`, the ledger lasts as long as the process. */
struct ledger *ledger_open(const char *path);
void ledger_close(struct ledger *ledger);

/* All that was taken in is in the file, which ends with `seq`. */
void ledger_settle(struct ledger *ledger, uint64_t seq);

/* Takes off what a dead daemon did write to the file at `events`, and returns what is missing. */
uint64_t ledger_recover(struct ledger *ledger, const char *events);
