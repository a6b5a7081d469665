/* The index of a policy's request rules: by name, then by port, then by path. */
#pragma once

#include "policy/name_index.h"

/* Roots in the forest, or 0. Each value is a rule's number. */
struct site_rules {
    uint32_t every_path; /* under one verbatim key, so that they need no look at the path */
    uint32_t some_paths;
};

/* The request rules with one name, in one form, and one port. */
struct site {
    uint16_t port;
    bool has_exact;
    bool has_limit_on_path; /* a cap or a zone for only some paths */
    bool has_call;
    unsigned restricted_verbs;     /* the classes of all in `restricting` */
    const struct rule *denial;     /* one of those that deny or ask, or NULL */
    struct site_rules allowing;    /* those that allow or ask */
    struct site_rules restricting; /* those that deny, ask, or have a cap or a zone; lenient */
    uint32_t denied_verbs; /* like `every_path`: one that denies or asks for each list of verbs */
    uint32_t endpoints;    /* those with `query` or `call`; lenient */
};

struct site_index {
    struct site *sites; /* those of one name are together, by port */
    size_t site_count;
    struct name_index names; /* one rule for each name */
    struct path_forest paths;
    size_t denial_count; /* with those that ask */

    /*
     * The name rules that those imply which allow or ask: a few for each site, however many URLs it
     * has. They borrow their texts and their ports.
     */
    struct rule *implied;
    size_t implied_count;
    struct name_index implied_names;
    struct port_span **spans;
    size_t span_count;
};

/* The index points into `rules`. */
void sites_build(struct site_index *index, struct rule *rules, size_t count);
void sites_clear(struct site_index *index);

/* The site with this port, of a rule that `names` gave, or NULL. */
const struct site *sites_find(const struct site_index *index, const struct rule *named,
                              uint16_t port);

/* Visits the rules under `every_path` or `denied_verbs`. */
void sites_visit_list(const struct site_index *index, uint32_t list, path_visitor *visit,
                      void *context);

/* Adds each port on which a request rule, or only one that denies or asks, covers the name. */
void sites_append_ports(const struct site_index *index, const char *name, bool only_denials,
                        struct portmap *ports);
