/* One node of the cluster, and what it has answered. A node may be hostile. */
#pragma once

#include <uthash.h>

#include "base/strings.h"
#include "cli/kubectl/exec.h"

enum node_state {
    NODE_IDLE, /* it is not asked */
    NODE_QUEUED,
    NODE_ASKED,
    NODE_ANSWERING,
    NODE_DONE,
    NODE_FAILED,
};

struct pod {
    char *name; /* NAMESPACE/POD */
    char *uid;
};

struct pods {
    struct pod *items;
    size_t count;
};

void pods_clear(struct pods *pods);

struct node {
    /* From the API server. */
    char *name;
    char *agent;      /* its pod of the DaemonSet, or NULL */
    struct pods pods; /* the selected ones, unless all are */
    int agent_rank;   /* the higher, the likelier to answer */
    bool is_needed;   /* it has a selected pod, so having no agent is a failure */

    enum node_state state;
    int code;
    char *fault; /* stays until it answers again */
    struct exec *exec;
    uint64_t asked_ns, heard_ns; /* the time-out counts from the second */

    /* Each item has been given "node", and has the members that the views rely on. */
    json_t *sandboxes, *requests, *results;
    json_t *event; /* nothing more is read until this has been taken */
    int64_t event_ns;
    uint64_t seq;
    bool event_has_ended;
    bool has_synced; /* it has sent all that had happened, or has failed */
    bool has_news, is_reported;

    UT_hash_handle hh;
};

/* Finds it in the hash, or adds it. */
struct node *node_get(struct node **nodes, const char *name);
void nodes_free(struct node **nodes);

/* Takes what has come, up to an event. Returns whether there was anything. */
bool node_read(struct node *node);
void node_fail(struct node *node, int code, const char *message);

/* {"node", "error"}, and "pods" if it has selected ones. */
json_t *node_describe_failure(const struct node *node);

/* A copy for people: its text is escaped, and under `key` it has "NAMESPACE/POD on NODE". */
json_t *node_item_for_people(const json_t *item, const char *key);
