/* Who may use the API: root, outside every sandbox. */
#pragma once

#include "base/error.h"
#include "events/record.h"

/* Returns -EACCES for anyone else. The caller frees the `comm` of `peer`. */
int peer_admit(int connection, struct actor *peer, struct error *error);
