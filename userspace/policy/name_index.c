/*
 * A plain rule is filed under its name. A glob is filed under its literal ends with one * between
 * them, so a search tries one key for each distinct pair of lengths that those ends have.
 */
#include "policy/name_index.h"

#include <string.h>
#include <uthash.h>

#include "util/alloc.h"

struct name_entry {
    const struct rule *rule;
    char *glob_key;
    struct name_entry *next; /* with the same key */
    UT_hash_handle hh;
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

static const char *file_under(struct name_index *index, struct name_entry *entry)
{
    const char *name = entry->rule->name;
    const size_t length = strlen(name);
    struct glob_shape shape = {.head = strcspn(name, "*?")};

    if (shape.head == length)
        return name;
    while (!strchr("*?", name[length - shape.tail - 1]))
        shape.tail++;
    add_shape(index, shape);
    entry->glob_key = xcalloc(length + 1, 1);
    make_glob_key(entry->glob_key, name, length, shape);
    return entry->glob_key;
}

static struct name_entry *find(const struct name_index *index, const char *key)
{
    struct name_entry *entry;

    HASH_FIND_STR(index->table, key, entry);
    return entry;
}

static void insert(struct name_index *index, struct name_entry *entry)
{
    const char *key = file_under(index, entry);
    struct name_entry *first = find(index, key);

    if (first) {
        entry->next = first->next;
        first->next = entry;
    } else {
        HASH_ADD_KEYPTR(hh, index->table, key, strlen(key), entry);
    }
}

void name_index_build(struct name_index *index, const struct rule *rules, size_t count)
{
    *index = (struct name_index){.entries = xcalloc(count, sizeof(*index->entries))};
    for (size_t i = 0; i < count; i++) {
        if (rules[i].kind != RULE_NAME)
            continue;

        struct name_entry *entry = &index->entries[index->entry_count++];

        entry->rule = &rules[i];
        insert(index, entry);
    }
}

void name_index_clear(struct name_index *index)
{
    HASH_CLEAR(hh, index->table);
    for (size_t i = 0; i < index->entry_count; i++)
        free(index->entries[i].glob_key);
    free(index->entries);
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
    for (const struct name_entry *entry = find(search->index, key); entry; entry = entry->next)
        if ((entry->rule->scope & scope) && glob_matches(entry->rule->name, suffix))
            search->visit(entry->rule, search->context);
}

static void visit_suffix(const struct search *search, const char *suffix, enum name_scope scope)
{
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
    const struct search search = {index, visit, context};

    visit_suffix(&search, name, SCOPE_SELF);
    while (*name) {
        name = strchrnul(name, '.');
        name += *name == '.';
        visit_suffix(&search, name, SCOPE_BELOW);
    }
}
