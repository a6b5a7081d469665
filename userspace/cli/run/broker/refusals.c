#include "cli/run/broker/refusals.h"

#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "budget.h"
#include "events/record.h"
#include "events/text.h"

#define INTERVAL_NS (5 * NS_PER_MS)
#define BURST 200
/*
 * The workload's call waits for its report, but not for a frozen daemon: that finds the reports in
 * its socket when it runs again. The second applies from one that is unanswered to one that is.
 */
#define PATIENCE_MS 1000
#define STALLED_MS 5
/* After this, `why` tells what it knows. */
#define FLUSH_MS 3000

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct budget budget = {.interval_ns = INTERVAL_NS, .burst = BURST};
static bool is_stalled;
static bool *has_unconfirmed; /* in memory that the broker shares with the supervisor */

int refusals_open(struct error *error)
{
    void *shared =
        mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return error_errno(error, -errno, "cannot start the broker");
    has_unconfirmed = shared;
    return 0;
}

bool refusals_have_unconfirmed(void)
{
    return has_unconfirmed && *has_unconfirmed;
}

static int send_in_turn(struct api_call call)
{
    pthread_mutex_lock(&turn);
    while (!budget_spend(&budget, clock_ns(CLOCK_BOOTTIME)))
        nanosleep(&(struct timespec){.tv_nsec = INTERVAL_NS}, NULL);
    call.timeout_ms = call.timeout_ms ?: is_stalled ? STALLED_MS : PATIENCE_MS;

    const int result = api_call(&call, NULL, &(struct error){0});
    is_stalled = result == -ETIMEDOUT;
    pthread_mutex_unlock(&turn);
    return result;
}

static char *as_utf8(const char *text)
{
    AUTO_JSON json_t *json = text ? text_to_json(text) : NULL;

    return json ? xstrdup(json_string_value(json)) : NULL;
}

void refusals_report(const struct broker_context *context, const struct caller *caller,
                     const struct refusal *refusal)
{
    AUTO_FREE char *comm = NULL;
    char exe[PATH_MAX] = "";

    if (file_read_at(caller->directory, "comm", PATH_MAX, &comm, NULL) == 0)
        comm[strcspn(comm, "\n")] = '\0';

    const bool has_exe = readlinkat(caller->directory, "exe", exe, sizeof(exe) - 1) > 0;
    struct api_refusal body = {
        .reason = xstrdup(reason_name(refusal->reason)),
        .socket = as_utf8(refusal->socket),
        .comm = as_utf8(comm),
        .exe = as_utf8(has_exe ? exe : NULL),
        .pid = (uint32_t)caller->pid,
        .uid = context->user->uid,
        .count = 1,
        .is_incidental = refusal->is_incidental,
    };
    const struct api_call call = {"POST", "sandboxes/%s/refusals", context->sandbox_id,
                                  api_refusal_fields, .body = &body};

    if (send_in_turn(call) < 0 && !refusal->is_incidental)
        *has_unconfirmed = true;
    fields_clear(api_refusal_fields, &body);
}

void refusals_flush(void)
{
    send_in_turn((struct api_call){.method = "POST", "events/flush", .timeout_ms = FLUSH_MS});
}
