#include "workers/export/sinks.h"

#include <poll.h>

#include "base/alloc.h"
#include "workers/export/courier.h"

/* Short, since lookups fail from here until the next daemon starts. */
#define CATCH_UP_MS 2000
#define CATCH_UP_STEP_MS 10

static const struct sink_type *const types[SINK_COUNT] = {&sink_journal, &sink_syslog, &sink_otlp};

struct sinks {
    const struct eventlog *log;
    struct courier *couriers[SINK_COUNT]; /* NULL until that sink is first on */
};

struct sinks *sinks_open(const struct eventlog *log, const struct sink_settings *settings)
{
    struct sinks *sinks = xcalloc(1, sizeof(*sinks));

    sinks->log = log;
    sinks_configure(sinks, settings);
    return sinks;
}

static bool is_catching_up(const struct sinks *sinks)
{
    struct sink_report reports[SINK_COUNT];
    const size_t count = sinks_report(sinks, reports);

    for (size_t i = 0; i < count; i++)
        if (reports[i].lag && !reports[i].is_failing)
            return true;
    return false;
}

void sinks_close(struct sinks *sinks)
{
    if (!sinks)
        return;
    for (int waited = 0; waited < CATCH_UP_MS && is_catching_up(sinks); waited += CATCH_UP_STEP_MS)
        poll(NULL, 0, CATCH_UP_STEP_MS);
    for (size_t i = 0; i < SINK_COUNT; i++)
        courier_close(sinks->couriers[i]);
    free(sinks);
}

void sinks_configure(struct sinks *sinks, const struct sink_settings *settings)
{
    for (size_t i = 0; i < SINK_COUNT; i++) {
        struct sink *sink = types[i]->open(settings);

        if (sink && !sinks->couriers[i])
            sinks->couriers[i] = courier_open(types[i], eventlog_seq(sinks->log));
        if (sinks->couriers[i])
            courier_assign(sinks->couriers[i], sink);
        else if (sink)
            types[i]->close(sink);
    }
}

size_t sinks_report(const struct sinks *sinks, struct sink_report reports[SINK_COUNT])
{
    size_t count = 0;

    for (size_t i = 0; i < SINK_COUNT; i++)
        if (sinks->couriers[i])
            count += courier_report(sinks->couriers[i], eventlog_seq(sinks->log), &reports[count]);
    return count;
}
