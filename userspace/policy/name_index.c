/*
 * Plain names are in a hash table. Globs are sorted, and searched as a trie: those that start alike
 * are a range of the array, and are matched together for as long as they agree.
 */
#include "policy/name_index.h"

#include <string.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/group.h"

struct name_entry {
    const struct rule *rule;
    const struct name_entry *next; /* in the same bucket */
    unsigned hash;                 /* of the name */
};

struct search {
    const char *suffix;
    enum name_scope scope;
    rule_visitor *visit;
    void *context;
};

/* Globs whose first `depth` characters are the same. */
struct branch {
    const struct rule *const *globs;
    size_t count, depth;
};

/* The offsets in the name at which those characters can have ended, in order. */
struct offsets {
    uint8_t at[NAME_SIZE];
    size_t count;
};

_Static_assert(NAME_SIZE <= UINT8_MAX + 1, "an offset in a name fits a byte");

static unsigned hash_name(const char *name)
{
    const size_t length = strlen(name);
    unsigned hash;

    HASH_VALUE(name, length, hash);
    return hash;
}

static int compare_globs(const void *left, const void *right)
{
    const struct rule *a = *(const struct rule *const *)left;
    const struct rule *b = *(const struct rule *const *)right;
    const int order = strcmp(a->name, b->name);

    return order ? order : (a > b) - (a < b);
}

static void sort_globs(struct glob_list *list)
{
    if (list->rules)
        qsort(list->rules, list->count, sizeof(const struct rule *), compare_globs);
}

void name_index_build_of(struct name_index *index, const struct rule *const *rules, size_t count)
{
    size_t plain = 0;

    *index = (struct name_index){
        .entries = xcalloc(count, sizeof(*index->entries)),
        .buckets = xcalloc(count + 1, sizeof(*index->buckets)),
        .bucket_count = count + 1,
        .count = count,
    };
    for (size_t i = 0; i < count; i++) {
        if (!strpbrk(rules[i]->name, "*?")) {
            index->entries[plain++] =
                (struct name_entry){rules[i], NULL, hash_name(rules[i]->name)};
            index->has_below |= rules[i]->scope & SCOPE_BELOW;
            continue;
        }
        if (rules[i]->scope & SCOPE_SELF)
            APPEND(index->self.rules, index->self.count, rules[i]);
        if (rules[i]->scope & SCOPE_BELOW)
            APPEND(index->below.rules, index->below.count, rules[i]);
    }
    index->has_below |= index->below.count > 0;
    sort_globs(&index->self);
    sort_globs(&index->below);

    /* Backwards, so that each bucket lists its rules in order. */
    while (plain-- > 0) {
        struct name_entry *entry = &index->entries[plain];

        entry->next = TAKE(index->buckets[entry->hash % index->bucket_count], entry);
    }
}

void name_index_build(struct name_index *index, const struct rule *rules, size_t count,
                      enum rule_kind kind)
{
    AUTO_FREE const struct rule **chosen = NULL;
    size_t found = 0;

    for (size_t i = 0; i < count; i += group_size(&rules[i]))
        if (rules[i].kind == kind)
            APPEND(chosen, found, &rules[i]);
    name_index_build_of(index, chosen, found);
}

void name_index_clear(struct name_index *index)
{
    free(index->entries);
    free(index->buckets);
    free(index->self.rules);
    free(index->below.rules);
    *index = (struct name_index){0};
}

/* How many of the branch's globs go on with a character before `c`. */
static size_t count_before(struct branch branch, int c)
{
    size_t low = 0, high = branch.count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (branch.globs[middle]->name[branch.depth] < c)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct branch going_on_with(struct branch branch, char c)
{
    const size_t first = count_before(branch, c);

    return (struct branch){branch.globs + first, count_before(branch, c + 1) - first,
                           branch.depth + 1};
}

/* Where one more character of a glob can end. No wildcard matches a dot, so all are in one label.
 */
static void advance(const char *name, const struct offsets *from, char c, struct offsets *to)
{
    to->count = 0;
    if (c == '*') {
        const size_t end = from->at[0] + strcspn(name + from->at[0], ".");

        for (size_t at = from->at[0]; at <= end; at++)
            to->at[to->count++] = (uint8_t)at;
        return;
    }
    for (size_t i = 0; i < from->count; i++) {
        const char next = name[from->at[i]];

        if (c == '?' ? next && next != '.' : next == c)
            to->at[to->count++] = from->at[i] + 1;
    }
}

static void visit_branch(const struct search *search, struct branch branch,
                         const struct offsets *offsets)
{
    bool tried[UINT8_MAX + 1] = {0};

    /* What can follow is the name's next character at some offset, or a wildcard. */
    for (size_t i = 0; i < offsets->count + 2; i++) {
        const char *c =
            i < offsets->count ? &search->suffix[offsets->at[i]] : &"?*"[i - offsets->count];

        if (TAKE(tried[(uint8_t)*c], true))
            continue;

        const struct branch next = going_on_with(branch, *c);
        struct offsets after;

        for (size_t g = 0; !*c && g < next.count; g++)
            search->visit(next.globs[g], search->context);
        if (!*c || !next.count)
            continue;
        advance(search->suffix, offsets, *c, &after);
        if (after.count)
            visit_branch(search, next, &after);
    }
}

static void visit_plain(const struct name_index *index, const struct search *search)
{
    if (!index->count)
        return;

    const unsigned hash = hash_name(search->suffix);

    for (const struct name_entry *entry = index->buckets[hash % index->bucket_count]; entry;
         entry = entry->next)
        if (entry->hash == hash && (entry->rule->scope & search->scope) &&
            strcmp(entry->rule->name, search->suffix) == 0)
            search->visit(entry->rule, search->context);
}

static void visit_globs(const struct name_index *index, const struct search *search)
{
    const struct glob_list *list = search->scope == SCOPE_SELF ? &index->self : &index->below;

    if (list->count && *search->suffix && strlen(search->suffix) < NAME_SIZE)
        visit_branch(search, (struct branch){list->rules, list->count, 0},
                     &(struct offsets){.count = 1});
}

void name_index_visit(const struct name_index *index, const struct name_index *more,
                      const char *name, rule_visitor *visit, void *context)
{
    for (struct search search = {name, SCOPE_SELF, visit, context};; search.scope = SCOPE_BELOW) {
        visit_plain(index, &search);
        if (more)
            visit_plain(more, &search);
        visit_globs(index, &search);
        if (more)
            visit_globs(more, &search);
        if (!*search.suffix || !(index->has_below || (more && more->has_below)))
            return;
        search.suffix = strchrnul(search.suffix, '.');
        search.suffix += *search.suffix == '.';
    }
}

void name_index_visit_like(const struct name_index *index, const struct name_index *more,
                           const struct rule *rule, rule_visitor *visit, void *context)
{
    AUTO_FREE char *name = rule_sample_name(rule);

    name_index_visit(index, more, name, visit, context);
}
