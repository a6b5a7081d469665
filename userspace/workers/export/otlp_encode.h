/* Events as OpenTelemetry log records. */
#pragma once

#include "workers/export/sink.h"

/* An ExportLogsServiceRequest in OTLP's JSON, or NULL with no memory. The caller frees it. */
char *otlp_encode(const struct sink_event *events, size_t count);
