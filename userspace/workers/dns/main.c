/* egressctl-dns: the process that parses all DNS messages, with no privileges. */
#include <signal.h>
#include <sys/prctl.h>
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
    struct tenant *tenants;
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

static void add_tenant(struct worker *worker, const struct dns_order *order,
                       struct message *message)
{
    struct dns_server *server =
        dns_server_open(&worker->hub, order, message->fds, message->fd_count);

    if (!server) {
        log_message("the DNS worker has no descriptors or memory for another sandbox");
        return;
    }

    struct tenant *tenant = xcalloc(1, sizeof(*tenant));

    tenant->sandbox = order->sandbox;
    tenant->server = server;
    HASH_ADD(hh, worker->tenants, sandbox, sizeof(tenant->sandbox), tenant);
}

static void obey(struct worker *worker, const struct dns_order *order, struct message *message)
{
    struct tenant *tenant;

    HASH_FIND(hh, worker->tenants, &order->sandbox, sizeof(order->sandbox), tenant);
    if (message->type == DNS_MESSAGE_OPEN) {
        add_tenant(worker, order, message);
    } else if (tenant && message->type == DNS_MESSAGE_FLUSH) {
        dns_server_flush(tenant->server);
    } else if (tenant) {
        HASH_DEL(worker->tenants, tenant);
        dns_server_close(tenant->server);
        free(tenant);
    }
}

static void say_done(struct worker *worker)
{
    message_channel_queue(worker->hub.daemon, &(struct message){.type = DNS_MESSAGE_DONE});
}

static int on_message(void *context, struct message *message)
{
    struct worker *worker = context;
    const struct dns_ruling *ruling = MESSAGE_AS(message, struct dns_ruling);
    const struct dns_order *order = MESSAGE_AS(message, struct dns_order);

    if (message->type == DNS_MESSAGE_RULING && ruling) {
        dns_hub_deliver(&worker->hub, ruling);
        return 0;
    }
    if (message->type > DNS_MESSAGE_CLOSE || !order)
        return -EBADMSG;
    obey(worker, order, message);
    say_done(worker);
    return 0;
}

static void on_daemon_gone(void *context, int code)
{
    (void)context;
    _exit(code == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Returns only when it fails. */
static int serve(struct worker *worker, struct error *error)
{
    const struct message_handler handler = {
        .context = worker,
        .limits = {sizeof(struct dns_ruling), DNS_LISTENERS_MAX},
        .receive = on_message,
        .failed = on_daemon_gone,
    };
    struct dns_hub *hub = &worker->hub;

    hub->loop = event_base_new();
    if (!hub->loop || signal(SIGPIPE, SIG_IGN) == SIG_ERR || start_watchdog() < 0)
        return error_errno(error, -errno, "cannot set up the event loop");
    hub->daemon = message_channel_open(hub->loop, WORKER_CHANNEL_FD, &handler);

    const int result = dns_confine(error);

    if (result < 0)
        return result;
    say_done(worker);
    do {
        message_channel_flush(hub->daemon);
        hub->turns++;
        made_progress = true;
    } while (event_base_loop(hub->loop, EVLOOP_ONCE) == 0);
    return error_set(error, -EIO, "the event loop failed");
}

int main(void)
{
    struct worker worker = {0};
    struct error error;
    struct stat channel;

    if (fstat(WORKER_CHANNEL_FD, &channel) < 0 || !S_ISSOCK(channel.st_mode)) {
        log_message("only the daemon starts egressctl-dns");
        return 2;
    }
    prctl(PR_SET_NAME, "egressctl-dns");
    closefrom(WORKER_CHANNEL_FD + 1);
    serve(&worker, &error);
    log_message("DNS worker: %s", error.text);
    _exit(EXIT_FAILURE);
}
