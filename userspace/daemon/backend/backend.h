/*
 * A backend holds the programs on one target, a cgroup or an interface, and follows that target's
 * network. It knows a slot and a config, and no sandbox. Its functions are for a task that has
 * locked the sandbox; when it has work of its own, it wakes its owner and waits for `tend`.
 */
#pragma once

#include "base/resolv_conf.h"
#include "base/timer.h"
#include "datapath/connections.h"
#include "datapath/dns_listeners.h"
#include "model/store.h"

struct backend_owner {
    void *context;
    void (*wake)(void *context);

    /* From the one call until the other returns, the namespace is open and its lookups answered. */
    int (*serve)(void *context, const struct dns_listeners *listeners, const char *resolv_conf,
                 struct error *error);
    void (*stop_serving)(void *context); /* may come with no `serve`, or twice */
};

/* The first member of each kind's own struct. It borrows what it points to. */
struct backend {
    const struct backend_ops *ops;
    struct backend_owner owner;
    const struct slot *slot;
    const struct sandbox_config *config;
    struct placement *placement;

    int cgroup;       /* negative for an interface */
    bool is_gone;     /* its target has been seen to be */
    bool is_enforced; /* the programs are attached, or were by an earlier daemon */

    struct dns_listeners listeners;
    bool is_serving;

    struct ids doomed; /* cookies of sockets to end */
    uint64_t doomed_ns;
    struct timer later; /* wakes the owner */
};

/* Each function that returns an int returns a negative errno on failure. */
struct backend_ops {
    size_t size;
    void (*init)(struct backend *backend); /* may be NULL */

    /* For a new sandbox: finds and checks what its config names, and sets `target_id`. */
    int (*adopt)(struct backend *backend, struct error *error);
    /* For a restored one: finds it by `target_id`, at once. One that is gone is no error. */
    int (*revive)(struct backend *backend, struct error *error);
    /* Names the target in a config, for a sandbox whose own is lost. */
    void (*locate)(const struct backend *backend, struct sandbox_config *config);

    /* Starts the resolver, and follows the target and its network. */
    int (*open)(struct backend *backend, struct error *error);
    /* Undoes all since backend_new(), but for the programs. With `at_once`, leaves nothing for
     * later. */
    void (*close)(struct backend *backend, bool at_once);

    /* Attach and detach the programs. Both are idempotent. */
    int (*enforce)(struct backend *backend, struct error *error);
    int (*release)(struct backend *backend, struct error *error);

    /* Does what it woke its owner for. Returns false if the sandbox should end. */
    bool (*tend)(struct backend *backend);
    /* Leaves its network namespace for the one that the config names now. May be NULL. */
    int (*move)(struct backend *backend, struct error *error);

    /* Its network namespace, negative while out of reach. NULL where no relay can serve. */
    int (*netns)(const struct backend *backend);

    /* On the loop: whether the workload could reach a name server by itself. NULL for always. */
    bool (*reaches_dns)(struct backend *backend, const struct dns_servers *servers);

    /* As in datapath/connections.h. */
    int (*list)(struct backend *backend, uint64_t since_ns, struct socket_list *list);
    int (*cut)(struct backend *backend, uint64_t since_ns, struct cut_connections *cut);

    /* What enforces it, and each way out with why: all of them, or those to warn of at an attach.
     */
    void (*list_layers)(const struct backend *backend, struct strings *layers);
    void (*list_gaps)(const struct backend *backend, bool all, struct labels *gaps);
};

extern const struct backend_ops cgroup_backend, interface_backend;

/* `common` has the members up to `placement`. */
struct backend *backend_new(const struct backend *common);
void backend_free(struct backend *backend, bool at_once);

/* On the loop: has the TCP socket with this cookie ended soon. */
void backend_doom(struct backend *backend, uint64_t cookie);

/* For the kinds. The first closes the listeners if it fails. */
int backend_serve(struct backend *backend, const char *resolv_conf, struct error *error);
void backend_stop_serving(struct backend *backend);
void backend_wake(void *context);
