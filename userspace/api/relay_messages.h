/*
 * What the daemon and a sandbox's relay say to each other. The relay outlives a daemon, so it
 * listens, and each daemon connects. Only the hello is read by another build.
 */
#pragma once

#include <stdint.h>

#include "base/message.h"
#include "relay_abi.h"

#define RELAY_PROXY_ENDPOINTS 4
#define RELAY_URL_MAX 8192
#define RELAY_BATCH_MAX ((size_t)256 * 1024)

enum relay_message_type {
    /* From the relay. */
    RELAY_MESSAGE_HELLO,  /* first on each connection */
    RELAY_MESSAGE_EVENTS, /* each struct relay_event with its texts, padded to RELAY_EVENT_ALIGN */
    RELAY_MESSAGE_ASK,    /* api/ask_messages.h has these three */
    RELAY_MESSAGE_ASK_END,
    RELAY_MESSAGE_BODY,
    RELAY_MESSAGE_REFRESH, /* see secret_messages.h */

    /* From the daemon. */
    RELAY_MESSAGE_SECRETS, /* likewise */
    RELAY_MESSAGE_SETUP,
    RELAY_MESSAGE_POLICY,
    RELAY_MESSAGE_STAND_IN,
    RELAY_MESSAGE_FINISH, /* empty: end the connections, report them, and exit */
    RELAY_MESSAGE_ANSWER, /* and these two */
    RELAY_MESSAGE_READ_BODY,
};

/* Each of these is followed by texts that end in NUL. An absent text is empty. */

/* Then its build stamp. */
struct relay_hello {
    uint64_t sent; /* how many of its decisions it has given to earlier daemons */
};

enum relay_proxy_use {
    PROXY_FOR_ALL,
    PROXY_FOR_HTTP, /* plain HTTP, in place of the other */
    PROXY_USES,
};

enum relay_setup_text {
    SETUP_CA_CERT,
    SETUP_CA_KEY,
    SETUP_UPSTREAM_CA,
    SETUP_SIGN_KEY,
    SETUP_SIGN_AGENT,
    SETUP_NO_PROXY,
    SETUP_CREDENTIALS, /* for each use of a proxy */
    SETUP_TEXTS = SETUP_CREDENTIALS + PROXY_USES,
};

struct relay_setup {
    struct relay_proxy {
        uint32_t is_set, count;
        struct destination endpoints[RELAY_PROXY_ENDPOINTS];
    } proxies[PROXY_USES];
};

/*
 * Then the policy's key; each grant's rule and end; and each hosts entry's name and address. The
 * packed policy comes as a descriptor, unless it inspects nothing: the kernel's verdict is then
 * all.
 */
struct relay_policy {
    uint32_t generation;
    uint32_t grant_count, hosts_count;
};

/* Then the name that the address stands in for. */
struct relay_stand_in {
    struct address address;
};

enum relay_event_text {
    EVENT_NAME,
    EVENT_METHOD,
    EVENT_URL,
    EVENT_LOCATION,
    EVENT_DETAIL,
    EVENT_RULE_TEXT,
    EVENT_RULE_ORIGIN,
    EVENT_SUGGESTION,
    EVENT_OBSTACLE_RULE,
    EVENT_VERB,
    EVENT_TOOL,
    EVENT_REFS, /* this and the next are lists, with spaces between */
    EVENT_SECRETS,
    EVENT_REQUEST_ID,
    EVENT_TEXTS,
};

#define RELAY_EVENT_ALIGN 8

struct relay_event {
    uint64_t time_ns; /* of the decision, on the boot-time clock */
    uint64_t sent_bytes, received_bytes;
    struct destination to;
    struct process process;
    uint16_t status;
    uint8_t verdict, reason, form, obstacle;
    uint8_t is_inspected, is_write, has_override;
    uint8_t by_kernel; /* the verdict is the kernel's, so the daemon finds its rule and its hint */
};

/* Reads a payload, which may be hostile, from its start. */
struct relay_reader {
    const char *next, *end;
};

struct relay_reader relay_reader_of(const struct message *message);

/* Each returns NULL when the payload is too short. */
const void *relay_read(struct relay_reader *reader, size_t size);
const char *relay_read_text(struct relay_reader *reader);
bool relay_read_texts(struct relay_reader *reader, const char **texts, size_t count);

/* `texts` gets EVENT_TEXTS, with NULL for the empty ones. NULL if the event is not valid. */
const struct relay_event *relay_read_event(struct relay_reader *reader, const char **texts);

/* Sends a struct and texts, of which any may be NULL. `fd` is negative for none. */
void relay_send(struct message_channel *channel, struct message head, const char *const *texts,
                size_t count, int fd);
