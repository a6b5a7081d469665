/* The bodies of the API's requests, for both ends. api/openapi.json describes them. */
#pragma once

#include "model/config.h"

/* Rules, in one of two forms. */
struct api_policy {
    char *text, *ceiling; /* in the policy language, with no includes */
    char *packed;         /* by policy_pack(), which keeps each rule's origin and has the ceiling */
};

/* PUT /v1/sandboxes/NAME/secrets: what its owner has read. One with no value has a fault. */
struct api_secrets {
    struct api_secret {
        char *name, *value, *fault;
        uint64_t answered; /* the last `asked` of a reply that this reading came after */
    } * items;
    size_t count;
};

/*
 * The daemon queues this to a sandbox's owner when it wants PUT /v1/sandboxes/NAME/secrets: it has
 * restarted, or a server has refused a value. A process that does not expect it ignores it.
 */
#define API_SECRETS_SIGNAL SIGURG

/* POST /v1/sandboxes */
struct api_attach {
    struct sandbox_config config;
    struct api_policy policy;
    struct api_secrets values; /* from an owner: one for each of the config's secrets */
};

/* POST /v1/sandboxes/NAME/reload. With no rules, they stay. */
struct api_reload {
    struct api_policy policy;
    bool replaces_ceiling; /* or else the ceiling stays, and the request may have none */
    bool keeps_rules;      /* only the ceiling is taken from `policy` */
    struct sandbox_sources sources;
    char *mode;
};

/* POST /v1/sandboxes/NAME/move, for a cgroup whose next processes are in another namespace */
struct api_move {
    char *netns;
    struct labels labels; /* in place of its own */
};

/* POST /v1/sandboxes/NAME/relabel: what its platform now says of the workload, in place of the old
 */
struct api_relabel {
    char *container_name;
    struct labels workload_labels, pod_containers;
    char *omitted_labels, *image_labels;
};

/* POST /v1/sandboxes/NAME/resume: a stopped sandbox's workload runs again. The rest stays. */
struct api_resume {
    char *cgroup, *netns;
    char *workload, *container; /* if it was made again */
    char *docker_name, *docker_started;
    struct api_relabel identity; /* counts if it has a name */
    struct hosts hosts;          /* of a container */
    uint32_t gap_ms;             /* how long it ran unfiltered, if it did */
};

/* POST /v1/sandboxes/NAME/gaps: its workload has run, or runs, and could not be enforced */
struct api_gap {
    char *docker_started;
    char *why;
};

/* POST /v1/sandboxes/NAME/refusals: one that `run` made itself */
struct api_refusal {
    char *reason; /* "unix-socket" or "socket-family" */
    char *socket, *comm, *exe;
    uint32_t pid, uid, count;
    bool is_incidental;
};

/* The controls. Each takes the members that its table has. */
struct api_control {
    char *rule;
    uint32_t seconds;
    bool grants; /* an approval does so even for an HTTP request, and with no end but `seconds` */
    bool is_dry_run; /* it only says what it would grant */
    struct labels labels;
    bool is_for_all; /* in place of labels */
};

extern const struct field api_attach_fields[], api_reload_fields[], api_move_fields[],
    api_relabel_fields[], api_resume_fields[], api_gap_fields[], api_refusal_fields[],
    api_secrets_fields[];
extern const struct field api_grant_fields[], api_revoke_fields[], api_renew_fields[],
    api_approve_fields[], api_selection_fields[];

static inline void api_attach_clear(struct api_attach *request)
{
    fields_clear(api_attach_fields, request);
}
