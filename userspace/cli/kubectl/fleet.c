#include "cli/kubectl/fleet.h"

#include <poll.h>
#include <sys/param.h>

#include "api/errors.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/kubectl/discovery.h"
#include "events/text.h"

/* Nodes that have been asked and have not begun to answer. */
#define MAX_ASKED 64
#define MAX_ASKED_BY_KUBECTL 16
#define STEP_MS 1000

/* How long a follower holds the others' events back for a node that says nothing. */
#define ORDER_NS (5 * NS_PER_SECOND)

/* A follower looks for new agents and tries again: soon after a failure, and then less often. */
#define FIRST_PAUSE_NS NS_PER_SECOND
#define PAUSE_NS_PER_NODE (10 * NS_PER_MS)
#define LONGEST_PAUSE_NS (30 * NS_PER_SECOND)

static void queue_nodes(struct fleet *fleet)
{
    const bool asks_all =
        fleet->reach == REACH_AGENTS || discovery_selects_all(&fleet->cluster->options);

    for (struct node *node = fleet->nodes; node; node = node->hh.next) {
        if (node->exec)
            continue;
        if (node->agent && (asks_all || node->is_needed)) {
            node->state = NODE_QUEUED;
        } else if (node->is_needed) {
            node_fail(node, -ECONNREFUSED, "it has no agent");
        } else {
            node->has_news |= node->state != NODE_IDLE;
            node->state = NODE_IDLE;
            node->is_reported = false;
            free(TAKE_PTR(node->fault));
            json_decref(TAKE_PTR(node->sandboxes));
            json_decref(TAKE_PTR(node->requests));
        }
    }
}

/* So that dead nodes do not hold the places of the living. */
static int by_rank(const struct node *a, const struct node *b)
{
    return b->agent_rank - a->agent_rank ?: strcmp(a->name, b->name);
}

static uint64_t first_pause_ns(const struct fleet *fleet)
{
    return FIRST_PAUSE_NS + HASH_COUNT(fleet->nodes) * PAUSE_NS_PER_NODE;
}

int fleet_open(struct fleet *fleet, struct error *error)
{
    const int result =
        discovery_run(&fleet->cluster->options, &fleet->nodes, &fleet->unplaced, error);

    HASH_SORT(fleet->nodes, by_rank);
    queue_nodes(fleet);
    fleet->pause_ns = MIN(2 * fleet->pause_ns ?: LONGEST_PAUSE_NS, LONGEST_PAUSE_NS);
    fleet->refresh_ns = clock_ns(CLOCK_MONOTONIC) + fleet->pause_ns;
    return result;
}

static void ask(const struct fleet *fleet, struct node *node)
{
    struct node_request request = fleet->request;
    CLEANUP(strings_clear) struct strings uids = {0};
    struct error error;

    for (size_t i = 0; request.labels.count && !request.follows && i < node->pods.count; i++)
        strings_add(&uids, node->pods.items[i].uid);
    request.pod_uids = uids;
    if (request.wants_events && node->seq) {
        request.after = node->seq;
        request.last = 0;
    }
    node->state = NODE_ASKED;
    node->asked_ns = node->heard_ns = clock_ns(CLOCK_MONOTONIC);

    const int result =
        cluster_ask(fleet->cluster, node->agent, fleet->verb, &request, &node->exec, &error);

    if (result < 0)
        node_fail(node, -ECONNREFUSED, error.text);
}

static void ask_queued(const struct fleet *fleet)
{
    const int most = fleet->cluster->execs_by_kubectl ? MAX_ASKED_BY_KUBECTL : MAX_ASKED;
    int asked = 0;

    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        asked += node->state == NODE_ASKED;
    for (struct node *node = fleet->nodes; node && asked < most; node = node->hh.next) {
        if (node->state == NODE_QUEUED) {
            ask(fleet, node);
            asked++;
        }
    }
}

/* Returns whether there was anything. Only a stream may take longer than the time-out in all. */
static bool hear(struct fleet *fleet, struct node *node)
{
    const struct node_request *request = &fleet->request;
    const int timeout_ms = fleet->cluster->options.timeout_ms;
    const bool was_failing = node->fault, has_spoken = node_read(node);
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    const uint64_t limit_ns =
        timeout_ms * NS_PER_MS + (request->follows ? NODE_HEARTBEAT_SECONDS * NS_PER_SECOND : 0);

    if (!request->wants_events)
        json_decref(TAKE_PTR(node->event));
    if (has_spoken && (request->wants_events || request->follows))
        node->heard_ns = now;
    if (node->exec && now > node->heard_ns + limit_ns) {
        AUTO_FREE char *message = xasprintf("it did not answer in %d s", timeout_ms / 1000);

        node_fail(node, -ETIMEDOUT, message);
    }
    if (node->state == NODE_DONE && request->follows && now < node->asked_ns + LONGEST_PAUSE_NS)
        node_fail(node, -ECONNABORTED, "its answer ended early");
    else if (node->state == NODE_DONE && request->follows)
        node->state = NODE_QUEUED;
    if (node->fault && !was_failing) {
        fleet->pause_ns = first_pause_ns(fleet);
        fleet->refresh_ns = MIN(fleet->refresh_ns, now + fleet->pause_ns);
    }
    return has_spoken;
}

static bool hear_all(struct fleet *fleet)
{
    bool has_any = false;

    for (struct node *node = fleet->nodes; node; node = node->hh.next)
        if (node->exec && !node->event)
            has_any |= hear(fleet, node);
    return has_any;
}

static bool is_busy(const struct fleet *fleet)
{
    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        if (node->exec || node->state == NODE_QUEUED)
            return true;
    return fleet->request.follows;
}

static void await_nodes(const struct fleet *fleet, int wait_ms)
{
    AUTO_FREE struct pollfd *fds = xcalloc(HASH_COUNT(fleet->nodes) + 1, sizeof(*fds));
    nfds_t count = 0;

    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        if (node->exec && !node->event)
            fds[count++] = (struct pollfd){exec_fd(node->exec), POLLIN, 0};
    poll(fds, count, wait_ms);
}

bool fleet_step(struct fleet *fleet, int wait_ms)
{
    /* If the API server is away, the nodes say so themselves. */
    if (fleet->request.follows && clock_ns(CLOCK_MONOTONIC) > fleet->refresh_ns)
        fleet_open(fleet, &(struct error){0});
    ask_queued(fleet);
    if (!hear_all(fleet) && wait_ms && is_busy(fleet)) {
        await_nodes(fleet, wait_ms);
        hear_all(fleet);
    }
    return is_busy(fleet);
}

void fleet_finish(struct fleet *fleet)
{
    while (fleet_step(fleet, STEP_MS))
        continue;
}

struct node *fleet_next_event(const struct fleet *fleet, bool in_order)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    struct node *oldest = NULL;

    for (struct node *node = fleet->nodes; node; node = node->hh.next) {
        const bool is_late =
            fleet->request.follows && node->state == NODE_ASKED && now > node->heard_ns + ORDER_NS;

        if (node->event && (!oldest || node->event_ns < oldest->event_ns))
            oldest = node;
        if (in_order && !node->event && node->state != NODE_IDLE && !node->has_synced && !is_late)
            return NULL;
    }
    return oldest;
}

void fleet_drop_event(struct fleet *fleet, struct node *node)
{
    json_decref(TAKE_PTR(node->event));
    node->heard_ns = clock_ns(CLOCK_MONOTONIC);
    hear(fleet, node);
}

int fleet_ask_one(const struct cluster *cluster, const char *node, const char *agent,
                  const char *verb, const struct node_request *request, json_t **result,
                  struct error *error)
{
    CLEANUP(fleet_clear) struct fleet fleet = {.cluster = cluster, verb, *request};
    struct node *only = node_get(&fleet.nodes, node);

    if (!agent)
        return error_set(error, -ECONNREFUSED, "node %s: it has no agent", node);
    only->agent = xstrdup(agent);
    only->state = NODE_QUEUED;
    fleet_finish(&fleet);
    if (only->fault)
        return error_set(error, only->code, "node %s: %s", node, only->fault);

    json_t *reply = json_array_get(only->results, 0);

    if (!reply)
        return error_set(error, -ENOENT, "node %s: the pod has no sandbox", node);
    if (json_object_get(reply, "error"))
        return api_error_from_json(reply, error);
    *result = json_incref(reply);
    return 0;
}

bool fleet_report(struct fleet *fleet, json_t *failures)
{
    bool is_failing = false;

    for (struct node *node = fleet->nodes; node; node = node->hh.next) {
        is_failing |= node->fault != NULL;
        if (TAKE(node->is_reported, node->fault != NULL) == (node->fault != NULL))
            continue;

        AUTO_FREE char *line =
            xasprintf("node %s: %s", node->name, node->fault ?: "it answers again");
        AUTO_FREE char *escaped = text_escape(line);

        log_message("%s", escaped);
        if (node->fault && failures)
            json_array_append_new(failures, node_describe_failure(node));
    }
    return is_failing;
}

void fleet_clear(struct fleet *fleet)
{
    nodes_free(&fleet->nodes);
    pods_clear(&fleet->unplaced);
}
