/* Ends a sandbox when its cgroup is removed or its owner exits. */
#pragma once

#include "sandbox/sandbox.h"

int watch_open(struct sandboxes *all, struct error *error);
void watch_close(struct sandboxes *all);

/* Acts now on the removals that the loop has not come to yet. */
void watch_poll(struct sandboxes *all);

/* Ends every sandbox whose target is gone. */
void watch_check_all(struct sandboxes *all);

/* When `owner_started` is set already, a process that started at another time is not the owner. */
int watch_start(struct sandbox *sandbox, struct error *error);
void watch_stop(struct sandbox *sandbox);
