/* The daemon's end of the control socket. */
#pragma once

#include "daemon/requests.h"

struct control;

/* Listens at once, so that commands can queue. `services` is first read when the loop runs. */
int control_open(struct event_base *loop, const struct services *services, struct control **out,
                 struct error *error);
void control_close(struct control *control);
