#include "cli/watch/activity.h"

#include <sys/param.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dns_name.h"
#include "base/strings.h"
#include "cli/watch/format.h"
#include "events/describe.h"
#include "events/phrases.h"
#include "events/text.h"

/* How far back a repeat is looked for. */
#define FOLD_DEPTH 32
#define MAX_COLUMN_BYTES 320
#define MAX_SENTENCE_BYTES 1024

struct line *line_hold(struct line *line)
{
    if (line)
        line->references++;
    return line;
}

void line_release(struct line *line)
{
    if (!line || --line->references)
        return;
    free(line->sandbox);
    free(line->sandbox_id);
    free(line->program);
    free(line->what);
    free(line->why);
    free(line->sentence);
    free(line->rule);
    free(line);
}

/* Shorter than describe_destination(), and with the name last, where shortening spares it. */
static char *destination_of(const json_t *event)
{
    const char *name = json_text(event, "name"), *protocol = json_text(event, "protocol");
    const char *method = json_text(event, "method"), *url = json_text(event, "url");

    if (url && method && !strchr(url, ' '))
        return xasprintf("%s %s", method, url);
    if (url || !name || !dns_name_is_plain(name) || event_has_reason(event, REASON_INBOUND))
        return describe_destination(event);
    if (json_has_text(event, "layer", "dns"))
        return xasprintf("lookup %s", name);
    if (!protocol || !json_number_at(event, "port"))
        return xstrdup(name);
    return xasprintf("%s %s:%lld", protocol, name, json_number_at(event, "port"));
}

static char *outcome_of(const json_t *event, enum line_kind kind)
{
    if (kind == LINE_ALLOWED && json_number_at(event, "status"))
        return xasprintf("%lld", json_number_at(event, "status"));
    if (kind == LINE_ASKED || event_has_reason(event, REASON_OK))
        return xstrdup("");
    return text_escape(json_text(event, "reason"));
}

static void describe_decision(struct line *line, const json_t *event)
{
    AUTO_FREE char *destination = destination_of(event);
    AUTO_FREE char *escaped = text_escape(destination);

    line->kind = json_has_text(event, "verdict", "allow")   ? LINE_ALLOWED
                 : json_has_text(event, "verdict", "audit") ? LINE_AUDITED
                 : json_has_text(event, "verdict", "ask")   ? LINE_ASKED
                                                            : LINE_DENIED;
    line->what = format_destination(escaped, MAX_COLUMN_BYTES);
    line->why = outcome_of(event, line->kind);
    string_set(&line->rule, describe_allowing_rule(event));
    /* The connection that follows an allowed lookup says the same. */
    line->is_incidental =
        json_text(event, "incidental") ||
        (line->kind == LINE_ALLOWED && !*line->why && json_has_text(event, "layer", "dns"));
}

static void describe_change(struct line *line, const json_t *event)
{
    const json_t *by = json_object_get(event, "by");
    const char *who = json_text(by, "kubernetes_user") ?: json_text(by, "name") ?: json_text(by, "sudo_user") ?: json_text(by, "user");
    const char *grant = json_text(event, "grant"), *type = json_text(event, "type") ?: "";
    AUTO_FREE char *object = json_text(event, "url") ? destination_of(event) : xstrdup(grant ?: "");
    const char *verb = !json_has_text(event, "type", "approval")          ? type
                       : json_is_true(json_object_get(event, "approved")) ? "approved"
                                                                          : "rejected";
    AUTO_FREE char *what = xasprintf("%s %s", verb, *object ? object : json_text(event, "expired") ?: "");
    AUTO_FREE char *why = xasprintf("%s%.40s", who ? "by " : "", who ?: "");
    AUTO_FREE char *escaped = text_escape(what);

    line->kind = LINE_CHANGE;
    line->what = format_destination(escaped, MAX_COLUMN_BYTES);
    line->why = text_escape(why);
}

static bool is_repeat(const struct line *line, const struct line *other)
{
    return line->kind == other->kind && line->kind != LINE_CHANGE && !other->is_granted &&
           line->is_incidental == other->is_incidental && strcmp(line->what, other->what) == 0 &&
           strcmp(line->why, other->why) == 0 && strcmp(line->program, other->program) == 0 &&
           string_equal(line->rule, other->rule);
}

static void insert(struct activity *activity, struct line *line, size_t limit)
{
    struct line *old = activity->lines;

    for (size_t depth = 0; old && !is_repeat(line, old); depth++)
        old = depth < FOLD_DEPTH ? old->next : NULL;
    if (old) {
        old->count += line->count;
        old->time_ns = MAX(old->time_ns, line->time_ns);
        line_release(TAKE(line, old));
        DL_DELETE(activity->lines, old);
    } else {
        activity->count++;
    }
    DL_PREPEND(activity->lines, line);
    activity_trim(activity, limit);
}

static struct line *line_new(const char *sandbox, const char *sandbox_id, const char *program)
{
    struct line *line = xcalloc(1, sizeof(*line));

    line->sandbox = text_escape(sandbox);
    line->sandbox_id = text_escape(sandbox_id);
    line->program = text_escape(program);
    return line_hold(line);
}

void activity_add(struct activity *activity, const char *sandbox, const json_t *event,
                  int64_t time_ns, size_t limit)
{
    struct line *line = line_new(sandbox, json_text(event, "sandbox_id"), json_text(event, "comm"));
    AUTO_FREE char *sentence = describe_ended_event(event);

    line->sentence = format_start(sentence, MAX_SENTENCE_BYTES);
    line->count = MAX(json_number_at(event, "count"), 1);
    line->time_ns = time_ns;
    if (json_has_text(event, "type", "decision")) {
        describe_decision(line, event);
    } else if (json_has_text(event, "type", "lost")) {
        line->kind = LINE_SKIPPED;
        line->what = xstrdup("events that the daemon did not log");
        line->why = xstrdup("");
    } else {
        describe_change(line, event);
    }
    insert(activity, line, limit);
}

void activity_add_skipped(struct activity *activity, const char *sandbox, const char *sandbox_id,
                          uint64_t count, size_t limit)
{
    struct line *line = line_new(sandbox, sandbox_id, NULL);

    line->kind = LINE_SKIPPED;
    line->what = xstrdup("events too fast to show");
    line->why = xstrdup("");
    line->sentence = xstrdup("They came too fast to show; 'egressctl events' has them.");
    line->count = count;
    line->time_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    insert(activity, line, limit);
}

void activity_trim(struct activity *activity, size_t limit)
{
    for (; activity->lines && activity->count > limit; activity->count--) {
        struct line *oldest = activity->lines->prev;

        activity->lines->prev = oldest->prev;
        *(oldest == activity->lines ? &activity->lines : &oldest->prev->next) = NULL;
        line_release(oldest);
    }
}
