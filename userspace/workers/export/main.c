/* egressctl-export: delivers the events to the sinks and serves the metrics, with no privileges. */
#include <curl/curl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "workers/export/broker.h"
#include "workers/export/confine.h"
#include "workers/export/endpoint.h"
#include "workers/export/sink_worker.h"

/* Enforcement and lookups come first. */
#define NICENESS 5

static const struct sink_type *const types[SINK_COUNT] = {&sink_journal, &sink_syslog, &sink_otlp};

struct exporter {
    struct metrics_endpoint metrics;
    struct sink_worker *sinks[SINK_COUNT]; /* NULL until that sink is first on */
};

static int configure(struct exporter *exporter, const struct export_sinks *settings)
{
    for (size_t i = 0; i < SINK_COUNT; i++) {
        struct sink_worker **worker = &exporter->sinks[i];
        const int result = settings->is_on[i] && !*worker
                               ? sink_worker_open(types[i], settings->cursors[i], worker)
                               : 0;

        if (result < 0)
            return result;
        if (*worker)
            sink_worker_assign(*worker, settings->is_on[i] ? types[i]->open(settings) : NULL);
    }
    return 0;
}

/* The daemon is trusted, and of this build. */
static int on_message(void *context, struct message *message)
{
    struct exporter *exporter = context;
    const int fd = message->fd_count ? TAKE_FD(message->fds[0]) : -1;

    switch (message->type) {
    case EXPORT_BROKER:
        broker_open(fd);
        return 0;
    case EXPORT_SINKS:
        return configure(exporter, message->data);
    case EXPORT_LISTENER:
        return metrics_listen(&exporter->metrics, fd);
    case EXPORT_SNAPSHOT:
        metrics_answer(&exporter->metrics, message->data);
        return 0;
    default:
        return -EBADMSG;
    }
}

static void on_failure(void *context, int code)
{
    (void)context;
    if (code != -EPIPE)
        log_message("export worker: %s", strerror(-code));
    _exit(code == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Returns only when it fails. */
static int serve(struct exporter *exporter, struct error *error)
{
    const struct message_handler handler = {
        .context = exporter,
        .limits = {.size = (size_t)16 << 20, .fd_count = 1},
        .receive = on_message,
        .failed = on_failure,
    };
    struct event_base *loop = exporter->metrics.loop = event_base_new();

    signal(SIGPIPE, SIG_IGN);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);

    const int result = export_confine(error);
    if (result < 0)
        return result;
    if (!loop || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(error, -ELIBBAD, "cannot initialise libevent or libcurl");
    exporter->metrics.daemon = message_channel_open(loop, WORKER_CHANNEL_FD, &handler);
    event_base_dispatch(loop);
    return error_set(error, -EIO, "the event loop failed");
}

int main(void)
{
    struct exporter exporter = {0};
    struct error error;
    struct stat channel;

    if (fstat(WORKER_CHANNEL_FD, &channel) < 0 || !S_ISSOCK(channel.st_mode)) {
        log_message("only the daemon starts egressctl-export");
        return 2;
    }
    prctl(PR_SET_NAME, "egressctl-expor"); /* all that the kernel has room for */
    closefrom(WORKER_CHANNEL_FD + 1);
    serve(&exporter, &error);
    log_message("export worker: %s", error.text);
    _exit(EXIT_FAILURE);
}
