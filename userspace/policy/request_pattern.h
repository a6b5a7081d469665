/* What a request rule has beside its name: the verbs, and the rest of its URL. */
#pragma once

#include "policy/path_tree.h"

#define EVERY_PATH "/**"

/* One allocation. */
struct request_pattern {
    const char *path; /* as url_encode() spells it; with the query if `is_exact` */
    uint16_t port;
    bool is_tls, is_exact;
    bool is_ambiguous; /* the path has more than one reading, as with %2F or ; */

    /* Set when the policy is sealed. */
    uint32_t first_site, site_count; /* of its name, in the one rule that is indexed for that */
    uint64_t zone, meter;

    char verbs[];
};

struct request_pattern *request_pattern_new(const char *verbs, const char *path);

/* With other verbs, unless those are NULL. */
struct request_pattern *request_pattern_copy(const struct request_pattern *pattern,
                                             const char *verbs);

bool request_pattern_has_every_path(const struct request_pattern *pattern);

/* For a tree that is not lenient. */
struct path_key request_pattern_key(const struct request_pattern *pattern);

/* "VERBS URL", and "exact" if it is. The caller frees it. */
char *request_pattern_format(const struct request_pattern *pattern, const char *host);
