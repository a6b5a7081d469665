/* A request that is being judged, and what has been worked out about it. */
#pragma once

#include "policy/git_path.h"
#include "policy/readings.h"
#include "policy/request.h"
#include "policy/verbs_match.h"

/* Must not move. */
struct subject {
    const struct policy_request *request;
    size_t path_length;
    const char *query;
    bool is_any_path;
    struct readings readings; /* found at first need */

    struct act act;        /* its `may_be` and `names` are whole after subject_doubt() */
    enum git_endpoint git; /* if every server takes it for this request of git's */
    bool is_doubted;
    unsigned git_formats; /* after subject_doubt(): the BODY_BIT() of each that it looks like */
};

/* `query` is what follows the "?" of its path, if any. */
struct method subject_method(const struct policy_request *request, const char *query);

void subject_start(struct subject *subject, const struct policy_request *request);
void subject_clear(struct subject *subject);

const struct readings *subject_readings(struct subject *subject);

/* Works out what a lenient server could take the request for, which only restrictions need. */
void subject_doubt(struct subject *subject);

/* Whether its body was read as this. */
bool subject_has(const struct subject *subject, enum body_format format);
