/* What differs between the kinds of thing that a sandbox can enforce. */
#pragma once

#include "sandbox/sandbox.h"

/* Each function that returns an int returns a negative errno on failure. */
struct target {
    /* For a new sandbox: finds and checks what its spec names, and sets `target_id`. */
    int (*adopt)(struct sandbox *sandbox, struct error *error);

    /* For a restored one: finds it by `target_id`. One that is gone is no error. */
    int (*revive)(struct sandbox *sandbox, struct error *error);

    /* The members of a spec that name it, for a sandbox whose own spec is lost. */
    json_t *(*locate)(const struct sandbox *sandbox);

    bool (*exists)(const struct sandbox *sandbox);

    /* From here on, the sandbox is detached when its target goes. */
    int (*watch)(struct sandbox *sandbox, struct error *error);

    /* Starts the sandbox's resolver, and follows its network. `close` may be called twice. */
    int (*open)(struct sandbox *sandbox, struct error *error);
    void (*close)(struct sandbox *sandbox);

    /* Attach and detach the programs. Both are idempotent. */
    int (*enforce)(struct sandbox *sandbox, struct error *error);
    int (*release)(struct sandbox *sandbox, struct error *error);

    /* Ends the connections that the policy does not allow, and returns how many. */
    int (*cut)(struct sandbox *sandbox);

    /* The arrays "layers" and "not_covered" of its status. */
    json_t *(*layers)(const struct sandbox *sandbox);
    json_t *(*gaps)(const struct sandbox *sandbox);

    /* Once, after a new sandbox is enforced: sets "cut" and "warnings" of the result. */
    void (*settle)(struct sandbox *sandbox, json_t *result);
};

extern const struct target target_cgroup, target_interface;
