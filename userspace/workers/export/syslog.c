/* RFC 5424, with the event's JSON as the message. */
#include "base/alloc.h"
#include "workers/export/channel.h"
#include "workers/export/severity.h"

struct syslog_channel {
    struct channel channel;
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

static void format(const struct channel *channel, const struct sink_event *event, FILE *out)
{
    const int facility = ((const struct syslog_channel *)channel)->facility;

    fprintf(out, "<%d>1 %s %s egressctl - %s - %s", facility | sink_severity(event->json),
            header_field(event->json, "time", 32), header_field(event->json, "host", 255),
            header_field(event->json, "type", 32), event->line);
}

static struct sink *open_syslog(const struct sink_settings *settings)
{
    if (!settings->syslog.size)
        return NULL;

    struct syslog_channel *opened = xcalloc(1, sizeof(*opened));

    channel_init(&opened->channel, &settings->syslog);
    opened->channel.format = format;
    opened->facility = settings->syslog_facility;
    return &opened->channel.sink;
}

const struct sink_type sink_syslog = {"syslog", open_syslog, channel_send, channel_close};
