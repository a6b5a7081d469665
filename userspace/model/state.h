/*
 * What has happened to a sandbox since it was asked for. It belongs to the workload, and so passes
 * to the sandbox of its next start. Times are on the boot-time clock, and 0 is none.
 */
#pragma once

#include <stdint.h>

#include "base/fields.h"
#include "base/hosts.h"

struct grant {
    char *rule; /* in normal form, without "allow" */
    uint64_t until_ns;
    char *request_id; /* NULL in one that an older release made */

    /* Who made it and why, as in its event. Any text may be NULL. */
    struct grantor {
        uint32_t uid;
        char *user, *sudo_user, *kubernetes_user, *name;
    } by;
    char *note;
};

struct grants {
    struct grant *items;
    size_t count;
};

/* What an `ask` rule has raised. */
struct request {
    char *id;
    char *name;
    char *rule;       /* the grant that would approve it */
    char *origin;     /* of the ask rule */
    uint64_t created; /* in Unix seconds */
    uint64_t until_ns;
    bool is_rejected;
    uint32_t protocol, port; /* 0 unless a connection raised it */
};

struct requests {
    struct request *items;
    size_t count;
};

struct uploads {
    struct upload {
        uint64_t meter, sent;
    } * items;
    size_t count;
};

/* Starts zeroed. */
struct sandbox_state {
    bool is_locked;
    uint64_t member_locked_ns; /* when its member locked it down, unless root has too */
    uint64_t label_locked_ns;  /* when its pod's label did, unless a person has too */
    uint64_t lease_end_ns;
    bool lease_end_is_logged;
    struct grants grants;
    struct requests requests;
    bool has_ceiling; /* which a reload must not drop, even if the policy's file is lost */

    /* See daemon/hosts.h. */
    bool has_hosts; /* they have been taken, even if there are none */
    struct hosts hosts;

    /* The kernel has these two while the workload runs. */
    uint64_t zone;
    struct uploads uploads;

    /* What its last start asked for: see model/workload.h. */
    char *started_rules;
    bool started_in_audit;
    bool has_other_rules; /* a reload has replaced those */
};

extern const struct field sandbox_state_fields[], grantor_fields[];

struct sandbox_state sandbox_state_copy(const struct sandbox_state *state);
void sandbox_state_clear(struct sandbox_state *state);

/* Each returns NULL if there is none. */
struct grant *grants_find(const struct grants *grants, const char *rule);
struct grant *grants_find_approval(const struct grants *grants, const char *request_id);
struct request *requests_find(const struct requests *requests, const char *id);

/* Adds a copy, in place of any grant of the same rule. */
void grants_put(struct grants *grants, const struct grant *grant);
void grants_remove(struct grants *grants, struct grant *grant);
struct grants grants_copy(const struct grants *grants);
void grants_clear(struct grants *grants);

/* Adds a copy. */
void requests_add(struct requests *requests, const struct request *request);
void requests_remove(struct requests *requests, struct request *request);
