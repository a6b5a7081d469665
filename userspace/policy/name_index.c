/*
 * A plain rule is filed under its name. A glob is filed under its literal ends with one * between
 * them, so a search tries one key for each distinct pair of lengths that those ends have.
 */
#include "policy/name_index.h"

#include <string.h>
#include <uthash.h>

#include "base/alloc.h"

struct name_entry {
    const struct rule *rule;
    const struct name_entry *next; /* in the same bucket */
    unsigned hash;                 /* of the key */
};

struct glob_shape {
    size_t head, tail;
};

struct search {
    const struct name_index *index;
    rule_visitor *visit;
    void *context;
};

static void make_glob_key(char *key, const char *name, size_t length, struct glob_shape shape)
{
    stpcpy(stpcpy(mempcpy(key, name, shape.head), "*"), name + length - shape.tail);
}

static void add_shape(struct name_index *index, struct glob_shape shape)
{
    for (size_t i = 0; i < index->shape_count; i++)
        if (index->shapes[i].head == shape.head && index->shapes[i].tail == shape.tail)
            return;
    APPEND(index->shapes, index->shape_count, shape);
}

static unsigned hash_key(const char *key)
{
    const size_t length = strlen(key);
    unsigned hash;

    HASH_VALUE(key, length, hash);
    return hash;
}

static unsigned file_under(struct name_index *index, const char *name)
{
    const size_t length = strlen(name);
    struct glob_shape shape = {.head = strcspn(name, "*?")};
    char key[NAME_SIZE] = "";

    if (shape.head == length)
        return hash_key(name);
    while (!strchr("*?", name[length - shape.tail - 1]))
        shape.tail++;
    add_shape(index, shape);
    make_glob_key(key, name, length, shape);
    return hash_key(key);
}

void name_index_build(struct name_index *index, const struct rule *rules, size_t count,
                      enum rule_kind kind)
{
    *index = (struct name_index){
        .entries = xcalloc(count, sizeof(*index->entries)),
        .buckets = xcalloc(count + 1, sizeof(*index->buckets)),
        .bucket_count = count + 1,
    };

    /* Backwards, so that each bucket lists its rules in order. */
    for (size_t i = count; i-- > 0;) {
        if (rules[i].kind != kind)
            continue;

        const unsigned hash = file_under(index, rules[i].name);
        const struct name_entry **bucket = &index->buckets[hash % index->bucket_count];

        index->entries[i] = (struct name_entry){&rules[i], *bucket, hash};
        *bucket = &index->entries[i];
    }
}

void name_index_clear(struct name_index *index)
{
    free(index->entries);
    free(index->buckets);
    free(index->shapes);
    *index = (struct name_index){0};
}

/* No wildcard matches a dot, so only the latest * is ever worth stretching. */
static bool glob_matches(const char *glob, const char *name)
{
    const char *after_star = NULL, *stretch = NULL;

    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            stretch = name;
        } else if (*glob == *name || (*glob == '?' && *name != '.')) {
            glob++;
            name++;
        } else if (after_star && *stretch != '.') {
            glob = after_star;
            name = ++stretch;
        } else {
            return false;
        }
    }
    return !glob[*glob == '*'];
}

static void visit_key(const struct search *search, const char *key, const char *suffix,
                      enum name_scope scope)
{
    const unsigned hash = hash_key(key);

    for (const struct name_entry *entry =
             search->index->buckets[hash % search->index->bucket_count];
         entry; entry = entry->next)
        if (entry->hash == hash && (entry->rule->scope & scope) &&
            glob_matches(entry->rule->name, suffix))
            search->visit(entry->rule, search->context);
}

void name_index_visit_suffix(const struct name_index *index, const char *suffix,
                             enum name_scope scope, rule_visitor *visit, void *context)
{
    const struct search *search = &(struct search){index, visit, context};
    const size_t length = strlen(suffix);

    visit_key(search, suffix, suffix, scope);
    for (size_t i = 0; length > 0 && i < search->index->shape_count; i++) {
        const struct glob_shape shape = search->index->shapes[i];
        char key[NAME_SIZE];

        if (shape.head + shape.tail > length)
            continue;
        make_glob_key(key, suffix, length, shape);
        visit_key(search, key, suffix, scope);
    }
}

void name_index_visit(const struct name_index *index, const char *name, rule_visitor *visit,
                      void *context)
{
    name_index_visit_suffix(index, name, SCOPE_SELF, visit, context);
    while (*name) {
        name = strchrnul(name, '.');
        name += *name == '.';
        name_index_visit_suffix(index, name, SCOPE_BELOW, visit, context);
    }
}
