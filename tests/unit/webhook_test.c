#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/capability.h>
#include <sys/stat.h>

#include "base/file.h"
#include "platform/kube/gate.h"
#include "platform/kube/refusals.h"
#include "platform/kube/volume.h"
#include "platform/webhook/certificate.h"
#include "platform/webhook/inject.h"
#include "webhook_reviews.h"

static const struct webhook_reviewer reviewer = {.image = WEBHOOK_IMAGE};

/* JSON with single quotes. */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *json = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(json);
    return json;
}

static json_t *pod_with(const char *members)
{
    AUTO_FREE char *text = xasprintf("{'spec': {'containers': [{'name': 'main'}]%s%s}}",
                                     *members ? ", " : "", members);

    return parse(text);
}

static json_t *mutated(const char *members)
{
    AUTO_JSON json_t *pod = pod_with(members);
    AUTO_JSON json_t *review = review_of(pod);
    AUTO_JSON json_t *answer = webhook_mutate(&reviewer, review);
    const json_t *response = json_object_get(answer, "response");

    assert_true(json_is_true(json_object_get(response, "allowed")));
    assert_string_equal(json_text(response, "uid"), "17");
    return patched(pod, response);
}

static json_t *wait_of(const json_t *pod)
{
    return json_array_get(json_object_get(json_object_get(pod, "spec"), "initContainers"), 0);
}

/* `refusal` is NULL for success. */
static void assert_outcome(int result, const struct error *error, const char *refusal,
                           const char *input)
{
    if (refusal ? result == 0 || !strstr(error->text, refusal) : result != 0)
        fail_msg("%s: %s", input, result ? error->text : "it was accepted");
}

static void a_second_pass_changes_nothing(void **state)
{
    AUTO_JSON json_t *pod = mutated("'initContainers': [{'name': 'setup'}]");
    AUTO_JSON json_t *review = review_of(pod);
    AUTO_JSON json_t *again = webhook_mutate(&reviewer, review);
    AUTO_JSON json_t *verdict = webhook_validate(&reviewer, review);

    (void)state;
    assert_string_equal(kube_annotation(pod, "egressctl/selected"), "true");
    assert_string_equal(json_text(wait_of(pod), "image"), WEBHOOK_IMAGE);
    assert_null(json_object_get(json_object_get(again, "response"), "patch"));
    assert_true(json_is_true(json_object_get(json_object_get(verdict, "response"), "allowed")));
}

static void the_wait_container_takes_after_the_pod(void **state)
{
    static const struct {
        const char *members, *key, *expected;
    } cases[] = {
        {"", "resources", "{}"},
        {"'containers': [{'resources': {'limits': {'cpu': '1', 'lab.test/gpu': '1'}}}, {}]",
         "resources", "{'limits': {'cpu': '1'}}"},
        {"", "runAsUser", "65532"},
        {"'securityContext': {'runAsUser': 0}", "runAsUser", "65532"},
        {"'securityContext': {'runAsUser': 1000680000}", "runAsUser", "1000680000"},
        {"'initContainers': [{}, {'name': 'egressctl-wait', 'imagePullPolicy': 'Always'}]",
         "imagePullPolicy", "'Always'"},
        {"'initContainers': [{'name': 'egressctl-wait', 'image': 'forged'}]", "image",
         "'" WEBHOOK_IMAGE "'"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_t *pod = mutated(cases[i].members);
        AUTO_JSON json_t *expected = parse(cases[i].expected);
        const json_t *wait = wait_of(pod);

        if (!json_equal(expected, json_object_get(wait, cases[i].key)
                                      ?: json_object_get(json_object_get(wait, "securityContext"),
                                                         cases[i].key)))
            fail_msg("%s: %s is not %s", cases[i].members, cases[i].key, cases[i].expected);
    }
}

#define OWN_MOUNT "{'name': 'egressctl', 'mountPath': '/.egressctl', 'readOnly': true}"
#define MOUNTS(first, second)                                                                      \
    "{'volumeMounts': [" OWN_MOUNT ", {'mountPath': '" first "'}, {'mountPath': '" second "'}]}"

static void only_a_harmless_change_to_the_wait_container_passes(void **state)
{
    static const struct {
        const char *change, *refusal;
    } cases[] = {
        {"{'env': [{'name': 'AWS_REGION'}]}", NULL},
        {"{'image': 'registry.test:5000/egressctl:1@sha256:00'}", NULL},
        {"{'image': 'mirror.test/egressctl:2'}", NULL},
        {MOUNTS("/var/run/secrets/a", "/usr/share/zoneinfo"), NULL},
        {"{'name': 'other'}", "first init container"},
        {"{'image': 'registry.test:5001/egressctl:2'}", "imageMirrors"},
        {"{'image': 'registry.test:5000/egressctl-not:2'}", "imageMirrors"},
        {"{'image': 'registry.test'}", "imageMirrors"},
        {"{'image': ''}", "imageMirrors"},
        {"{'command': ['egressctl', '--version']}", "'command'"},
        {"{'restartPolicy': 'Always'}", "'restartPolicy'"},
        {"{'lifecycle': {}}", "'lifecycle'"},
        {"{'terminationMessagePath': '/.egressctl/enforced'}", "'terminationMessagePath'"},
        {"{'volumeMounts': []}", "'volumeMounts'"},
        {"{'volumeMounts': [{'name': 'forged', 'mountPath': '/.egressctl'}]}", "'volumeMounts'"},
        {MOUNTS("/a", "/.egressctl/enforced"), "'volumeMounts'"},
        {MOUNTS("/a", "/usr/libexec/"), "'volumeMounts'"},
        {MOUNTS("/a", "/"), "'volumeMounts'"},
        {MOUNTS("/a", "usr"), "'volumeMounts'"},
        {MOUNTS("/a", "/b/../usr"), "'volumeMounts'"},
        {MOUNTS("/a/link", "/a"), "'volumeMounts'"},
        {MOUNTS("/run/a", "/var/run/a/link"), "'volumeMounts'"},
    };
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_t *pod = mutated("");

        json_object_update_new(wait_of(pod), parse(cases[i].change));
        assert_outcome(
            webhook_inject_check(pod, WEBHOOK_IMAGE, "a.test/b mirror.test/egressctl", &error),
            &error, cases[i].refusal, cases[i].change);
    }

    AUTO_JSON json_t *pod = mutated("");

    json_object_set_new(json_object_get(pod, "spec"), "volumes",
                        parse("[{'name': 'egressctl', 'downwardAPI': {'items': [{}]}}]"));
    assert_outcome(webhook_inject_check(pod, WEBHOOK_IMAGE, NULL, &error), &error, "has its volume",
                   "an item");
}

static void what_is_no_review_of_a_pod_gets_no_answer(void **state)
{
    static const char *const changes[] = {"{'uid': 1}", "{'kind': {'kind': 'Secret'}}",
                                          "{'namespace': '../secrets'}", "{'object': []}"};
    AUTO_JSON json_t *pod = pod_with("");

    (void)state;
    assert_null(webhook_mutate(&reviewer, NULL));
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        AUTO_JSON json_t *review = review_of(pod);

        json_object_update_new(json_object_get(review, "request"), parse(changes[i]));
        assert_null(webhook_mutate(&reviewer, review));
        assert_null(webhook_validate(&reviewer, review));
    }
}

#define ADDS(capability) "'securityContext': {'capabilities': {'add': ['" capability "']}}"

static void the_node_refuses_a_pod_that_could_leave(void **state)
{
    static const struct {
        const char *members, *refusal, *in_mesh;
    } cases[] = {
#define EVERYWHERE(members, refusal) {members, refusal, refusal}
        EVERYWHERE("'hostNetwork': false, 'volumes': [{'emptyDir': {}}]", NULL),
        EVERYWHERE("'containers': [{" ADDS("cap_Net_Raw") "}]", NULL),
        EVERYWHERE("'containers': [{'volumeMounts': [{'name': 'egressctl'}]}]", NULL),
        EVERYWHERE("'hostNetwork': true", "remove hostNetwork"),
        EVERYWHERE("'hostPID': true", "remove hostPID"),
        EVERYWHERE("'hostIPC': true", "remove hostIPC"),
        EVERYWHERE("'volumes': [{'name': 'v', 'hostPath': {}}]", "hostPath volume v"),
        EVERYWHERE("'volumes': [{'name': 'v', 'gitRepo': {}}]", "would connect"),
        EVERYWHERE("'ephemeralContainers': [{'securityContext': {'privileged': true}}]",
                   "privileged"),
        EVERYWHERE("'containers': [{'securityContext': {'procMount': 'Unmasked'}}]", "procMount"),
        EVERYWHERE("'containers': [{'livenessProbe': {'httpGet': {'host': ''}}}]", NULL),
        EVERYWHERE("'containers': [{'startupProbe': {'tcpSocket': {'host': 'a'}}}]", "'host'"),
        EVERYWHERE("'containers': [{'lifecycle': {'preStop': {'httpGet': {'host': 'a'}}}}]",
                   "'host'"),
        EVERYWHERE("'containers': [{" ADDS("all") "}]", "capability all"),
        EVERYWHERE("'containers': [{" ADDS("\\u017fys_admin") "}]", "could leave"),
        EVERYWHERE("'containers': [{" ADDS("KILL LEASE") "}]", "could leave"),
        EVERYWHERE("'containers': [{" ADDS("NET_ADMIN") "}]", "NET_ADMIN"),
        EVERYWHERE("'initContainers': [{'restartPolicy': 'Always', " ADDS("NET_ADMIN") "}]",
                   "NET_ADMIN"),
        EVERYWHERE(
            "'initContainers': [{'name': 'egressctl-wait'}, {'volumeMounts': [{'name': 'egressctl'}]}]",
            "readOnly"),
        {"'initContainers': [{" ADDS("CAP_net_admin") "}]", "NET_ADMIN", NULL},
    };
    AUTO_JSON json_t *mesh = parse("{'metadata': {'labels': {'egressctl/mesh': 'true'}}}");
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_t *pod = pod_with(cases[i].members);

        assert_outcome(kube_refusals_check(NULL, pod, &error), &error, cases[i].refusal,
                       cases[i].members);
        assert_outcome(kube_refusals_check(mesh, pod, &error), &error, cases[i].in_mesh,
                       cases[i].members);
    }
    setenv(KUBE_HANDLERS_VARIABLE, "runc nvidia", 1);
    assert_int_equal(kube_runtime_check("gpu", "nvidia", &error), 0);
    assert_outcome(kube_runtime_check("safe", "run", &error), &error, "runtimeHandlers", "run");
}

static void the_api_server_and_the_node_accept_the_same_capabilities(void **state)
{
    AUTO_JSON json_t *mesh = parse("{'metadata': {'labels': {'egressctl/mesh': 'true'}}}");
    AUTO_FREE char *manifest = NULL;
    struct error error;

    (void)state;
    assert_int_equal(
        file_read_at(AT_FDCWD, "packaging/kubernetes/admission.yaml", SIZE_MAX, &manifest, NULL),
        0);
    for (cap_value_t value = 0; value <= CAP_LAST_CAP; value++) {
        char *name = cap_to_name(value);
        AUTO_FREE char *members = xasprintf("'initContainers': [{" ADDS("%s") "}]", name);
        AUTO_FREE char *amid = xasprintf("%s|", name + strlen("cap_"));
        AUTO_FREE char *last = xasprintf("|%s)", name + strlen("cap_"));
        AUTO_JSON json_t *pod = pod_with(members);
        const bool is_listed = strcasestr(manifest, amid) || strcasestr(manifest, last);

        cap_free(name);
        assert_outcome(kube_refusals_check(mesh, pod, &error), &error,
                       is_listed ? NULL : "could leave", members);
    }
}

static void a_pod_counts_as_waiting_until_another_container_runs(void **state)
{
    AUTO_JSON json_t *pod = mutated("");
    AUTO_JSON json_t *older = pod_with("");

    (void)state;
    assert_false(kube_gate_is_closed(older));
    assert_false(kube_gate_is_ahead(older));
    assert_true(kube_gate_is_ahead(pod));
    json_object_set_new(
        pod, "status",
        parse("{'initContainerStatuses': [{'name': 'egressctl-wait', 'state': {'running': {}}}]}"));
    assert_true(kube_gate_is_closed(pod));
    assert_false(kube_gate_is_ahead(pod));
    json_object_set_new(
        pod, "status",
        parse("{'ephemeralContainerStatuses': [{'name': 'debug', 'state': {'running': {}}}]}"));
    assert_true(kube_gate_is_closed(pod));
    assert_true(kube_gate_is_bypassed(pod));
    assert_false(kube_gate_is_ahead(pod));
    json_object_set_new(pod, "status",
                        parse("{'containerStatuses': [{'state': {'running': {}}}]}"));
    assert_false(kube_gate_is_closed(pod));
}

static void nothing_is_written_or_read_through_a_link(void **state)
{
    char path[] = "/tmp/egressctl-volume.XXXXXX";
    AUTO_CLOSE const int volume = open(mkdtemp(path), O_RDONLY | O_DIRECTORY);
    struct error error;
    struct stat status;

    (void)state;
    assert_int_equal(kube_volume_write(volume, "victim", "safe", 4, &error), 0);
    assert_int_equal(symlinkat("victim", volume, "word"), 0);
    assert_int_equal(symlinkat("victim", volume, ".draft"), 0);
    assert_false(kube_volume_holds(volume, "word", "safe", 4));

    const mode_t mask = umask(077);
    assert_int_equal(kube_volume_write(volume, "word", "12", 2, &error), 0);
    umask(mask);
    assert_true(kube_volume_holds(volume, "victim", "safe", 4));
    assert_true(kube_volume_holds(volume, "word", "12", 2));
    assert_false(kube_volume_holds(volume, "word", "1", 1));
    assert_int_equal(fstatat(volume, "word", &status, 0), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0444);
    assert_int_equal(kube_volume_open("../..", &error), -EINVAL);

    unlinkat(volume, "victim", 0);
    unlinkat(volume, "word", 0);
    assert_int_equal(rmdir(path), 0);
}

static void a_certificate_lasts_only_with_its_own_key_and_host(void **state)
{
    AUTO_FREE char *certificate = NULL, *key = NULL, *other = NULL, *other_key = NULL;
    struct error error;

    (void)state;
    assert_int_equal(webhook_certificate_make("a.svc", &certificate, &key, &error), 0);
    assert_int_equal(webhook_certificate_make("a.svc", &other, &other_key, &error), 0);
    assert_true(webhook_certificate_lasts(certificate, key, "a.svc", 300));
    assert_false(webhook_certificate_lasts(certificate, key, "a.svc", 400));
    assert_false(webhook_certificate_lasts(certificate, key, "b.svc", 0));
    assert_false(webhook_certificate_lasts(certificate, other_key, "a.svc", 0));
    assert_false(webhook_certificate_lasts("junk", key, "a.svc", 0));
    assert_false(webhook_certificate_lasts(NULL, NULL, "a.svc", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_pass_changes_nothing),
        cmocka_unit_test(the_wait_container_takes_after_the_pod),
        cmocka_unit_test(only_a_harmless_change_to_the_wait_container_passes),
        cmocka_unit_test(what_is_no_review_of_a_pod_gets_no_answer),
        cmocka_unit_test(the_node_refuses_a_pod_that_could_leave),
        cmocka_unit_test(the_api_server_and_the_node_accept_the_same_capabilities),
        cmocka_unit_test(a_pod_counts_as_waiting_until_another_container_runs),
        cmocka_unit_test(nothing_is_written_or_read_through_a_link),
        cmocka_unit_test(a_certificate_lasts_only_with_its_own_key_and_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
