/* Finds the name rules that match a name, in time that does not grow with their number. */
#pragma once

#include "policy/rule.h"

struct name_index {
    struct name_entry *entries;        /* one for each rule */
    const struct name_entry **buckets; /* sized once, since rehashing would dominate a large load */
    size_t bucket_count;
    struct glob_shape *shapes; /* distinct */
    size_t shape_count;
};

typedef void rule_visitor(const struct rule *rule, void *context);

/* Of the rules of one kind. The index points into `rules`. */
void name_index_build(struct name_index *index, const struct rule *rules, size_t count,
                      enum rule_kind kind);
void name_index_clear(struct name_index *index);

/* Visits the rules for one suffix of a name. `scope` is SCOPE_SELF for the whole name. */
void name_index_visit_suffix(const struct name_index *index, const char *suffix,
                             enum name_scope scope, rule_visitor *visit, void *context);

/* Visits the rules for the name itself, and then those for each shorter suffix. */
void name_index_visit(const struct name_index *index, const char *name, rule_visitor *visit,
                      void *context);
