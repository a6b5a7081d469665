/*
 * Deletes map entries later, and a few at a time. A program that read a sandbox's view just before
 * a reload may still be using the old entries, and a large table must not stall the daemon.
 */
#pragma once

#include <event2/event.h>

#include "datapath/kernel.h"

struct garbage;

struct garbage *garbage_open(const struct kernel *kernel, struct event_base *loop);

/* Deletes all that waits, off the loop, if the kernel can tell when that is safe. */
void garbage_collect(struct garbage *garbage);

/* Takes over the array `keys`. With no `garbage`, they stay for the next daemon to find. */
void garbage_add(struct garbage *garbage, enum kernel_map map, void *keys, size_t key_size,
                 size_t count);
