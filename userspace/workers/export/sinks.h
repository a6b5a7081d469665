/* Delivers the events file to the journal, syslog and OTLP, at least once and in order. */
#pragma once

#include <stddef.h>

#include "events/log.h"
#include "workers/export/settings.h"

#define SINK_COUNT 3

struct sinks;

struct sink_report {
    const char *name;
    uint64_t lag; /* the events that it has yet to deliver */
    uint64_t delivered, dropped, failures;
    bool is_failing;
};

/* A sink that has no cursor yet starts with the next event. */
struct sinks *sinks_open(const struct eventlog *log, const struct sink_settings *settings);

/* First gives the sinks that are working a moment to catch up. Takes NULL. */
void sinks_close(struct sinks *sinks);

/* Each sink that is on connects afresh, and goes on from its cursor. */
void sinks_configure(struct sinks *sinks, const struct sink_settings *settings);

/* Returns how many are on. */
size_t sinks_report(const struct sinks *sinks, struct sink_report reports[SINK_COUNT]);
