/* RELAY_MESSAGE_SECRETS, which has all of a sandbox's, and the relay's RELAY_MESSAGE_REFRESH. */
#pragma once

#include "api/relay_messages.h"

/* With neither a value nor a fault, the daemon has yet to learn it, and the relay keeps its own. */
struct relay_secret {
    const char *name, *placeholder, *value, *fault;
    struct relay_secret_state {
        uint64_t asked;    /* the last ticket that the daemon has heard of */
        uint64_t answered; /* the last that the source was read after */
        uint64_t can_rotate;
    } state;
};

struct relay_refresh {
    uint64_t index;  /* of the secret */
    uint64_t ticket; /* the time on the boot-time clock, so that a new relay's are higher */
};

/* The caller clears it with relay_secrets_wipe(). */
struct message relay_secrets_pack(const struct relay_secret *secrets, size_t count);
void relay_secrets_wipe(struct message *message);

/* The next one, which points into the message. False if that is not valid. */
bool relay_secrets_read(struct relay_reader *reader, struct relay_secret *secret);
