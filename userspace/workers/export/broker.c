#include "workers/export/broker.h"

#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/message.h"

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static int broker = -1;

void broker_open(int socket)
{
    broker = socket;
}

static void exchange(const struct message *call, struct message *reply)
{
    const struct message_limits limits = {.size = (size_t)64 << 20, .fd_count = 1};

    pthread_mutex_lock(&turn);
    if (message_send(broker, call) < 0 || message_receive(broker, limits, reply) < 0)
        _exit(EXIT_FAILURE);
    pthread_mutex_unlock(&turn);
}

static int get(const struct message *call)
{
    CLEANUP(message_clear) struct message reply = {0};

    exchange(call, &reply);
    if (reply.type)
        return -(int)reply.type;
    return reply.fd_count && reply.fds[0] >= 0 ? TAKE_FD(reply.fds[0]) : -EMFILE;
}

int broker_get(enum export_call call, uint32_t index)
{
    return get(MESSAGE_OF(call, index));
}

void broker_report(const struct sink_progress *progress)
{
    CLEANUP(message_clear) struct message reply = {0};

    exchange(MESSAGE_OF(EXPORT_PROGRESS, *progress), &reply);
}

static int open_events(const char *name)
{
    return get(&(struct message){.type = EXPORT_OPEN_EVENTS, .size = strlen(name), .data = name});
}

static void list_events(const char *prefix, struct pathlist *names)
{
    CLEANUP(message_clear) struct message reply = {0};

    (void)prefix;
    exchange(&(struct message){.type = EXPORT_LIST_EVENTS}, &reply);
    for (size_t at = 0; at < reply.size; at += strlen((const char *)reply.data + at) + 1)
        APPEND(names->paths, names->count, xstrdup((const char *)reply.data + at));
}

const struct eventreader_files broker_events = {open_events, list_events};
