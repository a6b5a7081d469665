/* What egressctl-docker and the daemon tell each other. */
#pragma once

#include "base/fields.h"

#define NETAVARK_DIRECTORY "/run/containers/networks"
#define AARDVARK_DIRECTORY NETAVARK_DIRECTORY "/aardvark-dns"

/* A container's place on one network that has names. */
struct api_endpoint {
    char *network_id, *network;
    struct strings addresses;
    struct strings names; /* its own, and its aliases */
    struct strings links; /* NAME:ALIAS, each of which names another container for this one alone */
};

/* PUT /v1/directory/ID, for a container that runs */
struct api_container {
    char *engine;     /* Docker's socket, or AARDVARK_DIRECTORY for Podman */
    char *network_of; /* the id of a container whose network it uses, in place of endpoints */
    bool is_internal; /* it has networks, and all were made with --internal */
    struct {
        struct api_endpoint *items;
        size_t count;
    } endpoints;
};

/* PUT /v1/directory, once each running container of an engine has been described */
struct api_listing {
    char *engine;
    struct strings containers;
};

extern const struct field api_container_fields[], api_listing_fields[];

/* On the worker's channel. */
enum follower_message {
    FOLLOWER_START,     /* to it: the text of EGRESSCTL_DIR, or nothing */
    FOLLOWER_CHANGED,   /* to it: there is a new sandbox. A uint64_t counts these */
    FOLLOWER_IDLE,      /* from it: no sandbox names an engine, as of that count */
    FOLLOWER_CATCH_UP,  /* to it: a name is missing. A uint64_t has the time */
    FOLLOWER_CAUGHT_UP, /* from it: we have heard of each container that had started by that time */
};
