/* daemon.conf. docs/settings.md describes it. */
#pragma once

#include <stddef.h>

#include "api/export_messages.h"
#include "base/error.h"
#include "daemon/limits.h"

struct sink_settings {
    bool journal;

    struct socket_target syslog;
    int syslog_facility; /* as in <syslog.h> */

    const char *otlp_endpoint;
    const char *otlp_headers[OTLP_MAX_HEADERS + 1]; /* up to a NULL */
    const char *otlp_files[OTLP_FILE_COUNT];
    uint64_t otlp_batch;
    uint64_t otlp_timeout_ns;
};

struct config {
    uint64_t rotate_bytes;
    uint64_t keep_files; /* of the rotated ones; 0 for no limit */
    uint64_t keep_ns;    /* 0 for no limit */
    struct sandbox_limits limits;
    struct member_limits member_limits;
    const char *ceiling; /* of members' sandboxes; NULL for none */
    struct sink_settings sinks;
    struct socket_target metrics;
    const char *proxy, *no_proxy; /* for sandboxes that name no proxy; NULL for none */

    char **faults; /* each is "FILE:LINE: what is wrong", safe to show */
    size_t fault_count;
    char *text;    /* what the strings above point into */
    char **values; /* or into these, the files that hold a value */
    size_t value_count;
};

/*
 * Always fills `config`. A missing file means the defaults. With faults it returns -EINVAL: the
 * other lines apply, and retention is lifted, so that a typo deletes no events. What the file
 * $EGRESSCTL_SETTINGS sets wins over `path`.
 */
int config_load(const char *path, struct config *config);

void config_clear(struct config *config);
