/* Policies in ConfigMaps: how they use one another, and what is kept of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "platform/kube/library.h"

static char file[] = "/tmp/kube_library_test.XXXXXX";
static struct kube_mirror configmaps = {.namespace = "home"};
static struct kube_library library;
static struct error error;

static int set_up(void **state)
{
    (void)state;
    unlink(file);
    configmaps.objects = json_object();
    kube_library_open(&library, &configmaps, file);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    kube_library_close(&library);
    json_decref(configmaps.objects);
    unlink(file);
    return 0;
}

static void restart(void)
{
    kube_library_close(&library);
    kube_library_open(&library, &configmaps, file);
}

static json_t *put_under(const char *name, const char *key, const char *text)
{
    AUTO_FREE char *place = xasprintf("home/%s", name);

    json_object_set_new(configmaps.objects, place, json_pack("{s:{s:s}}", "data", key, text));
    return json_object_get(configmaps.objects, place);
}

static void put(const char *name, const char *text)
{
    put_under(name, "policy", text);
}

/* What a running pod gets in one round. */
static struct policy *round_for(const char *policy, const char *ceiling)
{
    struct policy *unpacked = NULL;

    kube_library_check(&library, policy, &error);
    if (ceiling)
        kube_library_check(&library, ceiling, &error);

    const struct kube_policy *built =
        kube_library_build(&library, &(struct kube_choice){policy, ceiling});

    assert_non_null(built);
    assert_int_equal(policy_unpack(built->packed, &unpacked, &error), 0);
    kube_library_end_round(&library, true);
    return unpacked;
}

static bool allows(const char *policy, const char *ceiling, const char *name)
{
    CLEANUP(policy_freep) struct policy *built = round_for(policy, ceiling);

    return policy_decide(built, &(struct policy_target){.name = name}, 6, 443).allowed;
}

static void assert_says(const char *part)
{
    if (!strstr(error.text, part))
        fail_msg("'%s' lacks '%s'", error.text, part);
}

static void assert_refused(const char *policy, const char *ceiling, const char *part)
{
    const struct kube_policy *built;

    assert_int_equal(
        kube_library_admit(&library, &(struct kube_choice){policy, ceiling}, &built, &error),
        -EINVAL);
    assert_says(part);
}

static void test_a_change_reaches_all_that_use_it(void **state)
{
    (void)state;
    put("base", "allow one.test");
    put("left", "use base");
    put("right", "use base\nallow right.test");
    put("top", "use left right");
    assert_true(allows("top", NULL, "one.test"));
    assert_true(allows("top", NULL, "right.test"));
    put("base", "allow two.test");
    assert_false(allows("top", NULL, "one.test"));
    assert_true(allows("top", NULL, "two.test"));
}

static void test_a_preset_comes_first_and_that_is_told(void **state)
{
    (void)state;
    put("pypi", "use pypi\nallow extra.test");
    put("job", "\nuse pypi");
    assert_true(allows("pypi", NULL, "pypi.org"));
    assert_true(allows("pypi", NULL, "extra.test"));
    assert_true(allows("job", NULL, "pypi.org"));
    assert_false(allows("job", NULL, "extra.test"));
    assert_int_equal(
        kube_reading_check_names(kube_library_read(&library, "pypi"), &configmaps, &error), 0);
    assert_int_equal(
        kube_reading_check_names(kube_library_read(&library, "job"), &configmaps, &error), -EEXIST);
    assert_says("configmap:job:2: 'pypi' is built into 'use'");

    put("private", "deny pypi.org");
    put("other", "use github private");
    assert_int_equal(kube_library_check(&library, "other", &error), 0);
    assert_int_equal(
        kube_reading_check_names(kube_library_read(&library, "other"), &configmaps, &error),
        -EEXIST);
}

static void test_faults_name_the_configmap_and_the_line(void **state)
{
    (void)state;
    put("a", "use b");
    put("b", "allow b.test\nuse a");
    assert_refused("a", NULL, "configmap:b:2:5: cannot use 'a': it is already being read");
    put("b", "use b private");
    assert_refused("b", NULL, "configmap:b:1:5: cannot use 'b'");
    put("b", "\n\nuse gone");
    assert_refused("a", NULL, "configmap:b:3:5: cannot use 'gone'");
    assert_says("there is no ConfigMap 'gone' in the namespace home");
    put_under("gone", "polcy", "allow a.test");
    assert_refused("a", NULL, "has no key 'policy'; rename 'polcy'");
    put("gone", "include /etc/passwd");
    assert_refused("a", NULL, "configmap:gone:1:");

    for (int i = 0; i < 20; i++) {
        AUTO_FREE char *name = xasprintf("level%d", i);
        AUTO_FREE char *text = xasprintf("use level%d", i + 1);

        put(name, text);
    }
    assert_refused("level0", NULL,
                   "configmap:level16:1:5: cannot use 'level17': policies are nested");
}

static void test_which_configmaps_are_meant_as_policies(void **state)
{
    static const char *const slips[] = {"policy", "Policy", "polcy", "policies", "web.policy"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(slips); i++)
        assert_true(kube_bundle_is_meant(put_under("a", slips[i], "")));
    assert_false(kube_bundle_is_meant(put_under("kube-root-ca.crt", "ca.crt", "")));
    assert_false(kube_bundle_is_meant(put_under("settings", "egressctl.conf", "")));
}

static void test_the_last_valid_whole_stays_and_a_ceiling_tightens(void **state)
{
    (void)state;
    put("common", "allow one.test\nallow two.test");
    put("denials", "deny bad.example.com");
    put("job", "use common denials\nallow *.example.com");
    put("limit", "use common\nallow *.example.com");
    assert_true(allows("job", "limit", "two.test"));

    put("denials", "dney bad.example.com");
    put("job", "use common denials\nallow *.example.com\nallow new.test");
    put("common", "allow one.test\nallow new.test");
    restart();
    assert_true(allows("job", "limit", "one.test"));
    assert_false(allows("job", "limit", "bad.example.com"));
    assert_false(allows("job", "limit", "new.test"));
    assert_false(allows("job", "limit", "two.test"));
    assert_refused("job", "limit", "configmap:denials:1:1");

    json_object_clear(configmaps.objects);
    restart();
    assert_true(allows("job", "limit", "one.test"));
    assert_false(allows("job", "limit", "two.test"));
}

static void test_a_ceiling_that_drops_a_secret_holds(void **state)
{
    (void)state;
    put("job", "allow api.test\nallow two.test\nsecret TOKEN for api.test");
    put("limit", "allow api.test\nallow two.test\nsecret TOKEN for api.test");
    assert_true(allows("job", "limit", "two.test"));
    put("limit", "allow api.test");
    assert_false(allows("job", "limit", "two.test"));
    assert_true(allows("job", "limit", "api.test"));
    assert_refused("job", "limit", "TOKEN");
}

static void test_a_policy_that_would_get_round_its_ceiling_is_not_built(void **state)
{
    (void)state;
    put("job", "allow 10.0.0.0/8\nallow api.test private");
    put("limit", "allow 10.0.0.0/8\nallow api.test\ndeny https://api.test/admin/**");
    assert_int_equal(kube_library_check(&library, "job", &error), 0);
    assert_int_equal(kube_library_check(&library, "limit", &error), 0);
    assert_refused("job", "limit", "get round");
    assert_null(kube_library_build(&library, &(struct kube_choice){"job", "limit"}));
}

static void test_the_file_of_the_first_release_opens(void **state)
{
    static const char old[] = "{\"job\":\"use pypi\\nallow one.test\",\"odd\":7}";

    (void)state;
    assert_int_equal(file_replace(file, old, strlen(old), 0600), 0);
    put("job", "broken");
    restart();
    assert_true(allows("job", NULL, "one.test"));
    assert_true(allows("job", NULL, "pypi.org"));
}

static void test_only_a_change_is_compiled(void **state)
{
    (void)state;
    put("base", "allow one.test");
    put("job", "use base");
    put("limit", "broken");
    assert_true(allows("job", NULL, "one.test"));
    assert_refused("limit", NULL, "configmap:limit:1");

    const uint64_t before = library.compilations;

    put("base", "allow one.test");
    put("unrelated", "allow two.test");
    assert_true(allows("job", NULL, "one.test"));
    assert_refused("limit", NULL, "configmap:limit:1");
    assert_int_equal(library.compilations, before);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_change_reaches_all_that_use_it),
        TEST(test_a_preset_comes_first_and_that_is_told),
        TEST(test_faults_name_the_configmap_and_the_line),
        TEST(test_which_configmaps_are_meant_as_policies),
        TEST(test_the_last_valid_whole_stays_and_a_ceiling_tightens),
        TEST(test_a_ceiling_that_drops_a_secret_holds),
        TEST(test_a_policy_that_would_get_round_its_ceiling_is_not_built),
        TEST(test_the_file_of_the_first_release_opens),
        TEST(test_only_a_change_is_compiled),
    };

    close(mkstemp(file));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
