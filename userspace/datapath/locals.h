/* Keeps the maps `locals` and `route_sources` equal to a network namespace, as it changes. */
#pragma once

#include <event2/event.h>

#include "datapath/kernel.h"

/* Starts zeroed. */
struct address_list {
    struct address *items;
    size_t count;
};

void address_list_sort(struct address_list *list);
bool address_list_contains(const struct address_list *sorted, const struct address *address);
void address_list_clear(struct address_list *list);

/* The addresses that a namespace has now, but for loopback's. Clear `list` after a failure too. */
int locals_list(int netns, struct address_list *list);

struct locals;

/* Borrows `netns`, which may be NETNS_OWN. `epoch` marks the entries as this daemon's. */
int locals_follow(struct kernel *kernel, struct event_base *loop, int netns, uint32_t scope,
                  uint32_t epoch, struct locals **locals);

/* Has `changed` called after each change of the namespace's addresses or links. */
int locals_notify(struct locals *locals, void (*changed)(void *context), void *context);

/* Removes its entries. Call it also after locals_follow() has failed. Takes NULL. */
void locals_close(struct locals *locals);

/* Removes what an earlier daemon left and this one has not confirmed. */
void locals_sweep(const struct kernel *kernel, uint32_t epoch);
