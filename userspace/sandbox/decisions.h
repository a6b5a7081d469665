/* Turns the decisions of the kernel and the resolver into records, and counts them by rule. */
#pragma once

#include "kernel/sockets.h"
#include "sandbox/sandbox.h"

int decisions_open(struct sandboxes *all, struct error *error);
void decisions_close(struct sandboxes *all);

/* Logs all that the kernel has decided for this sandbox so far. */
void decisions_drain(struct sandbox *sandbox);

void decisions_report_lookup(struct sandbox *sandbox, struct record *record, size_t rule);
void decisions_report_cut(struct sandbox *sandbox, const struct open_socket *socket,
                          const struct destination *to, enum reason reason);

/* How many logged decisions the rule with this text has made since the daemon started. */
uint64_t decisions_by_rule(const struct sandbox *sandbox, const char *rule);
void decisions_forget(struct sandbox *sandbox);
