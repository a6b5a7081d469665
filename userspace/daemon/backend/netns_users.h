/* The kernel neither shows a namespace's reference count nor reports a change, so this looks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a process is in it, or it is mounted, at some moment after `since_ns`. For a task. */
bool netns_has_users(uint64_t inode, uint64_t since_ns);
