/* The handlers of the audit trail. */
#pragma once

#include "daemon/api/call.h"

call_handler api_stream_events, api_flush_events;

/* Wakes the streams that follow the trail. With `is_last`, they end. */
void api_events_written(bool is_last);
