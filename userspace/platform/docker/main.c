/*
 * egressctl-docker follows the engines that sandboxes name. It tells the daemon of containers'
 * names, enforces an attached container again when it starts, and ends a removed one's state.
 * It keeps nothing that a new process could not find out again.
 */
#include <signal.h>
#include <sys/prctl.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/message.h"
#include "platform/docker/sandboxes.h"
#include "platform/podman/follower.h"

/* No word comes of a detach, so the list is also read this often. */
static const struct timeval tick_interval = {.tv_sec = 10};
static const struct timeval retry_delay = {.tv_usec = 200000};
static const struct message_limits limits = {.size = PATH_MAX};

struct follower {
    struct event_base *loop;
    struct event *tick, *update;
    struct message_channel *channel;
    uint64_t changes;     /* the daemon's count */
    uint64_t catch_up_ns; /* of the daemon's last order to catch up */
    struct http_client *client;
    struct docker_engine **engines;
    size_t engine_count;
    struct docker_sandboxes sandboxes;
    struct podman_follower *podman; /* NULL until a sandbox is Podman's */
};

/* The daemon starts a new process, which begins from the present state. */
static void check(int result, const struct error *error)
{
    if (result >= 0)
        return;
    log_message("the Docker follower ends: %s", error->text);
    exit(EXIT_FAILURE);
}

static int describe(struct docker_engine *engine, const struct docker_container *container,
                    struct error *error)
{
    struct api_container networks = container->networks;

    if (docker_container_find_internal(container, &networks.is_internal) < 0)
        docker_engine_refresh_later(engine, container->id);
    return DAEMON_CALL(NULL, error, "PUT", "directory/%s", container->id, api_container_fields,
                       &networks);
}

static void on_container(void *context, struct docker_engine *engine, const char *id,
                         const struct docker_container *container)
{
    struct follower *follower = context;
    struct error error;

    for (size_t i = 0; i < follower->sandboxes.count; i++) {
        if (docker_sandbox_follow(&follower->sandboxes.items[i], engine, id, container))
            continue;
        docker_engine_refresh_later(engine, id);
        if (!evtimer_pending(follower->update, NULL))
            evtimer_add(follower->update, &retry_delay);
    }
    check(container && container->pid ? describe(engine, container, &error)
                                      : DAEMON_CALL(NULL, &error, "DELETE", "directory/%s", id),
          &error);
}

static void on_listed(void *context, struct docker_engine *engine)
{
    CLEANUP(strings_clear) struct strings running = docker_engine_running(engine);
    const struct api_listing listing = {(char *)docker_engine_socket(engine), running};
    struct error error;

    (void)context;
    check(DAEMON_CALL(NULL, &error, "PUT", "directory", NULL, api_listing_fields, &listing),
          &error);
}

static void on_caught_up(void *context)
{
    struct follower *follower = context;

    for (size_t i = 0; i < follower->engine_count; i++)
        if (docker_engine_is_catching_up(follower->engines[i]))
            return;
    message_channel_queue(follower->channel, MESSAGE_OF(FOLLOWER_CAUGHT_UP, follower->catch_up_ns));
    message_channel_flush(follower->channel);
}

static void catch_up(struct follower *follower, uint64_t time_ns)
{
    follower->catch_up_ns = time_ns;
    if (follower->podman)
        podman_follower_expect(follower->podman, &follower->sandboxes.podman_networks);
    for (size_t i = 0; i < follower->engine_count; i++)
        docker_engine_catch_up(follower->engines[i]);
    on_caught_up(follower);
}

static struct docker_engine *engine_at(struct follower *follower, const char *socket)
{
    const struct docker_engine_owner owner = {follower, on_container, on_listed, on_caught_up};

    for (size_t i = 0; i < follower->engine_count; i++)
        if (strcmp(docker_engine_socket(follower->engines[i]), socket) == 0)
            return follower->engines[i];
    APPEND(follower->engines, follower->engine_count,
           docker_engine_open(follower->loop, follower->client, socket, &owner));
    return follower->engines[follower->engine_count - 1];
}

static void on_update(evutil_socket_t fd, short what, void *context)
{
    struct follower *follower = context;
    struct error error;

    (void)fd, (void)what;
    check(docker_sandboxes_fetch(&follower->sandboxes, &error), &error);
    for (size_t i = 0; i < follower->sandboxes.count; i++) {
        const struct docker_sandbox *sandbox = &follower->sandboxes.items[i];

        if (sandbox->is_new)
            docker_engine_refresh(engine_at(follower, sandbox->socket), sandbox->container);
    }
    if (!follower->podman && follower->sandboxes.podman_networks.count)
        check(podman_follower_open(follower->loop, check, &follower->podman, &error), &error);
    if (follower->podman)
        podman_follower_expect(follower->podman, &follower->sandboxes.podman_networks);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct follower *follower = context;

    on_update(fd, what, follower);
    if (follower->sandboxes.count || follower->sandboxes.podman_networks.count)
        return;
    message_channel_queue(follower->channel, MESSAGE_OF(FOLLOWER_IDLE, follower->changes));
    message_channel_flush(follower->channel);
}

static int on_message(void *context, struct message *message)
{
    struct follower *follower = context;
    const uint64_t *number = MESSAGE_AS(message, uint64_t);

    if (!number || (message->type != FOLLOWER_CHANGED && message->type != FOLLOWER_CATCH_UP))
        return -EBADMSG;
    if (message->type == FOLLOWER_CATCH_UP) {
        catch_up(follower, *number);
    } else {
        follower->changes = *number;
        event_active(follower->update, EV_TIMEOUT, 0);
    }
    return 0;
}

static void on_daemon_gone(void *context, int code)
{
    (void)context, (void)code;
    exit(EXIT_SUCCESS);
}

static int join_instance(struct error *error)
{
    CLEANUP(message_clear) struct message start = {0};

    if (message_receive(WORKER_CHANNEL_FD, limits, &start) < 0 || start.type != FOLLOWER_START)
        return error_set(error, -EPROTO, "only the daemon can start it");
    if (start.size)
        setenv("EGRESSCTL_DIR", start.data, true);
    return 0;
}

int main(void)
{
    static struct follower follower;
    const struct message_handler handler = {&follower, limits, on_message, on_daemon_gone, 0};
    struct error error = {"cannot create the event loop"};

    /* Or else it could be in the middle of a request when the next daemon's follower starts. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "egressctl-docker");
    json_abort_without_memory();
    signal(SIGPIPE, SIG_IGN);
    check(join_instance(&error), &error);
    follower.loop = event_base_new();
    check(follower.loop ? http_client_open(follower.loop, &follower.client, &error) : -ENOMEM,
          &error);
    follower.update = evtimer_new(follower.loop, on_update, &follower);
    follower.tick = event_new(follower.loop, -1, EV_PERSIST, on_tick, &follower);
    follower.channel = message_channel_open(follower.loop, WORKER_CHANNEL_FD, &handler);
    evtimer_add(follower.tick, &tick_interval);
    event_base_dispatch(follower.loop);
    return EXIT_FAILURE;
}
