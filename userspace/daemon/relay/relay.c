#include "daemon/relay/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/paths.h"
#include "base/program.h"
#include "base/stamp.h"
#include "daemon/controls/held.h"
#include "daemon/relay/events.h"
#include "daemon/relay/orders.h"
#include "daemon/relay/supply.h"
#include "datapath/cgroup.h"
#include "datapath/nat_bypass.h"
#include "datapath/relay_cgroup.h"
#include "datapath/relay_maps.h"
#include "policy/request.h"

#define PATIENCE_S 60
#define FINISH_WAIT_NS (3 * NS_PER_SECOND)
#define KILL_WAIT_MS 2000
#define SECRETS_PAUSE_NS (20 * NS_PER_MS)
#define MESH_PAUSE_NS (100 * NS_PER_MS)
#define RESTART_PAUSE_NS (250 * NS_PER_MS)

struct relay {
    struct sandbox *sandbox;
    struct relay_place place;

    /* Either these, while it waits for its first need, */
    int listeners[RELAY_LISTENERS];
    struct event *needed[RELAY_LISTENERS];
    bool is_needed;

    /* or these. */
    struct message_channel *channel;
    int process; /* a pidfd, if it is this daemon's child */
    bool is_greeted;

    bool has_bypass;   /* or has failed to get it */
    bool is_inherited; /* from an earlier daemon, with any bypass that it had */

    struct task_queue ended;
    struct timer later;
    uint64_t started_ns;
    struct relay_budgets budgets;
};

static void tend(struct sandbox *sandbox);

/* In the state directory, by way of a descriptor, since a socket's path is short. */
static int control_socket(const struct sandbox *sandbox, bool listens)
{
    AUTO_CLOSE const int directory = open(paths_get()->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (directory < 0 || fd < 0)
        return -errno;
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s.relay", directory,
             sandbox->id);
    if (!listens)
        return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : TAKE_FD(fd);
    unlink(address.sun_path);
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int on_message(void *context, struct message *message)
{
    struct relay *relay = context;
    struct relay_reader reader = relay_reader_of(message);

    relay_look_for_mesh(relay->sandbox);
    if (message->type == RELAY_MESSAGE_EVENTS && relay->is_greeted)
        return relay_events_take(relay->sandbox, &relay->budgets, message);
    if (held_takes(message->type) && relay->is_greeted)
        return held_receive(relay->sandbox, relay->channel, message);
    if (message->type == RELAY_MESSAGE_REFRESH && relay->is_greeted)
        return supply_refresh(relay->sandbox, message);

    const struct relay_hello *hello = relay_read(&reader, sizeof(*hello));
    if (message->type != RELAY_MESSAGE_HELLO || !hello ||
        !string_equal(relay_read_text(&reader), build_stamp))
        return -EBADMSG;
    relay->is_greeted = true;
    relay_events_expect(relay->sandbox, hello->sent);
    return 0;
}

static void on_failure(void *context, int code)
{
    struct relay *relay = context;

    if (!relay->ended.waiting)
        log_message("%s: its relay %s, and is replaced at the next need",
                    relay->sandbox->config.name,
                    code == -EPIPE ? "has ended" : "is stuck or of another build");
    message_channel_close(TAKE_PTR(relay->channel));
    held_drop(relay->sandbox);
    task_wake_all(&relay->ended);
    sandbox_defer(relay->sandbox, tend);
}

static int connect_channel(struct relay *relay)
{
    const struct message_handler handler = {
        relay, {RELAY_BATCH_MAX, 0}, on_message, on_failure, PATIENCE_S};
    const int fd = control_socket(relay->sandbox, false);

    if (fd < 0)
        return fd;
    relay->channel = message_channel_open(tasks_loop(), fd, &handler);
    relay->is_greeted = false;
    relay_send_setup(relay->sandbox);
    relay_send_secrets(relay->sandbox);
    return 0;
}

static void stop_watching(struct relay *relay)
{
    for (size_t i = 0; i < RELAY_LISTENERS; i++)
        if (relay->needed[i])
            event_free(TAKE_PTR(relay->needed[i]));
}

static void stop_listening(struct relay *relay)
{
    stop_watching(relay);
    for (size_t i = 0; i < RELAY_LISTENERS; i++)
        closep(&(const int){TAKE_FD(relay->listeners[i])});
    relay->is_needed = false;
}

static void on_later(void *relay)
{
    sandbox_defer(((struct relay *)relay)->sandbox, tend);
}

/* A relay that keeps dying is started a few times a second at most. */
static void on_needed(evutil_socket_t fd, short what, void *context)
{
    struct relay *relay = context;

    (void)fd, (void)what;
    stop_watching(relay);
    relay->is_needed = true;
    if (clock_ns(CLOCK_BOOTTIME) - relay->started_ns < RESTART_PAUSE_NS)
        timer_start(&relay->later, RESTART_PAUSE_NS);
    else
        on_later(relay);
}

/*
 * A relay cannot fork. Not by `cgroup.kill`: after that, some kernels kill each process that is
 * started into the cgroup.
 */
static void end_process(int cgroup, int child)
{
    const pid_t pid = child < 0 ? cgroup_any_process(cgroup) : 0;
    AUTO_CLOSE const int inherited = pid ? pidfd_open(pid, 0) : -1;
    const int process = inherited >= 0 && cgroup_any_process(cgroup) == pid ? inherited : child;
    siginfo_t unused;

    if (process < 0)
        return;
    pidfd_send_signal(process, SIGKILL, NULL, 0);
    if (poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, KILL_WAIT_MS) > 0)
        waitid(P_PIDFD, (id_t)process, &unused, WEXITED | WNOHANG);
}

/* Whatever became of the last one, none runs afterwards. */
static void clear_process(struct relay *relay)
{
    AUTO_CLOSE const int process = TAKE_FD(relay->process);

    if (relay->channel)
        message_channel_close(TAKE_PTR(relay->channel));
    held_drop(relay->sandbox);
    stop_listening(relay);
    task_leave_loop();
    end_process(relay->place.cgroup, process);
    relay_forget_origins(relay->place.slot);
    task_enter_loop();
    relay_events_end(relay->sandbox);
}

static int await_need(struct relay *relay)
{
    int fds[RELAY_LISTENERS];

    clear_process(relay);

    const int result = OFF_LOOP(relay_listeners_open(&relay->place, fds));

    for (size_t i = 0; result == 0 && i < RELAY_LISTENERS; i++) {
        relay->listeners[i] = fds[i];
        if (fds[i] < 0)
            continue;
        relay->needed[i] = event_new(tasks_loop(), fds[i], EV_READ, on_needed, relay);
        event_add(relay->needed[i], NULL);
    }
    return result;
}

static bool may_need_bypass(const struct relay *relay)
{
    return !relay->has_bypass && relay->place.netns >= 0 &&
           !relay->place.slot->pinned->host_network;
}

/* A sidecar would hand the relay's connections back to it. */
static void bypass_mesh(struct relay *relay)
{
    if (!may_need_bypass(relay) || !OFF_LOOP(nat_bypass_is_needed(relay->place.netns)))
        return;

    const int result = OFF_LOOP(nat_bypass_add(relay->place.slot, relay->place.netns));

    relay->has_bypass = true;
    if (result < 0)
        log_message("%s: its relay cannot go past a sidecar, since nftables takes no NAT rule: %s",
                    relay->sandbox->config.name, strerror(-result));
}

static int start(struct relay *relay)
{
    bypass_mesh(relay);

    const struct sandbox *sandbox = relay->sandbox;
    struct error error;
    const int program = program_hold("egressctl-relay", &error);
    AUTO_CLOSE const int control = program < 0 ? program : control_socket(sandbox, true);

    relay->started_ns = clock_ns(CLOCK_BOOTTIME);
    if (program < 0)
        log_message("%s", error.text);

    int result = control < 0 ? control : connect_channel(relay);
    if (result == 0) {
        relay_order_policy(relay->channel, sandbox, sandbox->policy, &sandbox->generation);
        stop_watching(relay);
        result = relay->process =
            OFF_LOOP(relay_spawn(&relay->place, program, control, relay->listeners));
    }
    stop_listening(relay);
    return result < 0 ? result : 0;
}

static void tend(struct sandbox *sandbox)
{
    struct relay *relay = sandbox->relay;
    int result = 0;

    /* A new daemon has yet to learn the secrets. Clients wait in the listeners' queues. */
    if (relay && relay->is_needed && supply_is_worth_waiting(sandbox))
        timer_start(&relay->later, SECRETS_PAUSE_NS);
    else if (relay && relay->is_needed)
        result = start(relay);
    else if (relay && !relay->channel && relay->listeners[0] < 0)
        result = await_need(relay);
    else if (relay && relay->channel)
        bypass_mesh(relay);
    if (result == 0)
        return;
    log_message("%s: cannot start its relay: %s", sandbox->config.name, strerror(-result));
    timer_start(&relay->later, NS_PER_SECOND);
}

static int open_relay(struct sandbox *sandbox, int netns, struct error *error)
{
    const int program = program_hold("egressctl-relay", error);
    const bool had_relay = sandbox->slot.pinned->relay_cgroup;
    const int cgroup =
        program < 0 ? program : relay_cgroup_open(&sandbox->slot, sandbox->id, error);

    if (cgroup < 0)
        return cgroup;

    struct relay *relay = sandbox->relay = xcalloc(1, sizeof(*relay));

    *relay = (struct relay){.sandbox = sandbox,
                            .place = {&sandbox->slot, cgroup, netns},
                            .listeners = {-1, -1},
                            .process = -1,
                            .is_inherited = had_relay,
                            .later = {.run = on_later, .context = relay}};
    if (had_relay && connect_channel(relay) == 0)
        return 0;

    const int result = await_need(relay);
    if (result < 0)
        timer_start(&relay->later, NS_PER_SECOND);
    return result < 0 ? error_errno(error, result, "cannot listen for the relay on loopback") : 0;
}

int relay_prepare(struct sandbox *sandbox, const struct policy *policy, struct error *error)
{
    const struct policy_relay_needs needs = policy_relay_needs(policy);
    struct backend *backend = sandbox->backend;
    struct sandbox_slot *slot = sandbox->slot.pinned;

    if (sandbox->relay || !backend->ops->netns ||
        !(needs.checks_http || needs.inspects || sandbox->proxy || slot->relay_cgroup))
        return 0;
    slot->relay_port4 = slot->relay_port4 ?: RELAY_CLOSED_PORT;
    slot->relay_port6 = slot->relay_port6 ?: RELAY_CLOSED_PORT;

    const int netns = backend->ops->netns(backend);
    return netns < 0 ? 0 : open_relay(sandbox, netns, error);
}

static bool has_waiting_client(const struct relay *relay)
{
    struct pollfd fds[] = {{relay->listeners[0], POLLIN, 0}, {relay->listeners[1], POLLIN, 0}};

    return poll(fds, ARRAY_SIZE(fds), 0) > 0;
}

void relay_close(struct sandbox *sandbox)
{
    struct relay *relay = sandbox->relay;

    if (!relay)
        return;
    if (sandbox->generation.policy && has_waiting_client(relay))
        start(relay);
    if (relay->channel) {
        message_channel_queue(relay->channel, &(struct message){.type = RELAY_MESSAGE_FINISH});
        message_channel_flush(relay->channel);
        task_wait(&relay->ended, FINISH_WAIT_NS);
    }
    clear_process(relay);
    timer_stop(&relay->later);
    sandbox->relay = NULL;
    if (relay->has_bypass || (relay->is_inherited && may_need_bypass(relay)))
        OFF_LOOP(nat_bypass_remove(relay->place.slot, relay->place.netns));

    AUTO_FREE char *path = xasprintf("%s/%s.relay", paths_get()->state, sandbox->id);

    unlink(path);
    OFF_LOOP(cgroup_destroy(relay->place.cgroup));
    close(relay->place.cgroup);
    free(relay);
}

void relay_collect(struct sandbox *sandbox)
{
    const struct sandbox_slot *slot = sandbox->slot.pinned;

    if (sandbox->relay || slot->relay_counted <= slot->relay_reported)
        return;
    open_relay(sandbox, -1, &(struct error){0});
    relay_close(sandbox);
}

static struct message_channel *channel_of(const struct sandbox *sandbox)
{
    return sandbox->relay ? sandbox->relay->channel : NULL;
}

void relay_publish(struct sandbox *sandbox, const struct shared_policy *shared,
                   const struct generation *next)
{
    sandbox->slot.pinned->inspects_all =
        next->policy && policy_relay_needs(next->policy).inspects_all;
    if (channel_of(sandbox))
        relay_order_policy(channel_of(sandbox), sandbox, shared, next);
}

void relay_send_setup(const struct sandbox *sandbox)
{
    if (channel_of(sandbox))
        relay_order_setup(channel_of(sandbox), sandbox);
}

void relay_send_secrets(const struct sandbox *sandbox)
{
    if (channel_of(sandbox))
        relay_order_secrets(channel_of(sandbox), sandbox);
}

void relay_send_stand_in(const struct sandbox *sandbox, const struct address *address,
                         const char *name)
{
    if (channel_of(sandbox))
        relay_order_stand_in(channel_of(sandbox), address, name);
}

void relay_look_for_mesh(const struct sandbox *sandbox)
{
    if (channel_of(sandbox) && may_need_bypass(sandbox->relay))
        timer_start(&sandbox->relay->later, MESH_PAUSE_NS);
}

pid_t relay_pid(const struct sandbox *sandbox)
{
    return channel_of(sandbox) ? cgroup_any_process(sandbox->relay->place.cgroup) : 0;
}
