/* Finds the name rules that match a name, without trying those that do not. */
#pragma once

#include "policy/rule.h"

struct name_index {
    struct name_entry *entries;        /* one for each rule */
    const struct name_entry **buckets; /* sized once, since rehashing would dominate a large load */
    size_t bucket_count;
    size_t count;   /* 0 also in a zeroed index */
    bool has_below; /* some rule is for the names below its own */
    struct glob_list {
        const struct rule **rules; /* with * or ? in their names, sorted by name */
        size_t count;
    } self, below; /* by scope */
};

/* Of a group, only the first rule is visited. */
typedef void rule_visitor(const struct rule *rule, void *context);

/* Of the rules of one kind. The index points into `rules`. */
void name_index_build(struct name_index *index, const struct rule *rules, size_t count,
                      enum rule_kind kind);
void name_index_build_of(struct name_index *index, const struct rule *const *rules, size_t count);
void name_index_clear(struct name_index *index);

/*
 * Visits the rules for the name itself, and then those for each shorter suffix. For each, plain
 * names come before globs. `more` is a second index to search, or NULL.
 */
void name_index_visit(const struct name_index *index, const struct name_index *more,
                      const char *name, rule_visitor *visit, void *context);

/* Visits the rules that match one of the names of `rule`, among them all that match every one. */
void name_index_visit_like(const struct name_index *index, const struct name_index *more,
                           const struct rule *rule, rule_visitor *visit, void *context);
