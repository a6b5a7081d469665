/* The file is a B+ tree of pages, with numbers in the host's byte order. */
#include "platform/podman/bolt.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define MAGIC 0xed0cdaed
#define MAX_DEPTH 64
#define PAGE_IS_BRANCH 1
#define PAGE_IS_LEAF 2
#define LEAF_IS_BUCKET 1

struct page {
    uint64_t id;
    uint16_t flags, count;
    uint32_t overflow;
};

/* With no root, its one page follows it. */
struct bucket {
    uint64_t root, sequence;
};

struct meta {
    uint32_t magic, version, page_size, flags;
    struct bucket top;
    uint64_t freelist, pages, transaction, checksum;
};

/* A key's offset counts from its element, and a value follows its key. */
union element {
    struct {
        uint32_t offset, key_size;
        uint64_t page;
    } branch;
    struct {
        uint32_t flags, offset, key_size, value_size;
    } leaf;
};

struct tree {
    struct bolt_bytes file;
    uint32_t page_size;
};

/* What lies past the end is empty. */
static struct bolt_bytes skip(struct bolt_bytes bytes, uint64_t count)
{
    count = MIN(count, bytes.size);
    return (struct bolt_bytes){bytes.data + count, bytes.size - count};
}

static bool copy(struct bolt_bytes bytes, void *into, size_t size)
{
    return bytes.size >= size && memcpy(into, bytes.data, size);
}

static struct bolt_bytes page_at(const struct tree *tree, uint64_t number)
{
    return skip(tree->file, MIN(number, UINT32_MAX) * tree->page_size);
}

/* Its checksum is FNV-1a. */
static bool read_meta(struct bolt_bytes page, struct meta *meta)
{
    uint64_t hash = 0xcbf29ce484222325;

    if (!copy(skip(page, sizeof(struct page)), meta, sizeof(*meta)))
        return false;
    for (size_t i = 0; i < offsetof(struct meta, checksum); i++)
        hash = (hash ^ page.data[sizeof(struct page) + i]) * 0x100000001b3;
    return meta->magic == MAGIC && meta->version == 2 && meta->checksum == hash;
}

/* Finds the last element whose key is not above `key`. Returns 1 if it is equal, or else 0. */
static int search_page(struct bolt_bytes bytes, const struct page *page, const char *key,
                       union element *found, struct bolt_bytes *after_key)
{
    const size_t length = strlen(key);
    const bool is_leaf = page->flags == PAGE_IS_LEAF;
    union element element;
    int result = -ENOENT;

    for (size_t i = 0; i < page->count; i++) {
        const struct bolt_bytes place = skip(bytes, sizeof(*page) + i * sizeof(element));

        if (!copy(place, &element, sizeof(element)))
            return -EBADMSG;

        const struct bolt_bytes name =
            skip(place, is_leaf ? element.leaf.offset : element.branch.offset);
        const size_t size = is_leaf ? element.leaf.key_size : element.branch.key_size;

        if (name.size < size)
            return -EBADMSG;

        const int order =
            memcmp(name.data, key, MIN(size, length)) ?: (size > length) - (size < length);
        if (order > 0)
            break;
        *found = element;
        *after_key = skip(name, size);
        result = order == 0;
    }
    return result;
}

static int search_bucket(const struct tree *tree, struct bolt_bytes bytes, const char *key,
                         bool wants_bucket, struct bolt_bytes *value)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        union element element = {0};
        struct page page;

        if (!copy(bytes, &page, sizeof(page)) ||
            (page.flags != PAGE_IS_BRANCH && page.flags != PAGE_IS_LEAF))
            return -EBADMSG;

        const int result = search_page(bytes, &page, key, &element, value);

        if (result < 0)
            return result;
        if (page.flags == PAGE_IS_BRANCH) {
            bytes = page_at(tree, element.branch.page);
            continue;
        }
        if (!result || (element.leaf.flags & LEAF_IS_BUCKET) != wants_bucket)
            return -ENOENT;
        if (value->size < element.leaf.value_size)
            return -EBADMSG;
        value->size = element.leaf.value_size;
        return 0;
    }
    return -EBADMSG;
}

int bolt_find(struct bolt_bytes file, const char *const *path, struct bolt_bytes *value)
{
    struct meta meta, other;

    if (!read_meta(file, &meta))
        return -EBADMSG;

    const struct tree tree = {file, meta.page_size};

    if (read_meta(page_at(&tree, 1), &other) && other.transaction > meta.transaction)
        meta = other;
    for (struct bolt_bytes page = page_at(&tree, meta.top.root);; path++) {
        const int result = search_bucket(&tree, page, *path, path[1], value);
        struct bucket bucket;

        if (result < 0 || !path[1])
            return result;
        if (!copy(*value, &bucket, sizeof(bucket)))
            return -EBADMSG;
        page = bucket.root ? page_at(&tree, bucket.root) : skip(*value, sizeof(bucket));
    }
}
