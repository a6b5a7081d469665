/* The relay's side of its connection to the daemon, if one is there. */
#pragma once

#include "api/relay_messages.h"
#include "base/error.h"

/* Waits for the first daemon. `obey` gets each of its messages, and returns 0 or a negative errno.
 */
int control_open(struct event_base *loop, int (*obey)(struct message *message),
                 struct error *error);

/* Waits, outside the loop, for more from the daemon. False if there is none, or it is silent. */
bool control_await(int timeout_ms);

/* Queues an event. While no daemon takes them, a few megabytes wait, and the rest count as lost. */
void control_report(const struct relay_event *event, const char *const texts[EVENT_TEXTS]);

/* Sends what is queued. Returns whether any of it has yet to reach a daemon that is there. */
bool control_flush(void);

/* The channel to the daemon, for a message that is no event. NULL while there is none. */
struct message_channel *control_channel(void);

/* Has `greet` called after the hello to each later daemon, in place of any earlier function. */
void control_on_daemon(void (*greet)(void));
