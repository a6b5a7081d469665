/*
 * What ends a wait for the daemon while signals are blocked: SIGTERM, SIGINT or SIGHUP, and any
 * signal that the process that called sudo passes on, or its end.
 */
#pragma once

#include <signal.h>

#include "base/error.h"

struct interrupts {
    sigset_t set; /* those three, less the ones that the caller ignores */
    int signals, caller;
    int ready; /* readable while one is pending */
};

#define INTERRUPTS_EMPTY ((struct interrupts){.signals = -1, .ready = -1})

/* Blocks no signal itself. `caller` is borrowed, and may be -1. */
int interrupts_open(struct interrupts *interrupts, const sigset_t *ignored, int caller,
                    struct error *error);
void interrupts_close(struct interrupts *interrupts);

/* Once `ready` is readable: the wait status of a process that the interrupt has killed. */
int interrupts_status(const struct interrupts *interrupts);
