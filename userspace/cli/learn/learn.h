/* Makes the smallest policy under which a workload could repeat what its events record. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/json.h"

/* Why a rule is printed as a comment. */
enum learn_doubt {
    LEARN_SURE,
    LEARN_PRIVATE,
    LEARN_FORBIDDEN,
    LEARN_DENIED,
    LEARN_QUIC,
    LEARN_NO_REQUEST,
    LEARN_UNUSED,
    LEARN_DOUBT_COUNT,
};

/* All that went to one destination with the same options and the same doubt. */
struct learn_use {
    char *destination;
    unsigned flags; /* of a rule */
    enum learn_doubt doubt;
    json_t *ports;    /* a set of "tcp 443" and the like */
    json_t *verbs;    /* a set, in place of ports, if the destination is a URL */
    json_t *programs; /* a set of escaped names */
};

/* All zeros is empty. */
struct learn {
    struct learn_use *uses;
    size_t use_count;
    json_t *index;     /* from a use's identity to its place in `uses` */
    json_t *connected; /* the set of names that a connection was attributed to */
    json_t *shared;    /* for each name, the connections that it may have been the subject of */
    json_t *lookups;   /* for each name, its verdict */
    json_t *grants;    /* see grants.h */
    json_t *requests;  /* see requests.h */
    json_t *inspected; /* for each "NAME tcp PORT" that was, whether a request was seen */
    uint64_t lost;
};

void learn_add(struct learn *learn, const json_t *event);

/* Settles the names that no connection was attributed to. Call it after the last learn_add(). */
void learn_finish(struct learn *learn);

/*
 * An array of {"rule", "programs"}, with "doubt" where a person must confirm the rule, in the order
 * of the policy.
 */
json_t *learn_rules(const struct learn *learn);

void learn_print(const json_t *rules, FILE *out);

void learn_clear(struct learn *learn);
