#include "workers/relay/asks.h"

#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "api/ask_messages.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/announce.h"
#include "workers/relay/control.h"
#include "workers/relay/gate.h"

#define MAX_BODY_BYTES ((size_t)128 << 20) /* of all that wait */

/* Clients that come and go must not fill the way to a daemon that has stalled. */
#define MAX_UNSENT_BYTES ((size_t)4 << 20)

struct ask {
    char id[REQUEST_ID_SIZE];
    struct message announcement;
    const char *body;
    size_t size;
    ask_done *done;
    void *context;

    struct event *due; /* at its expiry, or at once when it is answered */
    enum ask_end end;  /* how it will end then */
    struct ask *prev, *next;
};

static struct {
    struct ask *all;
    size_t count, body_bytes, announced_bytes;
} asks;

/* With none there, the next learns of what still waits and needs no more. */
static void tell_daemon(const struct message *message)
{
    if (!control_channel())
        return;
    message_channel_queue(control_channel(), message);
    message_channel_flush(control_channel());
}

static void finish(struct ask *ask, enum ask_end end)
{
    const struct relay_ask_note note = ask_note_of(ask->id, end);

    tell_daemon(MESSAGE_OF(RELAY_MESSAGE_ASK_END, note));
    DL_DELETE(asks.all, ask);
    asks.count--;
    asks.body_bytes -= ask->size;
    asks.announced_bytes -= ask->announcement.size;
    message_clear(&ask->announcement);
    event_free(ask->due);
    free(ask);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    static const char *const whys[ASK_ENDS] = {
        [ASK_END_REJECTED] = "the user has rejected this request. Do not retry it or look for "
                             "another way; ask the user what to do instead",
        [ASK_END_EXPIRED] = "no one approved this request in 15 minutes. Do not retry it until "
                            "the user is there to answer",
        [ASK_END_DETACHED] = "the sandbox ended before anyone approved this request",
    };
    const struct ask ended = *(struct ask *)context;

    (void)fd, (void)what;
    finish(context, ended.end);
    ended.done(ended.context, ended.end == ASK_END_RELEASED ? ASK_APPROVED : ASK_REFUSED,
               whys[ended.end]);
}

static void announce_all(void)
{
    for (const struct ask *ask = asks.all; ask; ask = ask->next)
        tell_daemon(&ask->announcement);
}

struct ask *ask_start(const struct ask_subject *subject, ask_done *done, void *context,
                      const char **why)
{
    *why = "too many requests wait for the user's approval already. Send no more until those are "
           "answered";
    if (asks.count == ASKS_MAX || asks.body_bytes + subject->size > MAX_BODY_BYTES ||
        (control_channel() && message_channel_unsent(control_channel()) > MAX_UNSENT_BYTES))
        return NULL;

    CLEANUP(message_clear) struct message announcement = announce(subject);

    if (announcement.size > RELAY_BATCH_MAX)
        *why = "its head is too large to show to the user";
    if (announcement.size > MIN(RELAY_BATCH_MAX, ASKS_MAX_ANNOUNCED_BYTES - asks.announced_bytes))
        return NULL;

    AUTO_FREE struct ask *ask = xcalloc(1, sizeof(*ask));

    *ask = (struct ask){.body = subject->body ?: "",
                        .size = subject->size,
                        .done = done,
                        .context = context,
                        .due = evtimer_new(gate_loop(), on_due, ask),
                        .end = ASK_END_EXPIRED};
    if (!ask->due)
        return NULL;
    evtimer_add(ask->due, &(struct timeval){.tv_sec = ASK_LIFETIME_SECONDS});
    announcement_id(&announcement, ask->id);
    asks.count++;
    asks.body_bytes += ask->size;
    asks.announced_bytes += announcement.size;
    ask->announcement = TAKE(announcement, (struct message){0});
    DL_APPEND(asks.all, ask);
    control_on_daemon(announce_all);
    tell_daemon(&ask->announcement);
    return TAKE_PTR(ask);
}

const char *ask_id(const struct ask *ask)
{
    return ask->id;
}

void ask_cancel(struct ask *ask)
{
    if (ask)
        finish(ask, ASK_END_LEFT);
}

void ask_settle(struct ask *ask, bool is_allowed)
{
    if (ask)
        finish(ask, is_allowed ? ASK_END_ALLOWED : ASK_END_DENIED);
}

/* The first answer stands. */
static void end_soon(struct ask *ask, enum ask_end end)
{
    if (ask->end != ASK_END_EXPIRED)
        return;
    ask->end = end;
    evtimer_add(ask->due, &(struct timeval){0});
}

void asks_refuse_all(void)
{
    for (struct ask *ask = asks.all; ask; ask = ask->next)
        end_soon(ask, ASK_END_DETACHED);
}

static void send_page(const struct ask *ask, uint64_t offset)
{
    const struct relay_ask_note note = ask_note_of(ask->id, offset);
    const size_t from = MIN(offset, ask->size), size = MIN(ask->size - from, ASK_PAGE_BYTES);
    AUTO_FREE char *payload = xreallocarray(NULL, 1, sizeof(note) + size);

    memcpy(mempcpy(payload, &note, sizeof(note)), ask->body + from, size);
    tell_daemon(&(struct message){
        .type = RELAY_MESSAGE_BODY, .size = sizeof(note) + size, .data = payload});
}

int asks_receive(const struct message *message)
{
    struct relay_reader reader = relay_reader_of(message);
    const struct relay_ask_note *note = ask_note_read(&reader);
    struct ask *ask = asks.all;

    if (!note)
        return -EBADMSG;
    while (ask && strcmp(ask->id, note->id) != 0)
        ask = ask->next;

    /* If it is gone, the news of that is on its way. */
    if (ask && message->type == RELAY_MESSAGE_ANSWER)
        end_soon(ask, note->value == 1 ? ASK_END_RELEASED : ASK_END_REJECTED);
    else if (ask)
        send_page(ask, note->value);
    return 0;
}
