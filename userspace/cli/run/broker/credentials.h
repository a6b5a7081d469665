/*
 * SO_PEERCRED. The kernel records the process that called connect(), which is one of the broker's,
 * so the broker tells the sandbox's servers whom that process stood for.
 */
#pragma once

#include "cli/run/broker/caller.h"

/* A process's number in its PID namespace, and in those above. */
struct process_ids {
    struct {
        ino_t namespace;
        pid_t pid;
    } levels[4];
};

struct process_ids credentials_identify(const struct caller *client);

/* For the process that is about to connect. */
void credentials_stand_for(const struct process_ids *client);

/* Answers a getsockopt(). */
int64_t credentials_answer(const struct caller *server);
