/* Turns the decisions of the kernel and the resolver into records, and counts them by rule. */
#pragma once

#include "datapath/sockets.h"
#include "sandbox/sandbox.h"

/* The start of an event's record. The caller may add its time, count, name and `exe`. */
struct record decisions_record_of(const struct kernel_event *event);
void decisions_report_attempt(struct sandbox *sandbox, struct record *record,
                              const struct kernel_event *event);

/* The kernel counts its own decisions. This adds one that it did not make to the same counters. */
void decisions_count(const struct sandbox *sandbox, const struct record *record);

void decisions_report_lookup(struct sandbox *sandbox, struct record *record, size_t rule);
void decisions_report_cut(struct sandbox *sandbox, const struct open_socket *socket,
                          const struct destination *to, enum reason reason);

/* How many logged decisions the rule with this text has made since the daemon started. */
uint64_t decisions_by_rule(const struct sandbox *sandbox, const char *rule);
void decisions_forget(struct sandbox *sandbox);
