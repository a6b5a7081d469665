/* One sandbox's lookup decisions on their way to the log: folded, limited in rate, all counted. */
#pragma once

#include "base/resolv_conf.h"
#include "daemon/lookups/known_names.h"
#include "daemon/lookups/lookups.h"

/* The distinct decisions that are logged by name at one time. The rest are counted without one. */
#define LOOKUP_REPORTS_MAX 128

/* Why a refusal is no sign of a missing rule. Events carry it as "incidental". */
enum lookup_incidental {
    LOOKUP_DELIBERATE,
    LOOKUP_SEARCH_SUFFIX,
    LOOKUP_REVERSE,
    LOOKUP_QUERY_TYPE,
    LOOKUP_SPARE_ADDRESS,
};

struct lookup_report {
    enum verdict verdict;
    enum reason reason;
    size_t rule;
    const char *name; /* may be empty */
    uint16_t type;
    uint16_t merged; /* how many more lookups it counts for */
    const struct address *address;
    enum lookup_incidental incidental;
    char request_id[REQUEST_ID_SIZE];
};

static inline struct lookup_report lookup_report_denial(const struct dns_question *question,
                                                        enum reason reason)
{
    return (struct lookup_report){.verdict = VERDICT_DENY,
                                  .reason = reason,
                                  .rule = POLICY_NO_RULE,
                                  .name = question->name,
                                  .type = question->type,
                                  .merged = question->merged};
}

struct lookup_reports {
    const struct lookups_owner *owner;
    struct event_base *loop;
    const struct dns_resolv_conf *search[2]; /* the host's and the workload's */

    struct event *timer; /* exists while there are entries */
    struct lookup_entry *entries;
    size_t count;
    struct known_name *known; /* the allowed names that were reported */
};

/* Reports a refusal, or an allowed name if it is new. */
void lookup_reports_add(struct lookup_reports *reports, const struct lookup_report *report);

/* Says how far the lookup of an allowed name has come. Types other than A and AAAA do not count. */
void lookup_reports_note_yield(struct lookup_reports *reports, const char *name, uint16_t type,
                               enum lookup_yield yield);

/* Reports an address that was left out of an answer: as incidental, if the name has a usable one.
 */
void lookup_reports_add_withheld(struct lookup_reports *reports, struct lookup_report report);

/* Reports a denied name, in the light of the search domains and of what `policy` allows. */
void lookup_reports_add_denied(struct lookup_reports *reports, struct lookup_report report,
                               const struct policy *policy);

/* Whether the name is another one with a search domain added. */
bool lookup_reports_is_expansion(const struct lookup_reports *reports, const char *name);

/* Logs what is pending and forgets everything. */
void lookup_reports_reset(struct lookup_reports *reports);
