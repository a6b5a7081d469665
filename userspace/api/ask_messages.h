/*
 * How a relay and the daemon speak of a request that waits for a person. The relay holds it, and
 * announces it to each daemon that connects.
 */
#pragma once

#include <sha2.h>

#include "api/relay_messages.h"
#include "events/record.h"

#define ASK_LIFETIME_SECONDS (15 * 60)
#define ASK_START_BYTES ((size_t)8 * 1024) /* of a body, in its announcement */
#define ASK_PAGE_BYTES ((size_t)128 * 1024)

/* For each sandbox. A newcomer is refused, so it never takes the place of one that waits. */
#define ASKS_MAX 32
#define ASKS_MAX_ANNOUNCED_BYTES ((size_t)1 << 20)

enum ask_text {
    ASK_NAME,
    ASK_METHOD,
    ASK_PATH,
    ASK_DIGEST, /* SHA-256 of the body as it is sent, in hexadecimal */
    ASK_ORIGIN, /* of the ask rule */
    ASK_GRANT,
    ASK_SECRETS, /* names, with spaces between */
    ASK_REFS,    /* of a push, the same way. As in git, a colon before one deletes it. */
    ASK_TOOL,
    ASK_TEXTS,
};

/* RELAY_MESSAGE_ASK. Then its texts, each header field's name and value, and the body's start. */
struct relay_ask {
    uint64_t nonce;
    uint64_t time_ns; /* when it began to wait, on the boot-time clock */
    uint64_t size;    /* of the body */
    struct destination to;
    struct process process;
    uint32_t field_count, start_size;
    uint32_t ref_count; /* which may be more than are listed */
    uint8_t is_tls, is_write, has_override;
    uint8_t is_decoded; /* the start is shown with its content coding undone */
    uint8_t is_cut;     /* more follows it */
};

enum ask_end {
    ASK_END_RELEASED,
    ASK_END_REJECTED,
    ASK_END_EXPIRED,
    ASK_END_LEFT,    /* its client has */
    ASK_END_ALLOWED, /* by a change of the rules */
    ASK_END_DENIED,  /* by one, or by a halt */
    ASK_END_DETACHED,
    ASK_ENDS,
};

/*
 * Every other message is about one that was announced.
 *
 *   RELAY_MESSAGE_ANSWER     `value` is 1 for yes
 *   RELAY_MESSAGE_ASK_END    an enum ask_end
 *   RELAY_MESSAGE_READ_BODY  an offset
 *   RELAY_MESSAGE_BODY       that offset. Then ASK_PAGE_BYTES from there, or all that is left.
 */
struct relay_ask_note {
    uint64_t value;
    char id[REQUEST_ID_SIZE];
};

/* An announcement, as pointers into its message. */
struct announcement {
    const struct relay_ask *head;
    const char *texts[ASK_TEXTS];
    struct relay_reader fields;
    const char *start;
};

/* Either end computes it, so an id stands for one announcement and no other can be given it. */
void announcement_id(const struct message *message, char id[REQUEST_ID_SIZE]);

/* These read what may be hostile, and return false or NULL if it is not valid. */
bool announcement_read(const struct message *message, struct announcement *announcement);
const struct relay_ask_note *ask_note_read(struct relay_reader *reader);

/* For a valid id. */
struct relay_ask_note ask_note_of(const char *id, uint64_t value);
