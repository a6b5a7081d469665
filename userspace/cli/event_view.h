/* Events, printed for people. */
#pragma once

#include "base/json.h"

bool event_view_wants_colour(void);

/* One line. `egressctl` is as describe_event_with() takes it. */
void event_view_print(const json_t *event, const char *egressctl, bool in_colour);

/* Of the groups that summary_add() made. Returns the exit status. */
int event_view_print_summary(json_t *groups, bool as_json);
