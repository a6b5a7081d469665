/* Which sandbox a word means. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>

#include "model/name_search.h"

#define TEXT(text) ((char *)(text))
#define NAMED(name_)                                                                               \
    {                                                                                              \
        .name = TEXT(name_)                                                                        \
    }
#define CONTAINER(id, name_, ...)                                                                  \
    {                                                                                              \
        .name = TEXT("c"), .container = TEXT(id), .container_name = TEXT(name_), __VA_ARGS__       \
    }
#define POD                                                                                        \
    {                                                                                              \
        .name = TEXT("p"), .pod_namespace = TEXT("team"), .pod = TEXT("web")                       \
    }

enum outcome {
    FIRST,
    SECOND,
    NEITHER,
    AMBIGUOUS
};

static const struct example {
    const char *word;
    struct sandbox_config configs[2];
    bool is_stopped[2];
    enum outcome outcome;
} examples[] = {
    {"web", {NAMED("web"), CONTAINER("1", "web")}, {false, false}, FIRST},
    {"web", {NAMED("web"), CONTAINER("1", "web")}, {true, false}, AMBIGUOUS},
    {"web", {NAMED("web"), NAMED("web")}, {false, true}, FIRST},
    {"web", {CONTAINER("1", "web"), CONTAINER("2", "web")}, {false, false}, AMBIGUOUS},
    {"web", {CONTAINER("1", "web"), CONTAINER("2", "web")}, {true, false}, AMBIGUOUS},
    /* A container's next start, while its last one's sandbox is still there. */
    {"web", {CONTAINER("1", "web"), CONTAINER("1", "web")}, {true, false}, SECOND},
    {"web",
     {CONTAINER("1", "web", .workload_path = TEXT("/nonexistent")), NAMED("x")},
     {true, false},
     NEITHER},
    {"0123456789ab",
     {CONTAINER("0123456789abcd", "x"), CONTAINER("2", "0123456789ab")},
     {true, false},
     FIRST},
    {"0123456789ab", {NAMED("x"), CONTAINER("2", "0123456789ab")}, {false, false}, NEITHER},
    {"0123456789ab",
     {CONTAINER("0123456789ab1", "x"), CONTAINER("0123456789ab2", "y")},
     {false, false},
     AMBIGUOUS},
    {"team/web", {POD, POD}, {true, false}, SECOND},
    {"team/web", {POD, POD}, {false, false}, AMBIGUOUS},
    {"web", {POD, NAMED("x")}, {false, false}, NEITHER},
};

static void check(const struct example *example, size_t start)
{
    struct name_search search = {.word = example->word};
    struct error error;
    char marks[2];
    void *found;

    for (size_t k = start; k < start + 2; k++)
        name_search_offer(&search,
                          (struct name_candidate){&marks[k % 2], "id", &example->configs[k % 2],
                                                  example->is_stopped[k % 2]});
    assert_int_equal(name_search_end(&search, &found, &error),
                     example->outcome == AMBIGUOUS ? -EEXIST : 0);
    assert_ptr_equal(found, example->outcome < NEITHER ? &marks[example->outcome] : NULL);
}

static void test_in_either_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_SIZE(examples); i++)
        check(&examples[i / 2], i % 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_in_either_order)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
