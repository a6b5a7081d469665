/* Turns the decisions of the kernel and the resolver into records, and counts them by rule. */
#pragma once

#include "daemon/sandbox.h"

/* The start of an event's record. The caller may add its time, count, name and `exe`. */
struct record decisions_record_of(const struct kernel_event *event);
void decisions_report_attempt(struct sandbox *sandbox, struct record *record,
                              const struct kernel_event *event);

/*
 * A decision of the relay's, which the kernel has counted. It has its own hint and `rule`, the text
 * of one or NULL, unless the verdict was the kernel's.
 */
void decisions_report_request(struct sandbox *sandbox, struct record *record,
                              const struct process *process, bool by_kernel, const char *rule);

/* The kernel counts its own decisions. This adds one that it did not make to the same counters. */
void decisions_count(const struct sandbox *sandbox, const struct record *record);

void decisions_report_lookup(struct sandbox *sandbox, struct record *record, size_t rule);

/* Ends the connections that the kernel has not allowed since then, and logs each. For a task. */
int decisions_cut_connections(struct sandbox *sandbox, uint64_t since_ns);

/* How many logged decisions a rule has made since the daemon started. */
struct rule_count {
    char *rule;
    uint64_t count;
    UT_hash_handle hh;
};

uint64_t decisions_by_rule(const struct sandbox *sandbox, const char *rule);
void decisions_forget(struct sandbox *sandbox);
