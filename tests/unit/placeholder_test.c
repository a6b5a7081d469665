#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <regex.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/placeholder.h"

/* The prefix, and then `count` characters taken from `alphabet` by `seed`. */
static char *made_up(const char *prefix, const char *alphabet, size_t count, size_t seed)
{
    char *value = xasprintf("%s%*s", prefix, (int)count, "");

    for (size_t i = 0; i < count; i++)
        value[strlen(prefix) + i] = alphabet[(i + seed) % strlen(alphabet)];
    return value;
}

static void assert_matches(const char *text, const char *expression)
{
    regex_t compiled;

    assert_int_equal(regcomp(&compiled, expression, REG_EXTENDED | REG_NOSUB), 0);
    if (regexec(&compiled, text, 0, NULL, 0) != 0)
        fail_msg("%s is not like %s", text, expression);
    regfree(&compiled);
}

static void has_the_shape_and_nothing_else(void **state)
{
    static const struct {
        const char *prefix, *alphabet;
        size_t count;
        const char *expression;
    } cases[] = {
        {"sk-ant-api03-", "aZ3_-", 95, "^sk-ant-api03-[A-Za-z0-9_-]{93}AA$"},
        {"sk-ant-oat01-", "aZ3_-", 95, "^sk-ant-oat01-[A-Za-z0-9_-]{93}AA$"},
        {"sk-proj-", "aZ3_-", 156, "^sk-proj-[A-Za-z0-9_-]{156}$"},
        {"sk-", "aZ3", 48, "^sk-[A-Za-z0-9]{48}$"},
        {"sk-", "a3f", 32, "^sk-[0-9a-f]{32}$"},
        {"ghp_", "aZ3", 36, "^ghp_[A-Za-z0-9]{36}$"},
        {"github_pat_0123456789012345678901_", "aZ3", 59,
         "^github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{59}$"},
        {"glpat-", "aZ3_-", 20, "^glpat-[A-Za-z0-9_-]{20}$"},
        {"AIza", "aZ3_-", 35, "^AIza[A-Za-z0-9_-]{35}$"},
        {"hf_", "aZq", 34, "^hf_[A-Za-z]{34}$"},
        {"AKIA", "QZ3", 16, "^AKIA[A-Z2-7]{16}$"},
        {"", "0f9", 40, "^[0-9a-f]{40}$"},
        {"", "0F9", 32, "^[0-9A-F]{32}$"},
        {"", "071", 12, "^[0-9]{12}$"},
        {"", "p$ w\"!", 18, "^[A-Za-z0-9]{18}$"},
        {"01234567-89ab-1def-0123-", "0f9", 12,
         "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}$"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *one = made_up(cases[i].prefix, cases[i].alphabet, cases[i].count, 0);
        AUTO_FREE char *other = made_up(cases[i].prefix, cases[i].alphabet, cases[i].count, 1);
        AUTO_FREE char *placeholder = placeholder_make("KEY_A", one);
        AUTO_FREE char *of_other_value = placeholder_make("KEY_A", other);
        AUTO_FREE char *of_other_name = placeholder_make("KEY_B", one);

        assert_matches(placeholder, cases[i].expression);
        assert_string_equal(placeholder, of_other_value);
        assert_string_not_equal(placeholder, of_other_name);
    }
}

static void a_token_has_three_parts_that_decode(void **state)
{
    (void)state;
    for (size_t count = 80; count < 84; count++) {
        AUTO_FREE char *value = made_up("eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.", "aZ_", count, 0);
        AUTO_FREE char *placeholder = placeholder_make("TOKEN", value);

        assert_int_equal(strlen(placeholder), strlen(value));
        assert_matches(placeholder, "^eyJ[A-Za-z0-9]+\\.eyJleHAi[A-Za-z0-9]+\\.[A-Za-z0-9]+$");
        assert_int_not_equal(strlen(strrchr(placeholder, '.') + 1) % 4, 1);
    }
}

static void is_never_the_value(void **state)
{
    AUTO_FREE char *first = placeholder_make("KEY", "ghp_madeUpMadeUpMadeUp");
    AUTO_FREE char *second = placeholder_make("KEY", first);

    (void)state;
    assert_string_not_equal(first, second);
    for (char value[] = "0"; *value <= 'z'; value[0]++) {
        AUTO_FREE char *placeholder = placeholder_make("KEY", value);

        assert_int_equal(strlen(placeholder), 1);
        assert_string_not_equal(placeholder, value);
    }
}

/* An agent would ask its user to approve the key again. */
static void is_the_same_in_every_release(void **state)
{
    AUTO_FREE char *placeholder =
        placeholder_make("ANTHROPIC_API_KEY", "sk-ant-api03-made-up-made-up-made-up");

    (void)state;
    assert_string_equal(placeholder, "sk-ant-api03-gOLuuNwBLkHVkEfASQlZBAA");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_the_shape_and_nothing_else),
        cmocka_unit_test(a_token_has_three_parts_that_decode),
        cmocka_unit_test(is_never_the_value),
        cmocka_unit_test(is_the_same_in_every_release),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
