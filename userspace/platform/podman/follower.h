/* Tells the daemon of the names on Podman's networks, for as long as a sandbox is on one. */
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "base/strings.h"

struct podman_follower;

/* `failed` is called when the daemon cannot be told. */
int podman_follower_open(struct event_base *loop, void (*failed)(int, const struct error *),
                         struct podman_follower **out, struct error *error);

/* The containers whose networks the sandboxes use. The daemon hears of each, with names or not. */
void podman_follower_expect(struct podman_follower *follower, const struct strings *containers);
