/* What was asked of a sandbox. api/openapi.json describes the same members as JSON. */
#pragma once

#include <stdint.h>

#include "address.h"
#include "base/fields.h"
#include "base/hosts.h"
#include "base/name_server.h"

enum sandbox_kind {
    KIND_CGROUP,
    KIND_RUN,
    KIND_INTERFACE,
    KIND_DOCKER,    /* a container that was attached while it ran */
    KIND_CONTAINER, /* one that the OCI runtime enforced from its start */
    KIND_UNIT,
    KIND_POD,
};

/* What the command line named, with absolute paths, so that a reload can read it again. */
struct sandbox_sources {
    struct strings policies, allows, denies, asks, inspects, secrets, ceilings;
    bool is_text; /* the rules came as text, and there is nothing to read again */
};

/* The host's addresses at which a guest's lookups are answered. One that is all zeros is none. */
struct dns_listen {
    struct address v4, v6;
    uint16_t port; /* 0 for any */
};

/* What its relay needs. Any may be NULL. The keys and the proxies' passwords are never shown. */
struct relay_config {
    char *ca_cert, *ca_key;      /* PEM; else the daemon makes them, for a policy that needs them */
    char *upstream_ca;           /* PEM: trusted for servers, beside the host's store */
    char *sign_key, *sign_agent; /* for `sign`: PEM or a JWK, and the site that publishes it */

    char *proxy;      /* a URL; PROXY_NONE; or NULL for that of the daemon's settings */
    char *http_proxy; /* for plain HTTP, if that has another. Alone, it serves only who asks it. */
    char *no_proxy;
    struct strings other_proxies; /* HOST:PORT of those that it does not use, which get no hint */
};

/* The secrets that a workload has placeholders for. A value is never here. */
struct secret_bindings {
    struct secret_binding {
        char *name;
        char *source;      /* see base/secret_read.h; NULL for its file in the secrets' directory */
        char *placeholder; /* NULL for the daemon to make one */
    } * items;
    size_t count;
};

/* Starts zeroed, and owns its strings. Only a target is required. */
struct sandbox_config {
    char *name; /* else one is made up */
    enum sandbox_kind kind;
    uint32_t member_uid; /* the member who may see and steer it, or 0 if only root may */

    char *cgroup; /* an absolute path */
    char *netns;  /* else that of the cgroup's processes, else the daemon's */
    /* In place of those two: the host's end of a guest's link. */
    char *interface;
    struct dns_listen dns_listen;

    bool audit;
    uint32_t lease_seconds;      /* 0 for no lease */
    struct name_server resolver; /* port 0: the host's own */
    char *search; /* a resolv.conf's search line, for a workload with no process to read it from */
    struct labels labels;          /* the operator's, which win over the next */
    struct labels workload_labels; /* its container's or its pod's: see model/workload_labels.h */
    char *omitted_labels; /* ",KEY=VALUE,...,": those that do not fit there still select it */
    char *image_labels;   /* in that form: a container's that its image has too, or ANY_LABEL */
    char *notice; /* for the operator: why a choice of its container's was not taken as it stands */

    /* The operator's entries of the workload's hosts file. The daemon moves them to the state. */
    struct hosts hosts;
    char *hosts_file; /* where a container's is on the host, since several may share one */

    struct sandbox_sources sources;
    struct relay_config relay;
    struct secret_bindings secrets; /* an owner reads their sources itself */

    /*
     * For what outlives its cgroup: "container:ID", "pod:UID", "unit:NAME" or "step:BUNDLE". The
     * sandbox's state then waits for the workload's next start, until it is detached or
     * `workload_path` is gone.
     */
    char *workload;
    char *workload_path;
    bool is_unstarted; /* it has no target, and holds the state for the workload's first start */

    char *container, *container_name, *pod, *pod_namespace; /* these go into each event */
    struct labels pod_containers; /* the name of each of a pod's containers, by its id */
    char *docker_socket;  /* the engine that knows the container's neighbours and restarts */
    char *docker_name;    /* a container that is made again under this name is enforced too */
    char *docker_started; /* the engine's word for the start that is enforced, or was reported */
    char *podman_network; /* the id of the Podman container whose neighbours it has */

    /*
     * The process of `run`. When it ends, the cgroup is emptied and removed. Such a sandbox answers
     * only this host, unless its policy lists more peers.
     */
    uint32_t owner;
    struct strings exposed; /* the paths given to --expose-socket */
    bool is_brokered;       /* `run` has a broker of Unix sockets */
    char *unbrokered;       /* or else why it has none */
};

extern const struct field sandbox_config_fields[], sandbox_sources_fields[];
/* For a bool that is true for "audit", and a uint32_t of seconds. */
extern const struct field_type field_mode, field_seconds;

/* Each returns 0, or -EINVAL and a message for the user. */
int sandbox_config_check(const struct sandbox_config *config, struct error *error);
int sandbox_name_check(const char *name, struct error *error);
int sandbox_label_parse(struct labels *labels, const char *text, struct error *error);
int dns_listen_add(struct dns_listen *listen, const char *text, struct error *error);

/* Takes the NAME=SOURCE of --secret-from, and makes a file's path absolute. */
int secret_bindings_parse(struct secret_bindings *bindings, const char *text, struct error *error);

/* NULL if there is none. The second adds one then. */
struct secret_binding *secret_bindings_find(const struct secret_bindings *bindings,
                                            const char *name);
struct secret_binding *secret_bindings_add(struct secret_bindings *bindings, const char *name);
void secret_bindings_remove(struct secret_bindings *bindings, const char *name);

struct sandbox_config sandbox_config_copy(const struct sandbox_config *config);
void sandbox_config_clear(struct sandbox_config *config);

/* Both go by the operator's labels and the workload's together. */
bool sandbox_config_has_labels(const struct sandbox_config *config, const struct labels *wanted);
json_t *sandbox_config_describe_labels(const struct sandbox_config *config);

/* For `image_labels`, in place of a list that would be too long. */
#define ANY_LABEL "*"

/* Also counts the labels that its image may have set. Only for what takes rights away. */
bool sandbox_config_may_have_labels(const struct sandbox_config *config,
                                    const struct labels *wanted);

/* A name that could be an id, or is no plain name, answers to nothing. `name` may be NULL. */
bool container_name_is(const char *name, const char *word);

/* Whether `word` names it for that user. Each has names of their own; a member's is also NAME@UID.
 */
bool sandbox_config_has_name(const struct sandbox_config *config, const char *word, uint32_t uid);

/* With `owner` or `interface`, the kind goes without saying. */
enum sandbox_kind sandbox_config_kind(const struct sandbox_config *config);
const char *sandbox_kind_name(enum sandbox_kind kind);
const char *sandbox_mode_name(bool audit);

static inline const char *sandbox_config_target(const struct sandbox_config *config)
{
    return config->interface ?: config->cgroup ?: "";
}

/* `uid` is 0 for root, who sees all. */
static inline bool sandbox_config_is_seen_by(const struct sandbox_config *config, uint32_t uid)
{
    return uid == 0 || config->member_uid == uid;
}
