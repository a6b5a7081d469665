/* A bbolt database that is whole, cut short or damaged. Real Podman's is in the integration tests.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "platform/podman/bolt.h"

#define PAGE 128

/* Two meta pages, a branch, and a leaf with the bucket "ctr", which has "name" inline. */
static void make_file(uint32_t words[4][PAGE / 4])
{
    const uint32_t meta[] = {0, 0, 4, 0, 0xed0cdaed, 2, PAGE, 0, 2};
    const uint32_t branch[] = {2, 0, 1 | 1 << 16, 0, 16, 1, 3, 0, 'a'};
    const uint32_t leaf[] = {3, 0, 2 | 1 << 16, 0, 1, 17, 3, 55};
    const uint32_t inner[] = {0, 0, 0, 0, 0, 0, 2 | 1 << 16, 0, 0, 16, 4, 3};
    uint64_t hash = 0xcbf29ce484222325;

    memcpy(words[0], meta, sizeof(meta));
    for (size_t i = 16; i < 72; i++)
        hash = (hash ^ ((uint8_t *)words[0])[i]) * 0x100000001b3;
    memcpy(&words[0][18], &hash, sizeof(hash));
    memcpy(words[2], branch, sizeof(branch));
    memcpy(words[3], leaf, sizeof(leaf));
    memcpy(&words[3][8], " ctr", sizeof(" ctr"));
    memcpy(&words[3][9], inner, sizeof(inner));
    memcpy(&words[3][21], "nameweb", sizeof("nameweb"));
}

/* From a copy of just that size, so that a sanitizer sees any read beyond it. */
static int find(const void *data, size_t size, const char *key)
{
    AUTO_FREE uint8_t *copy = memcpy(xcalloc(size, 1), data, size);
    struct bolt_bytes value;
    const int result =
        bolt_find((struct bolt_bytes){copy, size}, (const char *[]){"ctr", key, NULL}, &value);

    if (result == 0)
        assert_true(value.data >= copy && value.data + value.size <= copy + size);
    return result ?: value.size != 3 || memcmp(value.data, "web", 3) != 0;
}

static void test_file(void **state)
{
    static const uint8_t values[] = {0, 1, 2, 0x7f, 0xff};
    uint32_t words[4][PAGE / 4] = {0};

    (void)state;
    make_file(words);
    assert_int_equal(find(words, sizeof(words), "name"), 0);
    assert_int_equal(find(words, sizeof(words), "nam"), -ENOENT);
    assert_int_equal(find(words, sizeof(words), "names"), -ENOENT);
    for (size_t size = 1; size < 3 * PAGE + 91; size++)
        assert_int_equal(find(words, size, "name"), -EBADMSG);
    for (size_t i = 0; i < sizeof(words) * sizeof(values); i++) {
        uint8_t *byte = (uint8_t *)words + i / sizeof(values);
        const uint8_t before = TAKE(*byte, values[i % sizeof(values)]);

        find(words, sizeof(words), "name");
        *byte = before;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_file)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
