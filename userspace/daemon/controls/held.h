/*
 * The requests that a sandbox's relay holds for a person, as it has announced them. None of this is
 * stored: the relay tells each new daemon again.
 */
#pragma once

#include "api/ask_messages.h"
#include "daemon/sandbox.h"

enum held_answer {
    HELD_UNANSWERED,
    HELD_APPROVED,
    HELD_REJECTED,
};

/* A pointer to one lasts until the loop next runs. */
struct held {
    char id[REQUEST_ID_SIZE];
    char *method;
    char *origin;     /* of its URL: the scheme, the host and any port */
    char *event_url;  /* with no query values */
    char *grant;      /* or NULL */
    uint64_t created; /* in Unix seconds */
    uint64_t until_ns;
    enum held_answer answer;
    bool is_logged; /* that it waits, which a flood may not be */
    bool has_ended;
    enum ask_end end;

    /* Until it ends. */
    struct message message;
    struct announcement announcement;

    struct held *prev, *next;
};

bool held_takes(uint32_t message_type);

/* Returns 0, or -EBADMSG for what no honest relay sends. `relay` must last until held_drop(). */
int held_receive(struct sandbox *sandbox, struct message_channel *relay, struct message *message);

/* The relay is gone, and its requests with it. */
void held_drop(struct sandbox *sandbox);

/* Oldest first, with the latest of those that have ended. Each returns NULL if there is none. */
struct held *held_first(const struct sandbox *sandbox);
struct held *held_find(const struct sandbox *sandbox, const char *id);
struct sandbox *held_find_sandbox(const char *id);

/* Whether an answer would settle it. */
bool held_is_open(const struct sandbox *sandbox, const struct held *held);

/* For one that has ended: whether a person's answer is what ended it. */
bool held_went_as_answered(const struct held *held);
const char *held_end_text(enum ask_end end);

/* An event about one that has not ended. It has nothing of the headers or the body but a digest. */
struct record held_record(const struct held *held, enum record_type type);

/* For a task: tells the relay, and waits for its word. Returns it anew, or NULL if that is gone. */
struct held *held_send_answer(struct sandbox *sandbox, struct held *held, enum held_answer answer);

/*
 * For a task that has the lock: up to ASK_PAGE_BYTES of the body, as escape_bytes() gives them, or
 * NULL if none came. The caller frees it.
 */
char *held_read_body(struct sandbox *sandbox, const struct held *held, uint64_t offset);
