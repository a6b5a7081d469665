/* RFC 5424, with the event's JSON as the message. */
#include "base/alloc.h"
#include "workers/export/severity.h"
#include "workers/export/socket_sink.h"

/* With its header, a message fits in rsyslog's default of 8,096 bytes. */
#define LINE_LIMIT 7680

struct syslog_sink {
    struct socket_sink socket;
    int facility;
};

/* A header field is printable ASCII with no space, or else it is absent. */
static const char *header_field(const json_t *event, const char *key, size_t limit)
{
    const char *text = json_text(event, key);

    if (!text || !*text || strlen(text) > limit)
        return "-";
    for (const char *byte = text; *byte; byte++)
        if (*byte <= ' ' || *byte > '~')
            return "-";
    return text;
}

static void format(const struct socket_sink *self, const struct sink_event *event, FILE *out)
{
    const int facility = ((const struct syslog_sink *)self)->facility;

    fprintf(out, "<%d>1 %s %s egressctl - %s - %s", facility | sink_severity(event->json),
            header_field(event->json, "time", 32), header_field(event->json, "host", 255),
            header_field(event->json, "type", 32), event->line);
}

static struct sink *open_syslog(const struct export_sinks *settings)
{
    struct syslog_sink *opened = xcalloc(1, sizeof(*opened));

    socket_sink_init(&opened->socket, SINK_SYSLOG, &settings->syslog);
    opened->socket.line_limit = LINE_LIMIT;
    opened->socket.format = format;
    opened->facility = settings->syslog_facility;
    return &opened->socket.sink;
}

const struct sink_type sink_syslog = {SINK_SYSLOG, open_syslog, socket_sink_send,
                                      socket_sink_close};
