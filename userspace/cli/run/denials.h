/* One sandbox's distinct denials and requests, and what has become of each. */
#pragma once

#include <stdint.h>
#include <uthash.h>

#include "base/json.h"

enum denial_state {
    DENIAL_DENIED,
    DENIAL_WAITING,
    DENIAL_APPROVED,
    DENIAL_OUTDATED, /* the rules have changed since */
    DENIAL_AUDITED,
};

struct denial {
    char *identity;
    json_t *event; /* the first in its present state */
    enum denial_state state;
    json_int_t count;
    uint64_t news;   /* when it last happened or was answered, in the order of `denials.news` */
    bool is_quiet;   /* the policy says so */
    bool is_surplus; /* a request to a site that has had its share of the terminal */
    bool is_printed; /* in its present state */
    bool is_signalled;
    bool is_told; /* `why --new` has shown it since its last news */
    UT_hash_handle hh;
};

/* Starts zeroed. */
struct denials {
    struct denial *all; /* in the order of their first events */
    uint64_t news;
    json_int_t unlisted; /* lost, or past the limit */

    /* For each site, how many distinct requests are listed, and how many came after those. */
    json_t *listed, *surplus;
    size_t surplus_kept;
};

/* Takes any event of the sandbox's. */
void denials_take(struct denials *denials, json_t *event);
void denials_clear(struct denials *denials);
