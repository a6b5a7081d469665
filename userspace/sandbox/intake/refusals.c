/* The refusals that `run` makes itself, of sockets that no IP hook sees. */
#include <limits.h>

#include "base/clock.h"
#include "budget.h"
#include "sandbox/intake/decisions.h"
#include "sandbox/intake/intake.h"

static bool fits_32_bits(json_int_t number)
{
    return number >= 0 && number <= UINT32_MAX;
}

static bool fits_a_path(const char *text)
{
    return !text || strlen(text) < PATH_MAX;
}

static int parse_reason(const char *name, enum reason *reason, struct error *error)
{
    for (*reason = REASON_UNIX_SOCKET; *reason <= REASON_SOCKET_FAMILY; ++*reason)
        if (strcmp(name, reason_name(*reason)) == 0)
            return 0;
    return error_set(error, -EINVAL, "bad refusal: the reason is unix-socket or socket-family");
}

/* The record then points into the request. */
static int parse_refusal(const json_t *request, struct record *record, int *is_incidental,
                         struct error *error)
{
    json_int_t pid = 0, uid = 0, count = 1;
    const char *reason;
    json_error_t fault;

    if (json_unpack_ex((json_t *)request, &fault, 0, "{s:s, s?s, s?I, s?I, s?s, s?s, s?I, s?b}",
                       "reason", &reason, "socket", &record->socket, "pid", &pid, "uid", &uid,
                       "comm", &record->comm, "exe", &record->exe, "count", &count, "incidental",
                       is_incidental) < 0)
        return error_set(error, -EINVAL, "bad refusal: %s", fault.text);
    if (!fits_32_bits(pid) || !fits_32_bits(uid) || !fits_32_bits(count) || count == 0)
        return error_set(error, -EINVAL, "bad refusal: a number is out of range");
    if (!fits_a_path(record->socket) || !fits_a_path(record->comm) || !fits_a_path(record->exe))
        return error_set(error, -EINVAL, "bad refusal: a text is too long");
    record->pid = (uint32_t)pid;
    record->uid = (uint32_t)uid;
    record->count = (uint64_t)count;
    if (!pid)
        record->exe = NULL;
    return parse_reason(reason, &record->reason, error);
}

int sandbox_report_refusal(struct sandbox *sandbox, const json_t *request, struct error *error)
{
    struct record record = {.verdict = VERDICT_DENY, .layer = LAYER_CONNECT};
    int is_incidental = false;
    const int result = parse_refusal(request, &record, &is_incidental, error);

    if (result < 0)
        return result;

    record.incidental = is_incidental ? "local-service" : NULL;
    decisions_count(sandbox, &record);
    if (budget_spend(&sandbox->slot->denial_budget, clock_ns(CLOCK_BOOTTIME)))
        sandbox_log(sandbox, &record);
    else
        intake_count_lost(sandbox, record.count);
    return 0;
}
