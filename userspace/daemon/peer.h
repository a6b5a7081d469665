/* Who may use the control socket: root, outside every sandbox. */
#pragma once

#include "sandbox/sandboxes.h"

/* Returns -EPERM for anyone else. `peer` becomes {"uid", "pid", "comm"}. */
int peer_admit(const struct sandboxes *sandboxes, int connection, json_t **peer,
               struct error *error);
