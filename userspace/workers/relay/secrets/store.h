/* The sandbox's secrets, as the daemon last sent them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/message.h"

#define SECRET_MAX_RETIRED 4

struct secret {
    char *name, *placeholder;
    char *value; /* NULL while its source fails. After a rotation, its length may be another. */
    char *fault; /* then: why, for people. It names the source. */
    char *retired[SECRET_MAX_RETIRED]; /* earlier values, which may still be good; or NULL */
    bool can_rotate;                   /* its source is a file or a command */
};

/* Only secrets_refresh() needs this. `daemon` returns the channel to it, or NULL. */
void secrets_open(struct event_base *loop, struct message_channel *(*daemon)(void));

/* Takes a RELAY_MESSAGE_SECRETS. Returns 0 or -EBADMSG. */
int secrets_receive(const struct message *message);

/* What these two return lasts until the version changes, which any ruling may cause. */
size_t secrets_list(const struct secret **all);
const struct secret *secrets_find(const char *name);
uint32_t secrets_version(void);

struct secrets_refresh;

/*
 * After a 401: has the sources of these names, which spaces part, read again. `done` is called from
 * the loop, once, when the store has their answers or a time limit has passed. NULL if there is
 * nothing to wait for, as when no daemon is there. The handle ends before `done` is called.
 */
struct secrets_refresh *secrets_refresh(const char *names, void (*done)(void *context),
                                        void *context);

/* Takes NULL. */
void secrets_refresh_cancel(struct secrets_refresh *refresh);
