/* The map entries that bpf/guest.bpf.c needs for one guest. Call these in a task. */
#pragma once

#include "datapath/links.h"
#include "datapath/routes.h"
#include "datapath/slot.h"
#include "datapath/sockets.h"
#include "model/config.h"

/* The owner fills in the first three. */
struct guest {
    const struct slot *slot;
    const struct dns_listen *dns_listen;
    uint32_t ifindex;

    struct link device; /* the interface, or its bridge: where the host has its address */
    struct interface_value published;
    struct rule_key *sources;
    size_t source_count;
};

/* Reads the interface's `device` again. */
int guest_find_device(struct guest *guest);

/* Writes the guest's entry, with the source addresses that `routes` lead to it. */
int guest_publish(struct guest *guest, const struct route_list *routes);

/* Creates the tables of connections, unless an earlier daemon did. */
int guest_make_tables(const struct guest *guest);

/* Closes the resolver's port to every other sandbox, or opens it again. */
int guest_reserve_resolver(const struct guest *guest, bool reserved);

/* Removes all of the above. */
void guest_withdraw(struct guest *guest);

/* Its open TCP connections, each as the socket that it stands in for. */
void guest_list_connections(const struct guest *guest, struct socket_list *list);

/* How many of those the kernel no longer allows. Each ends at its next packet. */
int guest_count_denied(const struct guest *guest);
