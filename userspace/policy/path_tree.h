/* Finds the patterns that match a path, without trying those that do not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Holds any number of trees, each known by its root, which is never 0. Starts zeroed. */
struct path_forest {
    struct path_node *nodes;
    size_t node_count;
    struct path_slot *slots; /* a hash table of the edges */
    size_t slot_count;
    struct path_value *values;
    size_t value_count;
    char *text; /* of the edges */
    size_t text_size, text_room;
};

/* Segments are compared with their escapes decoded. */
struct path_key {
    const char *path; /* starts with a slash */
    size_t length;
    const char *query; /* after the "?"; NULL in a pattern that takes any */
    bool has_wildcards;
    bool is_lenient; /* without regard to letter case or a final slash; the same for a whole tree */
    bool is_verbatim; /* `path` is one text, which is neither split nor decoded */
};

uint32_t path_tree_new(struct path_forest *forest);
void path_tree_add(struct path_forest *forest, uint32_t root, const struct path_key *pattern,
                   uint32_t value);
void path_forest_clear(struct path_forest *forest);

typedef void path_visitor(uint32_t value, void *context);

/*
 * Visits the value of each pattern that matches, perhaps twice. For a key with wildcards, those are
 * patterns that match all that it does. The root may be 0.
 */
void path_tree_visit(const struct path_forest *forest, uint32_t root, const struct path_key *key,
                     path_visitor *visit, void *context);

/* For one pattern that is in no tree. */
bool path_matches(const char *pattern, const struct path_key *key);
