/* What the daemon has said of the company's proxy. gate_find_proxy() is answered from here. */
#pragma once

#include "api/relay_messages.h"

/* `texts` are those of a RELAY_MESSAGE_SETUP. */
void proxies_configure(const struct relay_setup *setup, const char *const *texts);

void proxies_add_stand_in(const struct address *address, const char *name);
