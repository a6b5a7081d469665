/* What admission adds to a pod whose requests are inspected, and which Secrets may serve it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "platform/kube/secrets.h"
#include "platform/webhook/inspection.h"
#include "platform/webhook/variables.h"
#include "policy_text.h"

#define VALUE "ghp_R3alR3alaaaabbbbccccddddeeeeffff0123"
#define BROKERED "allow api.test\nsecret TOKEN for api.test\n"
#define PLAIN_POD "{'metadata': {}, 'spec': {'containers': [{'name': 'main', 'image': 'a'}]}}"

static struct error error;

/* JSON with single quotes. */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static void assert_json(const json_t *value, const char *expected)
{
    AUTO_JSON json_t *wanted = parse(expected);
    AUTO_FREE char *found = json_dumps(value, JSON_SORT_KEYS);
    AUTO_FREE char *text = json_dumps(wanted, JSON_SORT_KEYS);

    assert_string_equal(found ?: "nothing", text);
}

static json_t *secret(const char *name, const char *label, const char *bound, const char *value)
{
    AUTO_FREE char *encoded = base64_encode(value, strlen(value));

    return json_pack("{s:{s:s, s:{s:s}, s:{s:s}}, s:{s:s}}", "metadata", "name", name, "labels",
                     KUBE_SECRET, label, "annotations", KUBE_SECRET_NAMESPACES, bound, "data",
                     "TOKEN", encoded);
}

static json_t *list_of(const json_t *pod, const char *key)
{
    return json_object_get(json_object_get(pod, "spec"), key);
}

/* For the namespace "team". It takes `secrets`. */
static int admit(json_t *pod, const char *rules, const char *ceiling, json_t *secrets)
{
    CLEANUP(policy_freep)
    struct policy *policy =
        ceiling ? policy_from_text_under(rules, ceiling) : policy_from_text(rules);
    AUTO_JSON json_t *namespace = parse("{'metadata': {'name': 'team'}}");
    AUTO_JSON json_t *containers = json_array();
    AUTO_JSON json_t *warnings = json_array();
    AUTO_JSON json_t *owned = secrets;

    json_array_extend(containers, list_of(pod, "initContainers"));
    json_array_extend(containers, list_of(pod, "containers"));
    return webhook_inspect_under(
        &(struct webhook_admission){
            .namespace = namespace, .pod = pod, .containers = containers, .warnings = warnings},
        policy, owned, &error);
}

static json_t *bound_token(void)
{
    return json_pack("[o]", secret("keys", "true", "other, team", VALUE "\n"));
}

static const char *variable(const json_t *container, const char *name)
{
    return json_text(webhook_variable(container, name), "value") ?: "unset";
}

static void leaves_a_pod_alone_if_nothing_is_inspected(void **state)
{
    static const char *const policies[] = {"allow api.test\n", "allow GET http://api.test\n",
                                           "allow api.test\nsecret TOKEN for api.test optional\n"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        AUTO_JSON json_t *pod = parse(PLAIN_POD);

        assert_int_equal(admit(pod, policies[i], NULL, NULL), 0);
        assert_json(pod, PLAIN_POD);
    }
}

static void gives_the_authority_to_a_pod_that_asks_and_drops_a_forged_note(void **state)
{
    AUTO_JSON json_t *pod =
        parse("{'metadata': {'annotations': {'egressctl/trust': 'true', "
              "'egressctl/placeholders': 'x'}}, 'spec': {'containers': [{'name': 'main'}]}}");

    (void)state;
    assert_int_equal(admit(pod, "allow api.test\n", NULL, bound_token()), 0);
    assert_true(kube_pod_trusts(pod));
    assert_null(kube_annotation(pod, KUBE_PLACEHOLDERS));
}

static void prepares_each_container_just_before_it_and_only_once(void **state)
{
    static const char *const order[] = {"egressctl-trust-init", "init", "egressctl-trust-side",
                                        "side", "egressctl-trust-main"};
    AUTO_JSON json_t *pod =
        parse("{'metadata': {}, 'spec': {'initContainers': [{'name': 'init'}, {'name': 'side', "
              "'restartPolicy': 'Always'}], 'containers': [{'name': 'main'}, {'name': "
              "'a-name-of-sixty-three-characters-which-is-all-that-one-may-have'}]}}");

    (void)state;
    assert_int_equal(admit(pod, BROKERED, NULL, bound_token()), 0);

    const json_t *first = list_of(pod, "initContainers");

    assert_int_equal(json_array_size(first), ARRAY_SIZE(order) + 1);
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        assert_string_equal(json_text(json_array_get(first, i), "name"), order[i]);
    assert_null(json_object_get(json_array_get(first, 2), "restartPolicy"));
    assert_int_equal(strlen(json_text(json_array_get(first, ARRAY_SIZE(order)), "name")), 63);

    AUTO_JSON json_t *again = json_deep_copy(pod);

    assert_int_equal(admit(again, BROKERED, NULL, bound_token()), 0);
    assert_true(json_equal(pod, again));
}

static void shows_the_preparer_what_the_container_had(void **state)
{
    AUTO_JSON json_t *pod = parse(
        "{'metadata': {}, 'spec': {'containers': [{'name': 'main', 'image': 'a', 'args': ['x'], "
        "'env': [{'name': 'SSL_CERT_FILE', 'value': '/own'}, {'name': 'npm_config_cafile', "
        "'value': '/own'}], 'volumeMounts': [{'name': 'own', 'mountPath': '/etc/ssl/'}], "
        "'resources': {'limits': {'cpu': '1', 'example.com/gpu': '1'}}, 'securityContext': "
        "{'runAsUser': 7, 'capabilities': {'add': ['NET_ADMIN'], 'drop': ['ALL']}}}]}}");

    (void)state;
    assert_int_equal(admit(pod, "allow read https://api.test\n", NULL, NULL), 0);

    const json_t *preparer = json_array_get(list_of(pod, "initContainers"), 0);
    const json_t *own = json_array_get(list_of(pod, "containers"), 0);

    assert_string_equal(json_text(preparer, "image"), "a");
    assert_string_equal(variable(preparer, "SSL_CERT_FILE"), "/own");
    assert_null(json_object_get(preparer, "args"));
    assert_json(json_object_get(preparer, "resources"), "{'limits': {'cpu': '1'}, 'requests': {}}");
    assert_json(json_object_get(preparer, "securityContext"),
                "{'runAsUser': 7, 'capabilities': {'drop': ['ALL']}}");
    assert_string_equal(variable(own, "SSL_CERT_FILE"), "/.egressctl-trust/SSL_CERT_FILE.pem");
    assert_string_equal(variable(own, "npm_config_cafile"),
                        "/.egressctl-trust/npm_config_cafile.pem");
    assert_string_equal(variable(own, "COMPOSER_CAFILE"), "unset");
    assert_json(json_object_get(own, "volumeMounts"),
                "[{'name': 'own', 'mountPath': '/etc/ssl/'}, {'name': 'egressctl-trust', "
                "'subPath': 'main', 'mountPath': '/.egressctl-trust', 'readOnly': true}]");
}

static void puts_the_placeholder_in_place_of_what_the_pod_gave(void **state)
{
    AUTO_JSON json_t *pod = parse(
        "{'metadata': {}, 'spec': {'containers': [{'name': 'main', 'env': ["
        "{'name': 'TOKEN', 'valueFrom': {'secretKeyRef': {'name': 'mine', 'key': 'k'}}}, "
        "{'name': 'GIT_CONFIG_PARAMETERS', 'value': 'own'}, {'name': 'TOKEN', 'value': 'mine'}]}]}}");

    (void)state;
    assert_int_equal(admit(pod, BROKERED, NULL, bound_token()), 0);

    const json_t *own = json_array_get(list_of(pod, "containers"), 0);
    const char *placeholder = variable(own, "TOKEN");
    AUTO_JSON json_t *note = kube_pod_placeholders(pod);
    AUTO_FREE char *whole = json_dumps(pod, 0);

    assert_int_equal(strlen(placeholder), strlen(VALUE));
    assert_memory_equal(placeholder, "ghp_", 4);
    assert_string_equal(json_text(json_object_get(note, "placeholders"), "TOKEN"), placeholder);
    assert_json(json_object_get(note, "secrets"), "{'TOKEN': 'keys'}");
    assert_memory_equal(variable(own, "GIT_CONFIG_PARAMETERS"), "own 'credential.", 16);
    assert_null(strstr(whole, "mine"));
    assert_null(strstr(whole, &VALUE[4]));
}

static void assert_refused(const char *rules, const char *ceiling, json_t *secrets,
                           const char *cause)
{
    AUTO_JSON json_t *pod = parse(PLAIN_POD);

    assert_true(admit(pod, rules, ceiling, secrets) < 0);
    if (!strstr(error.text, cause) || strstr(error.text, &VALUE[4]))
        fail_msg("wanted '%s', and got: %s", cause, error.text);
}

static void refuses_a_pod_whose_secret_is_not_to_be_had(void **state)
{
    static const char *const cases[][4] = {
        {"true", "other", VALUE, "no Secret with that key is bound to the namespace team"},
        {"true", "teams,tea,a-team", VALUE, "is bound"},
        {"true", "*", VALUE, "is bound"},
        {"true", "", VALUE, "is bound"},
        {"false", "team", VALUE, "is bound"},
        {"true", "team", "", "its key in the Secret keys is empty"},
        {"true", "team", "short", "fewer than 8"},
        {"true", "team", VALUE "\nmore", "a line break"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(BROKERED, NULL,
                       json_pack("[o]", secret("keys", cases[i][0], cases[i][1], cases[i][2])),
                       cases[i][3]);
    assert_refused(
        BROKERED, NULL,
        json_pack("[o, o]", secret("a", "true", "team", VALUE), secret("b", "true", "team", VALUE)),
        "the Secrets a and b both");
    assert_refused(BROKERED, "allow .test\nsecret TOKEN for other.test\n", bound_token(),
                   "beyond the ceiling");
    assert_refused("allow api.test\nsign api.test\n", NULL, NULL, "no key to sign with");
}

static void ignores_a_note_that_is_not_the_webhooks(void **state)
{
    static const char *const notes[] = {"",
                                        "7",
                                        "[]",
                                        "{\"placeholders\": {\"A\": 1}}",
                                        "{\"placeholders\": \"A\"}",
                                        "{\"placeholders\": {"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(notes); i++) {
        AUTO_JSON json_t *pod =
            json_pack("{s:{s:{s:s}}}", "metadata", "annotations", KUBE_PLACEHOLDERS, notes[i]);
        AUTO_JSON json_t *note = kube_pod_placeholders(pod);

        assert_int_equal(json_object_size(json_object_get(note, "placeholders")), 0);
    }
}

static void reads_and_writes_base64_of_each_length(void **state)
{
    static const char *const pairs[][2] = {
        {"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foo", "Zm9v"}, {"\xfb\xff\xfe?", "+//+Pw=="}};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        size_t size;
        AUTO_FREE char *text = base64_encode(pairs[i][0], strlen(pairs[i][0]));
        AUTO_FREE char *bytes = base64_decode(text, strlen(text), &size);

        assert_string_equal(text, pairs[i][1]);
        assert_string_equal(bytes, pairs[i][0]);
        assert_int_equal(size, strlen(pairs[i][0]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_a_pod_alone_if_nothing_is_inspected),
        cmocka_unit_test(gives_the_authority_to_a_pod_that_asks_and_drops_a_forged_note),
        cmocka_unit_test(prepares_each_container_just_before_it_and_only_once),
        cmocka_unit_test(shows_the_preparer_what_the_container_had),
        cmocka_unit_test(puts_the_placeholder_in_place_of_what_the_pod_gave),
        cmocka_unit_test(refuses_a_pod_whose_secret_is_not_to_be_had),
        cmocka_unit_test(ignores_a_note_that_is_not_the_webhooks),
        cmocka_unit_test(reads_and_writes_base64_of_each_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
