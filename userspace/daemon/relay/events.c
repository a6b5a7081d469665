#include "daemon/relay/events.h"

#include <sys/param.h>

#include "base/clock.h"
#include "budget.h"
#include "daemon/intake/intake.h"

/* A longer one costs more of the rate, or long URLs would push other sandboxes out of the files. */
#define BYTES_PER_EVENT 1024

static uint64_t counted(const struct sandbox_slot *slot)
{
    return __atomic_load_n(&slot->relay_counted, __ATOMIC_SEQ_CST);
}

int relay_events_take(struct sandbox *sandbox, struct relay_budgets *budgets,
                      const struct message *message)
{
    struct sandbox_slot *slot = sandbox->slot.pinned;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    for (struct relay_reader reader = relay_reader_of(message); reader.next < reader.end;) {
        const char *texts[EVENT_TEXTS];
        const struct relay_event *event = relay_read_event(&reader, texts);

        if (!event)
            return -EBADMSG;

        /* By its own time, so that what waited for a daemon does not count as one burst. */
        __u64 *budget = event->verdict == VERDICT_ALLOW ? &budgets->allowed : &budgets->denied;
        const uint64_t at = MIN(MAX(event->time_ns, *budget), now);

        slot->relay_reported++;
        if (!budget_spend_from(budget, slot->denial_budget.interval_ns, slot->denial_budget.burst,
                               at)) {
            intake_lose(sandbox, 1);
            continue;
        }
        *budget += (uint64_t)(reader.next - (const char *)event) / BYTES_PER_EVENT *
                   slot->denial_budget.interval_ns;
        intake_request(sandbox, event, texts);
    }
    return 0;
}

void relay_events_expect(struct sandbox *sandbox, uint64_t sent)
{
    struct sandbox_slot *slot = sandbox->slot.pinned;

    sent = MIN(sent, counted(slot));
    if (sent > slot->relay_reported)
        intake_lose(sandbox, sent - TAKE(slot->relay_reported, sent));
}

void relay_events_end(struct sandbox *sandbox)
{
    relay_events_expect(sandbox, UINT64_MAX);
    sandbox->slot.pinned->relay_counted = sandbox->slot.pinned->relay_reported = 0;
}
