#include "workers/dns/worker.h"

#include <signal.h>
#include <sys/time.h>
#include <uthash.h>

#include "base/alloc.h"
#include "workers/dns/confine.h"
#include "workers/dns/server.h"

#define WATCHDOG_CPU_SECONDS 2

struct tenant {
    UT_hash_handle hh;
    uint64_t sandbox;
    struct dns_server *server;
};

struct worker {
    struct dns_hub hub;
    struct event *orders;
    struct tenant *tenants;
    bool is_done;
};

static volatile sig_atomic_t made_progress;

static void on_watchdog(int signal)
{
    (void)signal;
    if (!made_progress)
        _exit(EXIT_FAILURE);
    made_progress = false;
}

/* Ends a worker that spins, so that it is replaced. It counts CPU time, and never wakes an idle
 * one. */
static int start_watchdog(void)
{
    const struct sigaction action = {.sa_handler = on_watchdog, .sa_flags = SA_RESTART};
    const struct timeval period = {.tv_sec = WATCHDOG_CPU_SECONDS};

    if (sigaction(SIGPROF, &action, NULL) < 0 ||
        setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL) < 0)
        return -errno;
    return 0;
}

static int add_tenant(struct worker *worker, const struct dns_order *order,
                      const struct dns_listeners *listeners)
{
    struct dns_server *server = dns_server_open(&worker->hub, order, listeners);

    if (!server)
        return -ENOMEM;

    struct tenant *tenant = xcalloc(1, sizeof(*tenant));

    tenant->sandbox = order->sandbox;
    tenant->server = server;
    HASH_ADD(hh, worker->tenants, sandbox, sizeof(tenant->sandbox), tenant);
    return 0;
}

static void remove_tenant(struct worker *worker, struct tenant *tenant)
{
    HASH_DEL(worker->tenants, tenant);
    dns_server_close(tenant->server);
    free(tenant);
}

static int obey(struct worker *worker, const struct dns_order *order,
                const struct dns_listeners *listeners)
{
    struct tenant *tenant;

    if (order->kind == DNS_ORDER_OPEN)
        return add_tenant(worker, order, listeners);
    HASH_FIND(hh, worker->tenants, &order->sandbox, sizeof(order->sandbox), tenant);
    if (!tenant)
        return -ENOENT;
    if (order->kind == DNS_ORDER_FLUSH)
        dns_server_flush(tenant->server);
    else
        remove_tenant(worker, tenant);
    return 0;
}

/* Returns -EPIPE when the daemon is gone. */
static int receive_order(struct dns_order *order, struct dns_listeners *listeners)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(listeners->fds))];
    struct iovec vector = {.iov_base = order, .iov_len = sizeof(*order)};
    struct msghdr header = {.msg_iov = &vector,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};

    *listeners = (struct dns_listeners){.fds = {-1, -1, -1, -1}};
    if (recvmsg(DNS_ORDERS_FD, &header, 0) != sizeof(*order))
        return -EPIPE;

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

    if (rights)
        memcpy(listeners->fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    if (header.msg_flags & MSG_CTRUNC) {
        dns_listeners_close(listeners);
        return -EMFILE;
    }
    return 0;
}

static void send_result(struct worker *worker, int result)
{
    if (send(DNS_ORDERS_FD, &result, sizeof(result), 0) != sizeof(result))
        worker->is_done = true;
}

static void on_order(evutil_socket_t fd, short what, void *context)
{
    struct worker *worker = context;
    struct dns_order order;
    struct dns_listeners listeners;
    const int result = receive_order(&order, &listeners);

    (void)fd;
    (void)what;
    if (result == -EPIPE)
        worker->is_done = true;
    else
        send_result(worker, result < 0 ? result : obey(worker, &order, &listeners));
}

static void on_rulings(struct bufferevent *daemon, void *context)
{
    struct worker *worker = context;
    struct dns_ruling ruling;

    while (evbuffer_get_length(bufferevent_get_input(daemon)) >= sizeof(ruling)) {
        bufferevent_read(daemon, &ruling, sizeof(ruling));
        dns_hub_deliver(&worker->hub, &ruling);
    }
}

static void on_daemon_gone(struct bufferevent *daemon, short what, void *context)
{
    struct worker *worker = context;

    (void)daemon;
    (void)what;
    worker->is_done = true;
}

static int open_worker(struct worker *worker)
{
    struct dns_hub *hub = &worker->hub;

    hub->loop = event_base_new();
    if (!hub->loop)
        return -ENOMEM;
    hub->daemon = bufferevent_socket_new(hub->loop, DNS_QUESTIONS_FD, 0);
    worker->orders = event_new(hub->loop, DNS_ORDERS_FD, EV_READ | EV_PERSIST, on_order, worker);
    if (!hub->daemon || !worker->orders)
        return -ENOMEM;
    bufferevent_setcb(hub->daemon, on_rulings, NULL, on_daemon_gone, worker);
    bufferevent_disable(hub->daemon, EV_WRITE);
    if (bufferevent_enable(hub->daemon, EV_READ) < 0 || event_add(worker->orders, NULL) < 0)
        return -EBADF;
    return signal(SIGPIPE, SIG_IGN) == SIG_ERR ? -errno : start_watchdog();
}

static void close_worker(struct worker *worker)
{
    while (worker->tenants)
        remove_tenant(worker, worker->tenants);
    if (worker->orders)
        event_free(worker->orders);
    if (worker->hub.daemon)
        bufferevent_free(worker->hub.daemon);
    if (worker->hub.loop)
        event_base_free(worker->hub.loop);
}

int dns_worker_run(struct error *error)
{
    CLEANUP(close_worker) struct worker worker = {0};

    closefrom(DNS_QUESTIONS_FD + 1);

    int result = open_worker(&worker);

    if (result < 0)
        return error_errno(error, result, "cannot set up the event loop");
    result = libldns_load(error);
    if (result == 0)
        result = dns_confine(error);
    if (result < 0)
        return result;

    send_result(&worker, 0);
    while (!worker.is_done) {
        if (event_base_loop(worker.hub.loop, EVLOOP_ONCE) < 0)
            return error_set(error, -EIO, "the event loop failed");
        dns_protocol_flush(worker.hub.daemon);
        made_progress = true;
    }
    return 0;
}
