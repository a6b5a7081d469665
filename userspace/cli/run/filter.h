/* The system calls that the workload may not make, or only through the broker. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Whether the workload may create sockets of this family: IP, or one that stays on the machine. */
bool filter_allows_family(int family);

struct filter {
    struct sock_filter *code;
    unsigned short length;
    bool is_brokered;
};

/* Without a broker, the calls that would need it pass, but for a forbidden family and io_uring. */
int filter_compile(bool is_brokered, struct filter *filter, struct error *error);
void filter_clear(struct filter *filter);

/*
 * Filters the calling process and all that it starts. Returns a negative errno, or for a brokered
 * filter the listener: the calls that need the broker wait for whoever reads it.
 */
int filter_install(const struct filter *filter);

/* A process can be under only one listener, and WSL and LXC may have put it under theirs. */
bool filter_is_listener_taken(void);
