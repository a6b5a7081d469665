/* The labels that a sandbox gets from its pod and its namespace. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "model/workload_labels.h"
#include "platform/kube/labels.h"

static json_t *object_with(const char *namespace, json_t *labels)
{
    return json_pack("{s:{s:s*, s:o}}", "metadata", "namespace", namespace, "labels", labels);
}

/* As the daemon gets them. */
static struct sandbox_config config_for(json_t *of_namespace, json_t *of_pod)
{
    AUTO_JSON json_t *namespace = object_with(NULL, of_namespace);
    AUTO_JSON json_t *pod = object_with("team", of_pod);
    CLEANUP(kube_labels_clear) struct api_relabel labels = kube_labels_make(namespace, pod, false);
    AUTO_JSON json_t *sent = fields_write(api_relabel_fields, &labels);
    struct sandbox_config config = {0};

    assert_int_equal(fields_read(sandbox_config_fields, sent, &config, &(struct error){0}), 0);

    AUTO_JSON json_t *stored = fields_write(sandbox_config_fields, &config);
    assert_true(kube_labels_are_set(&labels, stored));
    return config;
}

static bool is_selected(const struct sandbox_config *config, const char *key, const char *value)
{
    CLEANUP(labels_clear) struct labels wanted = {0};

    labels_set(&wanted, key, value);
    return sandbox_config_has_labels(config, &wanted);
}

static void test_the_namespace_wins_and_a_pod_spoofs_nothing(void **state)
{
    CLEANUP(sandbox_config_clear)
    struct sandbox_config config =
        config_for(json_pack("{s:s, s:s}", "tenant", "acme", WORKLOAD_LABEL_LOCKDOWN, "true"),
                   json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "tenant", "other", "app", "",
                             "pod_uid", "x", "pod_sandbox", "x", KUBE_LOCKDOWN_ONLY, "true",
                             WORKLOAD_LABEL_LOCKDOWN, "false"));

    (void)state;
    assert_true(is_selected(&config, "tenant", "acme"));
    assert_true(is_selected(&config, "app", ""));
    assert_true(is_selected(&config, WORKLOAD_LABEL_LOCKDOWN, "true"));
    assert_int_equal(config.workload_labels.count, 3);
}

static void test_many_labels_displace_and_hide_none(void **state)
{
    json_t *labels = json_object();

    (void)state;
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *key = xasprintf("%s%d", i % 2 ? "a" : "egressctl", i);

        json_object_set_new(labels, key, json_string(""));
    }
    json_object_update_new(labels, json_pack("{s:s, s:s, s:s}", "tenant", "other", "zone", "last",
                                             WORKLOAD_LABEL_LOCKDOWN, "true"));

    CLEANUP(sandbox_config_clear)
    struct sandbox_config config = config_for(json_pack("{s:s}", "tenant", "acme"), labels);

    assert_string_equal(labels_get(&config.workload_labels, WORKLOAD_LABEL_LOCKDOWN), "true");
    assert_string_equal(labels_get(&config.workload_labels, "tenant"), "acme");
    assert_null(labels_get(&config.workload_labels, "zone"));
    assert_true(is_selected(&config, "zone", "last"));
    assert_false(is_selected(&config, "zone", "las"));
    assert_false(is_selected(&config, "tenant", "other"));
}

static void test_only_a_plain_no_is_no_lockdown(void **state)
{
    static const char *const values[] = {"false", "False", "no",   "off", "0", "true",
                                         "True",  "yes",   "ture", "1",   ""};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        AUTO_JSON json_t *object =
            object_with(NULL, json_pack("{s:s}", WORKLOAD_LABEL_LOCKDOWN, values[i]));

        assert_int_equal(kube_asks_for_lockdown(object), i >= 5);
    }
    assert_false(kube_asks_for_lockdown(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_namespace_wins_and_a_pod_spoofs_nothing),
        cmocka_unit_test(test_many_labels_displace_and_hide_none),
        cmocka_unit_test(test_only_a_plain_no_is_no_lockdown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
