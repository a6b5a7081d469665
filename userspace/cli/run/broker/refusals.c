#include "cli/run/broker/refusals.h"

#include <limits.h>
#include <pthread.h>

#include "api/client.h"
#include "base/clock.h"
#include "base/file.h"
#include "budget.h"
#include "events/record.h"
#include "events/text.h"

#define INTERVAL_NS (5 * NS_PER_MS)
#define BURST 200

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct budget budget = {.interval_ns = INTERVAL_NS, .burst = BURST};

/* Takes over `request`. */
static void send_in_turn(json_t *request)
{
    AUTO_JSON json_t *owned = request;
    AUTO_JSON json_t *result = NULL;

    pthread_mutex_lock(&turn);
    while (!budget_spend(&budget, clock_ns(CLOCK_BOOTTIME)))
        nanosleep(&(struct timespec){.tv_nsec = INTERVAL_NS}, NULL);
    client_call(owned, &result, &(struct error){0});
    pthread_mutex_unlock(&turn);
}

void refusals_report(const struct broker_context *context, const struct caller *caller,
                     const struct refusal *refusal)
{
    AUTO_FREE char *comm = NULL;
    char exe[PATH_MAX] = "";

    if (file_read_at(caller->directory, "comm", PATH_MAX, &comm, NULL) == 0)
        comm[strcspn(comm, "\n")] = '\0';

    const bool has_exe = readlinkat(caller->directory, "exe", exe, sizeof(exe) - 1) > 0;

    send_in_turn(json_pack("{s:s, s:s, s:s, s:o, s:i, s:I, s:o*, s:o*, s:b}", "command", "refusal",
                           "name", context->sandbox_id, "reason", reason_name(refusal->reason),
                           "socket", text_to_json(refusal->socket), "pid", caller->pid, "uid",
                           (json_int_t)context->user->uid, "comm", comm ? text_to_json(comm) : NULL,
                           "exe", has_exe ? text_to_json(exe) : NULL, "incidental",
                           refusal->is_incidental));
}

void refusals_flush(void)
{
    send_in_turn(json_pack("{s:s}", "command", "flush"));
}
