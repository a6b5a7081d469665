/* The map entries that bpf/guest.bpf.c needs for one guest. */
#pragma once

#include "datapath/links.h"
#include "datapath/routes.h"
#include "sandbox/sandbox.h"

struct guest {
    struct link device; /* the interface, or its bridge: where the host has its address */
    struct interface_value published;
    struct rule_key *sources;
    size_t source_count;
};

static inline uint32_t guest_ifindex(const struct sandbox *sandbox)
{
    return (uint32_t)sandbox->target_id;
}

/* Reads the interface's `device` again. */
int guest_find_device(struct sandbox *sandbox);

/* Writes the guest's entry, with the source addresses that `routes` lead to it. */
int guest_publish(struct sandbox *sandbox, const struct route_list *routes);

/* Creates the tables of connections, unless an earlier daemon did. */
int guest_make_tables(const struct sandbox *sandbox);

/* Closes the resolver's port to every other sandbox, or opens it again. */
int guest_reserve_resolver(const struct sandbox *sandbox, bool reserved);

/* Removes all of the above. */
void guest_withdraw(struct sandbox *sandbox);

/* How many open TCP connections the policy no longer allows. Each ends at its next packet. */
int guest_count_cut(struct sandbox *sandbox);
