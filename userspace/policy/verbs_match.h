/* Whether the verbs of a rule, with its branches or tools, match what a request does. */
#pragma once

#include "policy/content.h"
#include "policy/portmap.h"
#include "policy/request_pattern.h"
#include "policy/verbs.h"

/* Bits of enum verb_class. */
struct verb_set {
    unsigned known;
    unsigned unread; /* only the body could tell, and that has not been read or cannot be */
};

/* What a request does. A push is judged once for each of its refs. */
struct act {
    struct method method;
    struct verb_set is;     /* to every server. `query` and `call` leave the path to the rule. */
    struct verb_set may_be; /* to some server */
    struct verb_set names;  /* whose `branch` or `tool` it may meet, whatever their names */
    const struct ref_update *ref; /* or NULL */
    const char *tool;             /* or NULL */
    bool has_query, has_push_options;
    bool is_preliminary; /* a step of a push that changes nothing */
};

/* What of a request the rule's path was found to match. Git's requests have both. */
enum place {
    AT_PATH = 1 << 0,
    AT_REPOSITORY = 1 << 1,
    AT_BOTH = AT_PATH | AT_REPOSITORY,
};

/* A rule that restricts must also catch what a lenient server would take for its verb. */
enum verbs_use {
    VERBS_ALLOW,
    VERBS_LIMIT, /* for a cap or a zone */
    VERBS_ASK,
    VERBS_DENY,
};

enum fit {
    FIT_NO,
    FIT_UNREAD,
    FIT_YES,
};

enum verbs_use verbs_use_of(enum action action);

enum fit verbs_match(const struct request_pattern *pattern, enum verbs_use use,
                     const struct act *act, enum place place);

/* Whether `wider`, whose path takes in that of `own`, matches every request that `own` does. */
bool verbs_cover(const struct request_pattern *wider, enum verbs_use wider_use,
                 const struct request_pattern *own, enum verbs_use use);

/* False only if no request is allowed by both, whatever their paths. */
bool verbs_meet(const struct request_pattern *a, const struct request_pattern *b);
