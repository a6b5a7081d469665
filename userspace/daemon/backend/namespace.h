/* Joins a cgroup's backend to its network namespace: its resolver, addresses and veths. */
#pragma once

#include "daemon/backend/backend.h"
#include "datapath/locals.h"
#include "datapath/veth_filters.h"

/* For a `netns_inode` that was lost: the namespace is the one that the slot's filters lead to. */
#define NETNS_INODE_UNKNOWN UINT64_MAX

struct namespace
{
    struct backend *backend;
    int fd; /* negative while it is out of reach */
    struct locals *addresses;
    struct mnl_socket *routes; /* from its first lookup */
    struct veth_filters filters;
    bool links_changed;
    bool has_failed;          /* to filter a veth, so each check tries again */
    uint64_t check_wanted_ns; /* since when it waits to see whether anything else uses it, or 0 */
};

void namespace_init(struct namespace *namespace, struct backend *backend);

/* Opens it and changes nothing in it. When `netns_inode` is set already, accepts no other. */
int namespace_find(struct namespace *namespace, struct error *error);

/* Finds it first if need be. What is set up by the time of a failure stays until it is left. */
int namespace_join(struct namespace *namespace, struct error *error);

/* Enforcement goes on, and lookups fail. */
void namespace_leave(struct namespace *namespace, bool keeps_loopback);
void namespace_close(struct namespace *namespace, bool at_once);

/* On the loop: as routes_reach_dns(). */
bool namespace_reaches_dns(struct namespace *namespace, const struct dns_servers *servers);

/* Acts on `links_changed` and `check_wanted_ns`. */
void namespace_tend(struct namespace *namespace);
