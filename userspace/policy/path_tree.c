/*
 * A trie whose edges are in one hash table. An edge is a segment, or the piece of one before a *.
 * A search keeps the set of nodes that the path so far can have led to, so it never backtracks.
 */
#include "policy/path_tree.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/url_text.h"

/* What a * is in a decoded segment. No pattern has an escaped NUL beside its wildcards. */
#define STAR '\0'

#define SHORT_PATH 512
#define FEW_NODES 16

/* What follows the text of an edge. */
enum edge {
    EDGE_SEGMENT, /* the end of the segment */
    EDGE_STAR,
    EDGE_QUERY,
    EDGE_VERBATIM,
    EDGE_DEEP, /* a ** has no text, and is not in the table */
};

struct path_node {
    uint32_t parent, text, length; /* of the edge that leads here */
    uint32_t deep;                 /* the child for **, or 0 */
    uint32_t values;               /* the first, or 0 */
    uint32_t lengths;              /* a bit for the length of each edge from here, modulo 32 */
    uint16_t longest;
    uint8_t edge;
    uint8_t edges; /* a bit for each kind that leads on */
};

struct path_slot {
    uint32_t hash, node;
};

struct path_value {
    uint32_t value, next;
};

struct piece {
    const char *at;
    size_t length;
};

static uint32_t hash_edge(uint32_t parent, enum edge edge, struct piece text)
{
    uint64_t hash = (uint64_t)parent << 3 | edge;

    for (size_t i = 0; i < text.length; i++)
        hash = (hash * 0x9e3779b97f4a7c15) ^ (uint8_t)text.at[i];
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    return (uint32_t)(hash >> 32);
}

static uint32_t find_child(const struct path_forest *forest, uint32_t parent, enum edge edge,
                           struct piece text)
{
    const struct path_node *from = &forest->nodes[parent];

    if (!(from->edges >> edge & 1) || !(from->lengths >> text.length % 32 & 1))
        return 0;

    const uint32_t hash = hash_edge(parent, edge, text);

    for (size_t i = hash;; i++) {
        const struct path_slot slot = forest->slots[i & (forest->slot_count - 1)];
        const struct path_node *node = &forest->nodes[slot.node];

        if (!slot.node || (slot.hash == hash && node->parent == parent && node->edge == edge &&
                           node->length == text.length &&
                           memcmp(forest->text + node->text, text.at, text.length) == 0))
            return slot.node;
    }
}

static void put_slot(struct path_forest *forest, struct path_slot slot)
{
    size_t i = slot.hash;

    while (forest->slots[i & (forest->slot_count - 1)].node)
        i++;
    forest->slots[i & (forest->slot_count - 1)] = slot;
}

static void grow_slots(struct path_forest *forest)
{
    const size_t count = forest->slot_count;

    forest->slot_count = MAX(2 * count, FEW_NODES);

    AUTO_FREE struct path_slot *old =
        TAKE(forest->slots, xcalloc(forest->slot_count, sizeof(*forest->slots)));

    for (size_t i = 0; i < count; i++)
        if (old[i].node)
            put_slot(forest, old[i]);
}

static uint32_t add_node(struct path_forest *forest, struct path_node node)
{
    APPEND(forest->nodes, forest->node_count, node);
    if (forest->node_count * 3 > forest->slot_count * 2)
        grow_slots(forest);
    return (uint32_t)forest->node_count - 1;
}

static uint32_t add_text(struct path_forest *forest, struct piece text)
{
    if (forest->text_size + text.length >= forest->text_room) {
        forest->text_room = 2 * (forest->text_size + text.length) + FEW_NODES;
        forest->text = xreallocarray(forest->text, forest->text_room, 1);
    }
    memcpy(forest->text + forest->text_size, text.at, text.length);
    forest->text_size += text.length;
    return (uint32_t)(forest->text_size - text.length);
}

static uint32_t add_child(struct path_forest *forest, uint32_t parent, enum edge edge,
                          struct piece text)
{
    uint32_t child = find_child(forest, parent, edge, text);

    if (child)
        return child;
    child = add_node(forest, (struct path_node){.parent = parent,
                                                .text = add_text(forest, text),
                                                .length = (uint32_t)text.length,
                                                .edge = (uint8_t)edge});
    put_slot(forest, (struct path_slot){hash_edge(parent, edge, text), child});

    struct path_node *from = &forest->nodes[parent];

    from->edges |= 1 << edge;
    from->lengths |= 1U << text.length % 32;
    from->longest = (uint16_t)MIN(MAX(from->longest, text.length), UINT16_MAX);
    return child;
}

static uint32_t add_deep(struct path_forest *forest, uint32_t parent)
{
    if (forest->nodes[parent].edge == EDGE_DEEP)
        return parent;

    const uint32_t deep =
        forest->nodes[parent].deep ?: add_node(forest, (struct path_node){.edge = EDGE_DEEP});

    forest->nodes[parent].deep = deep;
    return deep;
}

uint32_t path_tree_new(struct path_forest *forest)
{
    /* So that 0 can mean none. */
    if (!forest->node_count) {
        add_node(forest, (struct path_node){0});
        APPEND(forest->values, forest->value_count, (struct path_value){0});
    }
    return add_node(forest, (struct path_node){0});
}

void path_forest_clear(struct path_forest *forest)
{
    free(forest->nodes);
    free(forest->slots);
    free(forest->values);
    free(forest->text);
    *forest = (struct path_forest){0};
}

/* The segment after the slash at `offset`. */
static struct piece segment_at(const struct path_key *key, size_t offset)
{
    const char *start = key->path + offset + 1;
    const char *slash = memchr(start, '/', key->length - offset - 1);

    return (struct piece){start, slash ? (size_t)(slash - start) : key->length - offset - 1};
}

static bool is_deep(const struct path_key *key, struct piece segment)
{
    return key->has_wildcards && segment.length == 2 && memcmp(segment.at, "**", 2) == 0;
}

static bool is_final_slash(const struct path_key *key, size_t offset)
{
    return offset > 0 && offset + 1 == key->length;
}

/* As the tree holds it. `buffer` has room for the text. */
static struct piece decoded(const struct path_key *key, struct piece text, char *buffer)
{
    if (!key->has_wildcards && !key->is_lenient && !memchr(text.at, '%', text.length))
        return text;
    memcpy(buffer, text.at, text.length);
    for (size_t i = 0; key->has_wildcards && i < text.length; i++)
        if (buffer[i] == '*')
            buffer[i] = STAR;

    const size_t length = url_decode(buffer, text.length, buffer);

    return (struct piece){buffer, key->is_lenient ? url_fold(buffer, length) : length};
}

static uint32_t add_segment(struct path_forest *forest, uint32_t node, struct piece segment,
                            bool has_wildcards)
{
    for (const char *star; has_wildcards && (star = memchr(segment.at, STAR, segment.length));) {
        const size_t length = (size_t)(star - segment.at);

        node = add_child(forest, node, EDGE_STAR, (struct piece){segment.at, length});
        segment = (struct piece){star + 1, segment.length - length - 1};
    }
    return add_child(forest, node, EDGE_SEGMENT, segment);
}

static uint32_t add_path(struct path_forest *forest, uint32_t node, const struct path_key *key)
{
    const struct piece query = {key->query, key->query ? strlen(key->query) : 0};
    AUTO_FREE char *buffer = xcalloc(MAX(key->length, query.length), 1);

    for (size_t at = 0; at < key->length && !(key->is_lenient && is_final_slash(key, at));) {
        const struct piece segment = segment_at(key, at);

        node = is_deep(key, segment)
                   ? add_deep(forest, node)
                   : add_segment(forest, node, decoded(key, segment, buffer), key->has_wildcards);
        at += segment.length + 1;
    }
    return key->query ? add_child(forest, node, EDGE_QUERY, decoded(key, query, buffer)) : node;
}

void path_tree_add(struct path_forest *forest, uint32_t root, const struct path_key *pattern,
                   uint32_t value)
{
    const uint32_t node =
        pattern->is_verbatim
            ? add_child(forest, root, EDGE_VERBATIM, (struct piece){pattern->path, pattern->length})
            : add_path(forest, root, pattern);

    APPEND(forest->values, forest->value_count,
           (struct path_value){value, forest->nodes[node].values});
    forest->nodes[node].values = (uint32_t)forest->value_count - 1;
}

/* Needs no allocation while it is small. */
struct node_set {
    size_t count;
    uint32_t few[FEW_NODES];
    uint32_t *more;
};

static void node_set_clear(struct node_set *set)
{
    free(TAKE_PTR(set->more));
    set->count = 0;
}

static uint32_t node_at(const struct node_set *set, size_t i)
{
    return i < FEW_NODES ? set->few[i] : set->more[i - FEW_NODES];
}

static void node_set_add(struct node_set *set, uint32_t node)
{
    if (set->count < FEW_NODES) {
        set->few[set->count++] = node;
        return;
    }

    size_t more = set->count++ - FEW_NODES;

    APPEND(set->more, more, node);
}

/* Returns whether it is new. */
static bool node_set_add_once(struct node_set *set, uint32_t node)
{
    for (size_t i = 0; i < set->count; i++)
        if (node_at(set, i) == node)
            return false;
    node_set_add(set, node);
    return true;
}

struct search {
    const struct path_forest *forest;
    const struct path_key *key;
    path_visitor *visit;
    void *context;
    char *buffer;
};

/* A ** may match nothing. It is the only node that can be reached in two ways. */
static void arrive(const struct path_forest *forest, uint32_t node, struct node_set *reached)
{
    if (!node)
        return;
    node_set_add(reached, node);
    if (forest->nodes[node].deep)
        node_set_add_once(reached, forest->nodes[node].deep);
}

static struct piece after(struct piece text, size_t count)
{
    return (struct piece){text.at + count, text.length - count};
}

static void follow_star(const struct path_forest *forest, uint32_t node, struct piece rest,
                        struct node_set *reached);

/* Follows the edges before a * that `rest` starts with. Their first place leaves the most choice.
 */
static void follow_pieces(const struct path_forest *forest, uint32_t node, struct piece rest,
                          struct node_set *seen, struct node_set *reached)
{
    for (size_t length = 0; length <= MIN(rest.length, forest->nodes[node].longest); length++) {
        const uint32_t child = find_child(forest, node, EDGE_STAR, (struct piece){rest.at, length});

        if (child && (!seen || node_set_add_once(seen, child)))
            follow_star(forest, child, after(rest, length), reached);
    }
}

static void follow_star(const struct path_forest *forest, uint32_t node, struct piece rest,
                        struct node_set *reached)
{
    CLEANUP(node_set_clear) struct node_set seen = {0};

    for (size_t length = 0; length <= MIN(rest.length, forest->nodes[node].longest); length++)
        arrive(forest, find_child(forest, node, EDGE_SEGMENT, after(rest, rest.length - length)),
               reached);
    for (size_t i = 0; forest->nodes[node].edges >> EDGE_STAR & 1 && i <= rest.length; i++)
        follow_pieces(forest, node, after(rest, i), &seen, reached);
}

static void follow_segment(const struct search *search, size_t offset, struct piece spelled,
                           const struct node_set *from, struct node_set *reached)
{
    const struct path_forest *forest = search->forest;
    const struct piece segment = decoded(search->key, spelled, search->buffer);

    /* To many servers "/a/" is "/a", which is not among the files in it. */
    const bool fits_star = search->key->is_lenient || !is_final_slash(search->key, offset);

    for (size_t i = 0; i < from->count; i++)
        if (forest->nodes[node_at(from, i)].edge == EDGE_DEEP)
            node_set_add(reached, node_at(from, i));
    for (size_t i = 0; i < from->count && !is_deep(search->key, spelled); i++) {
        const uint32_t node = node_at(from, i);

        arrive(forest, find_child(forest, node, EDGE_SEGMENT, segment), reached);
        if (fits_star && forest->nodes[node].edges >> EDGE_STAR & 1)
            follow_pieces(forest, node, segment, NULL, reached);
    }
}

static void visit_values(const struct search *search, uint32_t node)
{
    const struct path_forest *forest = search->forest;

    for (uint32_t i = forest->nodes[node].values; i; i = forest->values[i].next)
        search->visit(forest->values[i].value, search->context);
}

static void visit_query(const struct search *search, uint32_t node)
{
    const struct piece query = {search->key->query, strcspn(search->key->query, "#")};
    AUTO_FREE char *buffer = xcalloc(query.length + 1, 1);

    visit_values(search,
                 find_child(search->forest, node, EDGE_QUERY, decoded(search->key, query, buffer)));
}

static void visit_nodes(const struct search *search, const struct node_set *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        const uint32_t node = node_at(nodes, i);

        visit_values(search, node);
        if (search->key->query && search->forest->nodes[node].edges >> EDGE_QUERY & 1)
            visit_query(search, node);
    }
}

static void search_from(const struct search *search, uint32_t root)
{
    const struct path_key *key = search->key;
    CLEANUP(node_set_clear) struct node_set one = {0};
    CLEANUP(node_set_clear) struct node_set other = {0};
    struct node_set *current = &one, *next = &other;

    arrive(search->forest, root, current);
    for (size_t at = 0; at < key->length && current->count;) {
        const struct piece segment = segment_at(key, at);

        if (key->is_lenient && is_final_slash(key, at))
            visit_nodes(search, current);
        follow_segment(search, at, segment, current, next);
        node_set_clear(current);
        current = TAKE(next, current);
        at += segment.length + 1;
    }
    visit_nodes(search, current);
}

void path_tree_visit(const struct path_forest *forest, uint32_t root, const struct path_key *key,
                     path_visitor *visit, void *context)
{
    char small[SHORT_PATH];
    AUTO_FREE char *large = root && key->length > sizeof(small) ? xcalloc(key->length, 1) : NULL;
    const struct search search = {forest, key, visit, context, large ?: small};

    if (root && key->is_verbatim)
        visit_values(&search, find_child(forest, root, EDGE_VERBATIM,
                                         (struct piece){key->path, key->length}));
    else if (root)
        search_from(&search, root);
}

static void note_match(uint32_t value, void *matches)
{
    (void)value;
    *(bool *)matches = true;
}

bool path_matches(const char *pattern, const struct path_key *key)
{
    CLEANUP(path_forest_clear) struct path_forest forest = {0};
    const uint32_t root = path_tree_new(&forest);
    bool matches = false;

    path_tree_add(&forest, root,
                  &(struct path_key){pattern, strlen(pattern), .has_wildcards = true}, 0);
    path_tree_visit(&forest, root, key, note_match, &matches);
    return matches;
}
