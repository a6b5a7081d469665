/* The journal's native protocol: one datagram of NAME=VALUE lines for each event. */
#include <ctype.h>

#include "base/alloc.h"
#include "events/describe.h"
#include "events/text.h"
#include "workers/export/severity.h"
#include "workers/export/socket_sink.h"

/* A datagram holds 208 KB by default, and the fields repeat a line at up to four times its size. */
#define LINE_LIMIT (32 << 10)

static char *value_text(const json_t *value)
{
    return json_is_string(value) ? xstrdup(json_string_value(value))
                                 : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
}

/* Escaping leaves no newline, so a value cannot start another field. */
static void put_field(FILE *out, const char *name, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);

    fputs("EGRESSCTL_", out);
    for (; *name; name++)
        fputc(isalnum((unsigned char)*name) ? toupper((unsigned char)*name) : '_', out);
    fprintf(out, "=%s\n", escaped);
}

static void put_members(FILE *out, const char *name, json_t *object)
{
    /* A label's key could be any text, so it goes in the value. */
    const bool is_labels = strcmp(name, "labels") == 0;
    const char *key;
    json_t *member;

    json_object_foreach(object, key, member) {
        AUTO_FREE char *text = value_text(member);
        AUTO_FREE char *joined =
            is_labels ? xasprintf("%s=%s", key, text) : xasprintf("%s_%s", name, key);

        put_field(out, is_labels ? "label" : joined, is_labels ? joined : text);
    }
}

static void format(const struct socket_sink *self, const struct sink_event *event, FILE *out)
{
    AUTO_FREE char *sandbox = text_escape(json_text(event->json, "sandbox"));
    AUTO_FREE char *description = describe_event(event->json);
    const char *name;
    json_t *value;

    (void)self;
    fprintf(out, "MESSAGE=%s%s%s\nPRIORITY=%d\nSYSLOG_IDENTIFIER=egressctl\nEGRESSCTL_JSON=%s\n",
            sandbox, *sandbox ? ": " : "", description, sink_severity(event->json), event->line);
    json_object_foreach(event->json, name, value) {
        AUTO_FREE char *text = json_is_object(value) ? NULL : value_text(value);

        if (text)
            put_field(out, name, text);
        else
            put_members(out, name, value);
    }
}

static struct sink *open_journal(const struct export_sinks *settings)
{
    static const struct socket_target target = {.address.ss_family = AF_UNIX, .type = SOCK_DGRAM};
    struct socket_sink *self = xcalloc(1, sizeof(*self));

    (void)settings;
    socket_sink_init(self, SINK_JOURNAL, &target);
    self->line_limit = LINE_LIMIT;
    self->format = format;
    return &self->sink;
}

const struct sink_type sink_journal = {SINK_JOURNAL, open_journal, socket_sink_send,
                                       socket_sink_close};
