/*
 * The DaemonSet's process. It stands between the cluster and the daemon, which therefore never
 * waits for the API server. One agent at a time serves a node; in a rollout the next one waits for
 * its turn with its copy of the cluster already made.
 */
#include <event2/listener.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "api/instance.h"
#include "api/peer.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/inet.h"
#include "base/paths.h"
#include "events/text.h"
#include "platform/kube/call.h"
#include "platform/kube/chain.h"
#include "platform/kube/denials.h"
#include "platform/kube/labels.h"
#include "platform/kube/node.h"
#include "platform/kube/shipping.h"
#include "platform/kube/supervisor.h"
#include "platform/kube/survey.h"
#include "platform/kube/uninstall.h"

#define LOCK "/run/egressctl/kubernetes.lock"

/* Without a change in the cluster, this mends what failed or was changed by hand. */
#define TICKS_BETWEEN_ROUNDS 30

static const struct timeval tick_interval = {.tv_sec = 1};
static const struct timeval turn_interval = {.tv_usec = 20000};
static const struct timeval settling_time = {.tv_usec = 50000};
static const struct timeval caller_limit = {.tv_sec = 2};

struct kube_agent_options {
    const char *egressctl; /* the path to start the daemon by */
    const char *node;
    const char *namespace; /* its own, which holds the policies */
    bool ships_trail;
};

struct agent {
    const struct kube_agent_options *options;
    struct event_base *loop;
    struct event *tick, *round, *terminate, *interrupt;
    struct evconnlistener *listener; /* NULL until it has its turn and knows the cluster */
    struct kube_api api;
    struct kube_node node;
    struct kube_chain chain;
    struct kube_supervisor supervisor;
    struct kube_survey survey;
    struct kube_denials denials;
    struct kube_shipping shipping;

    int lock;
    bool has_turn;
    bool is_uninstalled; /* it runs the daemon, and enforces nothing */
    unsigned ticks_to_round;
    json_t *published; /* what KUBE_NAMESPACES_FILE holds */
    uint64_t published_revision;
    struct error defect; /* why the plugin is not in place; empty when it is */
};

static void on_change(void *context)
{
    struct agent *agent = context;

    if (!evtimer_pending(agent->round, NULL))
        evtimer_add(agent->round, &settling_time);
}

static int leave_node(struct agent *agent, struct error *error)
{
    const int result = kube_uninstall_record(&agent->node.pods, agent->options->namespace, error);

    if (result < 0)
        return result;
    log_message("uninstalling: this node's pods go free");
    agent->is_uninstalled = true;
    agent->defect = (struct error){0};
    return kube_uninstall(error);
}

static int answer(struct agent *agent, const json_t *request, json_t *result, struct error *error)
{
    const struct name_server *dns = &agent->node.dns.servers.list[0];
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};

    if (json_has_text(request, "command", "uninstall"))
        return leave_node(agent, error);
    /* A runtime may not have read the chain again yet. */
    if (agent->is_uninstalled &&
        (json_has_text(request, "command", "add") || json_has_text(request, "command", "check")))
        return 0;
    if (json_has_text(request, "command", "add")) {
        on_change(agent);
        return kube_admit_add(&agent->node, request, error);
    }
    if (json_has_text(request, "command", "check"))
        return kube_admit_check(&agent->node, request, error);
    if (!json_has_text(request, "command", "ready"))
        return error_set(error, -EPROTO, "the agent does not know this request");
    if (*agent->defect.text)
        return error_set(error, -EAGAIN, "%s", agent->defect.text);
    json_object_set_new(result, "resolver", json_string(name_server_format(dns).text));
    if (json_text(request, "pod"))
        json_object_set(
            result, "hostAliases",
            json_object_get(
                json_object_get(kube_mirror_find(&agent->node.pods, json_text(request, "namespace"),
                                                 json_text(request, "pod")),
                                "spec"),
                "hostAliases"));
    return kube_pod_list(&sandboxes, error);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t accepted,
                      struct sockaddr *address, int size, void *agent)
{
    AUTO_CLOSE const int fd = accepted;
    struct error error;

    (void)listener, (void)address, (void)size;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &caller_limit, sizeof(caller_limit)) < 0 ||
        peer_admit_root(fd, &error) < 0)
        return;

    AUTO_JSON json_t *request = kube_receive(fd);
    AUTO_JSON json_t *result = json_object();
    if (!request)
        return;

    AUTO_JSON json_t *reply = answer(agent, request, result, &error) < 0
                                  ? json_pack("{s:o}", "error", text_to_json(error.text))
                                  : json_pack("{s:O}", "result", result);
    kube_send(fd, reply);
}

static bool is_held_without_us(const struct agent *agent, const json_t *namespace)
{
    return !string_equal(kube_meta(namespace, "name"), agent->options->namespace) &&
           (kube_namespace_opts_in(namespace) || kube_asks_for_lockdown(namespace));
}

static int publish_namespaces(struct agent *agent, struct error *error)
{
    AUTO_JSON json_t *namespaces = json_object();
    const char *key;
    json_t *namespace;

    if (agent->published && agent->published_revision == agent->node.namespaces.revision)
        return 0;
    agent->published_revision = agent->node.namespaces.revision;
    json_object_foreach(agent->node.namespaces.objects, key, namespace)
        json_object_set_new(namespaces, kube_meta(namespace, "name"),
                            json_boolean(is_held_without_us(agent, namespace)));
    if (json_equal(namespaces, agent->published))
        return 0;
    json_decref(TAKE_PTR(agent->published));

    AUTO_FREE char *text = json_dumps(namespaces, JSON_COMPACT);
    const int result =
        text ? file_replace(KUBE_NAMESPACES_FILE, text, strlen(text), 0600) : -ENOMEM;

    if (result < 0) {
        unlink(KUBE_NAMESPACES_FILE); /* an older one may let a pod through */
        return error_errno(error, result, "cannot write " KUBE_NAMESPACES_FILE);
    }
    agent->published = TAKE_PTR(namespaces);
    return 0;
}

static int open_socket(struct agent *agent, struct error *error)
{
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = KUBE_SOCKET};
    const int result = kube_chain_install_plugin(error);

    if (result < 0)
        return result;
    unlink(KUBE_SOCKET);
    agent->listener = evconnlistener_new_bind(
        agent->loop, on_accept, agent,
        LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_LEAVE_SOCKETS_BLOCKING, SOMAXCONN,
        (const struct sockaddr *)&address, sizeof(address));
    return agent->listener ? 0 : error_errno(error, -errno, "cannot listen on " KUBE_SOCKET);
}

/* In this order, so that the plugin has all it needs by the time that a runtime finds it. */
static void keep_installed(struct agent *agent)
{
    struct error error;
    int result = agent->listener ? 0 : open_socket(agent, &error);

    if (result == 0 && !agent->is_uninstalled)
        result = publish_namespaces(agent, &error);
    if (result == 0 && !agent->is_uninstalled)
        result = kube_chain_update(&agent->chain,
                                   (time_t)(clock_ns(CLOCK_BOOTTIME) / NS_PER_SECOND), &error);
    if (result < 0 && strcmp(error.text, agent->defect.text) != 0)
        log_message("%s", error.text);
    agent->defect = result < 0 ? error : (struct error){0};
}

static bool can_serve(const struct agent *agent)
{
    const struct kube_node *node = &agent->node;

    return agent->has_turn && node->namespaces.objects && node->configmaps.objects &&
           node->pods.objects;
}

static void on_round(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;
    struct error error;

    (void)fd, (void)what;
    if (!can_serve(agent))
        return;
    keep_installed(agent);
    if (agent->is_uninstalled) {
        kube_uninstall_release_pods(); /* the webhook may still be making new ones */
        return;
    }
    kube_survey_wake(&agent->survey);
    agent->ticks_to_round = kube_reconcile(&agent->node, &error) < 0 ? 0 : TICKS_BETWEEN_ROUNDS;
}

/* Before the daemon starts, so that its first lines are not taken for old ones. */
static void follow_trail(struct agent *agent)
{
    const char *trail = paths_get()->events;
    struct error error;

    agent->denials = (struct kube_denials){.notices = &agent->node.notices,
                                           .pods = &agent->node.pods,
                                           .lockdown_changed = on_change,
                                           .context = agent};
    if (kube_denials_start(&agent->denials, trail, &error) < 0)
        log_message("denials will raise no Events: %s", error.text);
    agent->shipping = (struct kube_shipping){.node = agent->options->node, .output = STDOUT_FILENO};
    if (!agent->options->ships_trail)
        unlink(KUBE_SHIPPING_CURSOR);
    else if (kube_shipping_start(&agent->shipping, agent->loop, trail, KUBE_SHIPPING_CURSOR,
                                 &error) < 0)
        log_message("the trail will not be on standard output: %s", error.text);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct agent *agent = context;

    (void)fd, (void)what;
    if (!agent->has_turn && flock(agent->lock, LOCK_EX | LOCK_NB) == 0) {
        agent->has_turn = true;
        agent->is_uninstalled = kube_uninstall_holds();
        if (agent->is_uninstalled)
            log_message("this node is uninstalled; delete this pod to install it again");
        else
            kube_uninstall_recall_pods();
        kube_library_open(&agent->node.library, &agent->node.configmaps, KUBE_LIBRARY_FILE);
        follow_trail(agent);
    }
    evtimer_add(agent->tick, agent->has_turn ? &tick_interval : &turn_interval);
    if (!agent->has_turn)
        return;
    kube_supervisor_check(&agent->supervisor, agent->options->egressctl);
    if (can_serve(agent))
        keep_installed(agent);
    if (can_serve(agent) && !agent->is_uninstalled)
        kube_survey_wake(&agent->survey);
    if (!kube_supply_tick(&agent->node.supply) && agent->ticks_to_round > 0)
        agent->ticks_to_round--;
    else
        on_change(agent);
}

static void on_stop(evutil_socket_t signal, short what, void *loop)
{
    (void)signal, (void)what;
    event_base_loopbreak(loop);
}

static void follow(struct agent *agent, struct kube_mirror *mirror, struct kube_mirror what)
{
    *mirror = what;
    mirror->api = &agent->api;
    mirror->group = what.group ? what.group : "/api/v1";
    mirror->changed = on_change;
    mirror->context = agent;
    kube_mirror_start(mirror);
}

/* A round costs as much as the node has pods, and most of a large cluster's changes touch none. */
static bool has_pod_here(void *context, const json_t *namespace)
{
    const struct agent *agent = context;
    const char *key;
    json_t *pod;

    json_object_foreach(agent->node.pods.objects, key, pod)
        if (string_equal(kube_meta(pod, "namespace"), kube_meta(namespace, "name")))
            return true;
    return false;
}

static void follow_cluster(struct agent *agent)
{
    const struct kube_agent_options *options = agent->options;
    struct kube_node *node = &agent->node;

    follow(agent, &node->namespaces,
           (struct kube_mirror){
               .resource = "namespaces", .is_metadata_only = true, .is_urgent = has_pod_here});
    follow(agent, &node->configmaps,
           (struct kube_mirror){.resource = "configmaps",
                                .namespace = options->namespace,
                                .keep = {"data", "binaryData"}});
    follow(agent, &node->pods,
           (struct kube_mirror){.resource = "pods",
                                .keep = {"spec", "status"},
                                .selector = xasprintf("spec.nodeName%%3D%s", options->node)});
    node->notices = (struct kube_notices){.api = &agent->api, .node = options->node};
    agent->survey = (struct kube_survey){
        .library = &node->library, .namespaces = &node->namespaces, .notices = &node->notices};
    dns_resolv_conf_follow("/etc/resolv.conf", &node->dns);
}

static int open_lock(struct error *error)
{
    const int result = instance_make_directories(error);

    if (result < 0)
        return result;

    const int lock = open(LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return lock < 0 ? error_errno(error, -errno, "cannot open " LOCK) : lock;
}

static int start(struct agent *agent, struct error *error)
{
    agent->loop = event_base_new();
    if (!agent->loop)
        return error_set(error, -ENOMEM, "cannot create the event loop");

    const int result = kube_api_open(&agent->api, agent->loop, error);
    if (result < 0)
        return result;
    agent->lock = open_lock(error);
    if (agent->lock < 0)
        return agent->lock;

    agent->tick = evtimer_new(agent->loop, on_tick, agent);
    agent->round = evtimer_new(agent->loop, on_round, agent);
    agent->terminate = evsignal_new(agent->loop, SIGTERM, on_stop, agent->loop);
    agent->interrupt = evsignal_new(agent->loop, SIGINT, on_stop, agent->loop);
    evtimer_add(agent->tick, &(struct timeval){0});
    event_add(agent->terminate, NULL);
    event_add(agent->interrupt, NULL);
    follow_cluster(agent);
    return 0;
}

static void agent_clear(struct agent *agent)
{
    struct event *const events[] = {agent->tick, agent->round, agent->terminate, agent->interrupt};

    if (agent->listener) {
        unlink(KUBE_SOCKET);
        evconnlistener_free(agent->listener);
    }
    kube_supervisor_stop(&agent->supervisor);
    kube_shipping_stop(&agent->shipping);
    closep(&agent->lock);
    kube_denials_stop(&agent->denials);
    kube_survey_clear(&agent->survey);
    kube_notices_clear(&agent->node.notices);
    kube_supply_clear(&agent->node.supply);
    kube_reviews_clear(&agent->node.reviews);
    kube_library_close(&agent->node.library);
    kube_mirror_stop(&agent->node.namespaces);
    kube_mirror_stop(&agent->node.configmaps);
    kube_mirror_stop(&agent->node.pods);
    kube_api_close(&agent->api);
    dns_resolv_conf_clear(&agent->node.dns);
    json_decref(agent->node.handlers);
    json_decref(agent->node.ceilings);
    json_decref(agent->node.lockdowns);
    json_decref(agent->published);
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (events[i])
            event_free(events[i]);
    if (agent->loop)
        event_base_free(agent->loop);
}

/* Returns after SIGTERM. The pods stay enforced and the plugin stays chained, whatever sent it. */
static int serve(const struct kube_agent_options *options, struct error *error)
{
    CLEANUP(agent_clear)
    struct agent agent = {.options = options, .chain.directory = KUBE_NETWORKS, .lock = -1};

    const int result = start(&agent, error);
    if (result < 0)
        return result;
    if (event_base_dispatch(agent.loop) < 0)
        return error_set(error, -EIO, "the event loop failed");
    return 0;
}

/* An agent that has its turn must do it itself, or it would put everything back. */
static int uninstall(const char *egressctl, struct error *error)
{
    AUTO_CLOSE const int lock = open_lock(error);
    AUTO_JSON json_t *request = json_pack("{s:s}", "command", "uninstall");
    AUTO_JSON json_t *reply = NULL;

    if (lock < 0)
        return lock;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        return kube_uninstall_alone(egressctl, error);

    const int result = kube_call(request, &reply, error);
    if (result == -ENOTCONN)
        return error_set(
            error, result,
            "this node's agent has not read the cluster yet; try again, or stop it first");
    return result;
}

/* `egressctl kube-agent` has checked the arguments. */
int main(int argc, char **argv)
{
    struct error error = {"run 'egressctl kube-agent' instead"};

    prctl(PR_SET_NAME, "egressctl-kube");
    json_abort_without_memory();
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    if (argc == 3 && strcmp(argv[2], "--uninstall") == 0 && uninstall(argv[1], &error) == 0)
        return EXIT_SUCCESS;
    if ((argc == 4 || argc == 5) &&
        serve(&(struct kube_agent_options){argv[1], argv[2], argv[3], argc == 4}, &error) == 0)
        return EXIT_SUCCESS;

    AUTO_FREE char *message = text_escape(error.text);
    log_message("%s", message);
    return EXIT_FAILURE;
}
