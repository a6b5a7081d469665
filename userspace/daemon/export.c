#include "daemon/export.h"

#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/export_broker.h"
#include "daemon/worker.h"

/* Short, since lookups fail from here until the next daemon starts. */
#define CATCH_UP_MS 2000
#define CATCH_UP_STEP_MS 10

static const struct timeval listen_again = {.tv_sec = 1};

/* However often the worker asks, the loop has this long for other work between two snapshots. */
static const struct timeval snapshot_delay = {.tv_usec = 10000};

struct export
{
    struct event_base *loop;
    const struct eventlog *log;
    export_measure *measure;
    void *context;

    struct worker *worker; /* NULL while nothing is on */
    struct export_broker *broker;
    struct export_sinks *sinks;
    size_t sinks_size;

    struct socket_target metrics;
    int listener; /* or the negative errno that was last logged */
    struct event *listen_timer, *snapshot_timer;
};

static void tell(const struct export *export, const struct message *message)
{
    if (export->worker)
        worker_send(export->worker, message);
}

static void tell_sinks(struct export *export)
{
    export_broker_cursors(export->broker, export->sinks->cursors);
    tell(export, &(struct message){EXPORT_SINKS, export->sinks_size, export->sinks, 0, NULL});
}

static void tell_listener(struct export *export)
{
    tell(export, &(struct message){.type = EXPORT_LISTENER,
                                   .fd_count = export->listener >= 0,
                                   .fds = &export->listener});
}

static void on_snapshot_due(evutil_socket_t fd, short what, void *context)
{
    const struct export *export = context;
    AUTO_FREE struct export_snapshot *snapshot =
        xcalloc(1, sizeof(*snapshot) + MAX_SANDBOXES * sizeof(*snapshot->sandboxes));

    (void)fd, (void)what;
    export->measure(export->context, snapshot);
    snapshot->events_file_is_up = eventlog_failure(export->log) == 0;
    export_broker_status(export->broker, eventlog_seq(export->log), snapshot->sinks);

    const size_t size = sizeof(*snapshot) + snapshot->sandbox_count * sizeof(*snapshot->sandboxes);
    tell(export, &(struct message){.type = EXPORT_SNAPSHOT, .size = size, .data = snapshot});
}

static int on_message(void *context, struct message *message)
{
    const struct export *export = context;

    if (message->type != EXPORT_MEASURE)
        return -EBADMSG;
    if (!evtimer_pending(export->snapshot_timer, NULL))
        evtimer_add(export->snapshot_timer, &snapshot_delay);
    return 0;
}

static void on_started(void *context)
{
    struct export *export = context;
    AUTO_CLOSE int calls = export_broker_start(export->broker);

    if (calls < 0) {
        worker_replace(export->worker, strerror(-calls));
        return;
    }
    tell(export, &(struct message){.type = EXPORT_BROKER, .fd_count = 1, .fds = &calls});
    tell_sinks(export);
    tell_listener(export);
}

static void on_ended(void *context)
{
    const struct export *export = context;

    export_broker_stop(export->broker);
    evtimer_del(export->snapshot_timer);
}

static int open_listener(const struct socket_target *target)
{
    AUTO_CLOSE int fd =
        socket(target->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
        bind(fd, (const struct sockaddr *)&target->address, target->size) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static void try_listening(evutil_socket_t fd, short what, void *context)
{
    struct export *export = context;
    const int before = TAKE(export->listener, open_listener(&export->metrics));

    (void)fd, (void)what;
    if (export->listener >= 0) {
        tell_listener(export);
        return;
    }
    if (export->listener != before)
        log_message("metrics: cannot listen: %s; it will try again", strerror(-export->listener));
    evtimer_add(export->listen_timer, &listen_again);
}

static void move_listener(struct export *export, const struct socket_target *target)
{
    if (target->size == export->metrics.size &&
        memcmp(&target->address, &export->metrics.address, target->size) == 0)
        return;

    AUTO_CLOSE const int old = TAKE(export->listener, -EBADF);

    evtimer_del(export->listen_timer);
    tell_listener(export);

    /* This frees the port at once, though the worker has yet to close its copy. */
    if (old >= 0)
        shutdown(old, SHUT_RDWR);
    export->metrics = *target;
    if (target->size)
        try_listening(-1, 0, export);
}

static void pack_sinks(struct export *export, const struct sink_settings *settings)
{
    struct export_sinks head = {
        .is_on = {settings->journal, settings->syslog.size, settings->otlp_endpoint},
        .syslog = settings->syslog,
        .syslog_facility = settings->syslog_facility,
        .otlp_batch = settings->otlp_batch,
        .otlp_timeout_ns = settings->otlp_timeout_ns,
    };
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < OTLP_FILE_COUNT; i++)
        head.has_otlp_file[i] = settings->otlp_files[i];
    fwrite(&head, offsetof(struct export_sinks, otlp_texts), 1, out);
    fprintf(out, "%s%c", settings->otlp_endpoint ?: "", '\0');
    for (const char *const *header = settings->otlp_headers; *header; header++)
        fprintf(out, "%s%c", *header, '\0');
    fwrite(&(struct export_sinks){0}, sizeof(head), 1, out); /* the empty text, and any padding */
    free(export->sinks);
    export->sinks = (struct export_sinks *)text_stream_close(&stream);
    export->sinks_size = stream.size;
}

static void stop_worker(struct export *export)
{
    if (export->worker)
        worker_close(TAKE_PTR(export->worker));
    on_ended(export);
}

void export_configure(struct export *export, const struct config *config)
{
    const struct worker_owner owner = {.context = export,
                                       .program = "egressctl-export",
                                       .title = "the export worker",
                                       .started = on_started,
                                       .receive = on_message,
                                       .ended = on_ended};
    bool is_wanted = config->metrics.size;
    struct error error;

    pack_sinks(export, &config->sinks);
    export_broker_configure(export->broker, &config->sinks, export->sinks->is_on,
                            eventlog_seq(export->log));
    for (size_t i = 0; i < SINK_COUNT; i++)
        is_wanted |= export->sinks->is_on[i];
    if (!is_wanted)
        stop_worker(export);
    else if (!export->worker && worker_open(export->loop, &owner, &export->worker, &error) < 0)
        log_message("no sink delivers, and no metrics are served: %s", error.text);
    tell_sinks(export);

    /* With no worker, a scrape should be refused and not left waiting. */
    move_listener(export, export->worker ? &config->metrics : &(struct socket_target){0});
}

struct export *export_open(struct event_base *loop, const struct eventlog *log,
                           export_measure *measure, void *context)
{
    struct export *export = xcalloc(1, sizeof(*export));

    *export = (struct export){
        .loop = loop,
        .log = log,
        .measure = measure,
        .context = context,
        .broker = export_broker_open(),
        .listener = -EBADF,
        .listen_timer = evtimer_new(loop, try_listening, export),
        .snapshot_timer = evtimer_new(loop, on_snapshot_due, export),
    };
    return export;
}

static bool is_catching_up(const struct export *export)
{
    struct sink_status sinks[SINK_COUNT];

    export_broker_status(export->broker, eventlog_seq(export->log), sinks);
    for (size_t i = 0; i < SINK_COUNT; i++)
        if (sinks[i].is_on && sinks[i].lag && !sinks[i].is_failing)
            return export->worker && worker_channel(export->worker);
    return false;
}

void export_close(struct export *export)
{
    if (!export)
        return;
    move_listener(export, &(struct socket_target){0});
    for (int waited = 0; waited < CATCH_UP_MS && is_catching_up(export); waited += CATCH_UP_STEP_MS)
        poll(NULL, 0, CATCH_UP_STEP_MS);
    stop_worker(export);
    export_broker_close(export->broker);
    event_free(export->listen_timer);
    event_free(export->snapshot_timer);
    free(export->sinks);
    free(export);
}
