#include "cli/learn/paths.h"

#include "base/alloc.h"
#include "policy/url_text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~@:+,="

/* A directory gets a wildcard at so many names in it. One at the root opens the whole site. */
#define MANY_NAMES 4
#define MANY_NAMES_AT_ROOT 8
#define MANY_FILES_READ 2

/* Or once it would need more rules than this. */
#define MAX_RULES 8
#define MAX_RULES_AT_ROOT 32

/* Sorted paths whose first `length` bytes are the same whole segments, and end in a slash. */
struct directory {
    const char **paths;
    size_t count, length;
};

/* A slash sorts first, so that the paths under one name stay together. */
static int compare_paths(const void *left, const void *right)
{
    const unsigned char *a = *(const unsigned char *const *)left;
    const unsigned char *b = *(const unsigned char *const *)right;

    while (*a && *a == *b)
        a++, b++;
    return (*a == '/' ? 1 : 2 * *a) - (*b == '/' ? 1 : 2 * *b);
}

/* Whether every server reads the name as one segment, and a rule reads it as itself. */
static bool is_plain(const char *name, size_t length)
{
    for (size_t i = strspn(name, PLAIN); i < length; i += strspn(name + i, PLAIN)) {
        const int byte = url_escape_at(name + i);

        if (byte < ' ' || strchr("/.%\\;?#", byte))
            return false;
        i += URL_ESCAPE_LENGTH;
    }
    return strspn(name, ".") < length;
}

/* The paths from `first` on that go through the same name. The first may end with it. */
static struct directory entry_at(const struct directory *parent, size_t first)
{
    const char *name = parent->paths[first] + parent->length;
    const size_t length = strcspn(name, "/");
    struct directory entry = {parent->paths + first, 1, parent->length + length + 1};

    for (; first + entry.count < parent->count; entry.count++) {
        const char *other = entry.paths[entry.count] + parent->length;

        if (strncmp(name, other, length) != 0 || (other[length] && other[length] != '/'))
            break;
    }
    return entry;
}

static bool starts_with_file(const struct directory *entry)
{
    return !entry->paths[0][entry->length - 1];
}

struct census {
    size_t names, files;
    bool is_flat; /* it has nothing but files with plain names */
};

static struct census take_census(const struct directory *directory)
{
    struct census census = {.is_flat = true};

    for (size_t i = 0; i < directory->count;) {
        const struct directory entry = entry_at(directory, i);
        const size_t length = entry.length - directory->length - 1;

        census.names++;
        census.files += starts_with_file(&entry);
        census.is_flat &= entry.count == 1 && starts_with_file(&entry) &&
                          is_plain(entry.paths[0] + directory->length, length);
        i += entry.count;
    }
    return census;
}

static void add_directory(const struct directory *directory, bool is_read,
                          struct strings *patterns);

static void add_entries(const struct directory *directory, bool is_read, struct strings *patterns)
{
    for (size_t i = 0; i < directory->count;) {
        struct directory entry = entry_at(directory, i);
        const char *name = entry.paths[0] + directory->length;

        i += entry.count;
        if (!*name)
            strings_add(patterns, entry.paths[0]);
        if (!is_plain(name, entry.length - directory->length - 1))
            continue;
        if (starts_with_file(&entry)) {
            strings_add(patterns, *entry.paths++);
            entry.count--;
        }
        if (entry.count)
            add_directory(&entry, is_read, patterns);
    }
}

static void add_directory(const struct directory *directory, bool is_read, struct strings *patterns)
{
    const bool is_root = directory->length == 1;
    const struct census census = take_census(directory);
    const size_t before = patterns->count;

    if (census.names < (is_root ? MANY_NAMES_AT_ROOT : MANY_NAMES) &&
        (is_root || !is_read || census.files < MANY_FILES_READ)) {
        add_entries(directory, is_read, patterns);
        if (patterns->count - before <= (is_root ? MAX_RULES_AT_ROOT : MAX_RULES))
            return;
    }
    while (patterns->count > before)
        free(patterns->items[--patterns->count]);

    /* Two stars include the directory's own path. */
    if (!census.is_flat && before && strlen(patterns->items[before - 1]) == directory->length - 1 &&
        strncmp(patterns->items[before - 1], directory->paths[0], directory->length - 1) == 0)
        free(patterns->items[--patterns->count]);
    strings_addf(patterns, "%.*s%s", (int)directory->length, directory->paths[0],
                 census.is_flat ? "*" : "**");
}

void learn_patterns(json_t *paths, bool is_read, struct strings *patterns)
{
    AUTO_FREE const char **sorted = xcalloc(json_object_size(paths) + 1, sizeof(*sorted));
    struct directory root = {.paths = sorted, .length = 1};
    const char *path;
    json_t *unused;

    json_object_foreach(paths, path, unused)
        sorted[root.count++] = path;
    qsort(sorted, root.count, sizeof(*sorted), compare_paths);
    if (root.count)
        add_directory(&root, is_read, patterns);
}

char *learn_escape_path(const char *path)
{
    char *escaped = xcalloc(strlen(path) + 1, URL_ESCAPE_LENGTH);

    url_encode(path, strlen(path), PLAIN "/;", escaped);
    return escaped;
}
