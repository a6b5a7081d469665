/*
 * Keeps a sandbox's relay. The daemon listens in its place until the first connection, and again
 * after its death. Each function up to relay_publish() is for a task that has locked the sandbox.
 */
#pragma once

#include "daemon/sandbox.h"

/*
 * Before the kernel hears of `policy`, which has its grants: makes ready for a relay if that needs
 * one, or takes over an earlier daemon's. After a failure, what needs a relay is refused.
 */
int relay_prepare(struct sandbox *sandbox, const struct policy *policy, struct error *error);

/* Lets it deliver what was just sent, takes in its last events, and ends it. */
void relay_close(struct sandbox *sandbox);

/* The same for an earlier daemon's that relay_prepare() left, since its namespace is given up. */
void relay_collect(struct sandbox *sandbox);

/* Tells it of the generation that the kernel is about to get, whose base is `shared`. */
void relay_publish(struct sandbox *sandbox, const struct shared_policy *shared,
                   const struct generation *next);

/* Tells it of a changed authority or proxy, of changed secrets, or of one more stand-in. */
void relay_send_secrets(const struct sandbox *sandbox);
void relay_send_setup(const struct sandbox *sandbox);
void relay_send_stand_in(const struct sandbox *sandbox, const struct address *address,
                         const char *name);

/* The workload is about to connect, and a mesh may have come to its namespace since the last time.
 */
void relay_look_for_mesh(const struct sandbox *sandbox);

/* 0 while none runs. */
pid_t relay_pid(const struct sandbox *sandbox);
