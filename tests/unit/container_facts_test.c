/* Who set a container's labels, what they choose, and the engines' files that tell. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/oci_choice.h"
#include "model/workload_labels.h"
#include "platform/docker/files.h"
#include "platform/oci/describe.h"

#define HEX(digit) EIGHT(EIGHT(digit))
#define EIGHT(text) text text text text text text text text

/* With ' for ". */
static char *quoted(const char *text)
{
    char *copy = xstrdup(text);

    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

static json_t *parse(const char *text)
{
    AUTO_FREE char *json = text ? quoted(text) : NULL;

    return json ? json_loads(json, 0, NULL) : NULL;
}

static struct container_facts facts_of(const char *labels, const char *environment,
                                       const char *image, const char *command)
{
    return (struct container_facts){.labels = parse(labels),
                                    .environment = parse(environment),
                                    .image = parse(image),
                                    .command = parse(command)};
}

static void test_setters(void **state)
{
    static const char same[] = "{'config': {'Labels': {'K': 'v'}, 'Env': ['K=v']}}";
    static const struct {
        const char *image, *command;
        enum setter label, variable;
    } cases[] = {
        {"{'config': {}}", NULL, SET_BY_OPERATOR, SET_BY_OPERATOR},
        {"{'config': {'Labels': {'K': 'w'}, 'Env': ['K=w', 'KK=v']}}", NULL, SET_BY_OPERATOR,
         SET_BY_OPERATOR},
        {same, NULL, SET_BY_EITHER, SET_BY_EITHER},
        {"{'config': {}, 'CONFIG': {'label\\u017f': {'K': 'v'}, 'env': [' K=v']}}", NULL,
         SET_BY_EITHER, SET_BY_EITHER},
        {"{'config': {'Env': ['*']}}", NULL, SET_BY_OPERATOR, SET_BY_EITHER},
        {same, "['podman', 'run', 'image']", SET_BY_IMAGE, SET_BY_IMAGE},
        {same, "['podman', 'run', '-l', 'K=v', 'image']", SET_BY_OPERATOR, SET_BY_EITHER},
        {same, "['podman', 'create', '--env=K=v', 'image']", SET_BY_EITHER, SET_BY_OPERATOR},
        {same, "['podman', 'run', '--label-file', 'file', 'image']", SET_BY_EITHER, SET_BY_EITHER},
        {same, "['podman', 'kube', 'play', 'file']", SET_BY_EITHER, SET_BY_EITHER},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(container_facts_clear)
        struct container_facts facts =
            facts_of("{'K': 'v'}", "['K=v']", cases[i].image, cases[i].command);

        assert_int_equal(container_facts_label(&facts, "K").by, cases[i].label);
        assert_int_equal(container_facts_variable(&facts, "K").by, cases[i].variable);
    }
}

static void test_project_of_an_image_that_compose_built(void **state)
{
    static const char image[] = "{'config': {'Labels': {'com.docker.compose.project': 'shop'}}}";
    static const char *const labels[] = {
        "{'com.docker.compose.project': 'shop'}",
        "{'com.docker.compose.project': 'shop', 'com.docker.compose.config-hash': 'abc'}",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
        CLEANUP(container_facts_clear)
        struct container_facts facts = facts_of(labels[i], NULL, image, NULL);
        CLEANUP(container_identity_clear)
        struct api_relabel identity = container_facts_identity(&facts);

        assert_int_equal(
            labels_get(&identity.workload_labels, "com.docker.compose.project") != NULL, i);
    }
}

static void test_image_cannot_crowd_out_a_label(void **state)
{
    struct label wanted = {(char *)"tenant", (char *)"acme,ltd"},
                 other = {(char *)"tenant", (char *)"x"};

    (void)state;
    for (int count = 200; count <= 20000; count *= 100) {
        CLEANUP(container_facts_clear) struct container_facts facts = {.labels = json_object()};
        CLEANUP(sandbox_config_clear) struct sandbox_config config = {0};

        for (int i = 0; i < count; i++) {
            AUTO_FREE char *key = xasprintf("k%d", i);

            json_object_set_new(facts.labels, key, json_string(""));
        }
        json_object_set_new(facts.labels, wanted.key, json_string(wanted.value));
        facts.image = json_pack("{s:{s:O}}", "config", "Labels", facts.labels);
        container_facts_label_config(&facts, &config);
        assert_false(sandbox_config_has_labels(&config, &(struct labels){&wanted, 1}));
        assert_true(sandbox_config_may_have_labels(&config, &(struct labels){&wanted, 1}));
        assert_int_equal(sandbox_config_may_have_labels(&config, &(struct labels){&other, 1}),
                         count > 200);
    }
}

static void test_refused_choices(void **state)
{
    static const struct {
        const char *labels, *environment;
        bool has_ceiling;
        const char *cause;
    } cases[] = {
        {"{'egressctl.policy': 'pypi', 'egressctl.ceiling': 'pypi'}", NULL, false,
         "with --ceiling"},
        {"{'egressctl.policy': ''}", NULL, true, "the name of one preset"},
        {"{'egressctl.ceiling': '../x'}", NULL, true, "the name of one preset"},
        {"{'egressctl.policy': 'pypi'}", "['EGRESSCTL_POLICY=npm']", true, "give one"},
        {"{'egressctl.for': '10'}", NULL, true, "egressctl.for: "},
        {"{'egressctl.for': '0s'}", NULL, true, "egressctl.for: "},
        {"{'Egressctl.policy': 'pypi'}", NULL, true, "there is no label"},
        {"{'egressctl/policy': 'pypi'}", NULL, true, "there is no label"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(container_facts_clear)
        struct container_facts facts = facts_of(cases[i].labels, cases[i].environment, NULL, NULL);
        CLEANUP(sandbox_options_clear) struct sandbox_options options = {0};
        struct error error;

        if (cases[i].has_ceiling)
            APPEND(options.sources.ceilings, options.sources.ceiling_count, "github");
        assert_true(oci_choice_apply(&facts, &options, &error) < 0);
        assert_non_null(strstr(error.text, cases[i].cause));
    }
}

static void test_unknown_engine(void **state)
{
    AUTO_JSON json_t *spec = parse("{'process': {'env': ['EGRESSCTL_POLICY=pypi']}}");
    CLEANUP(container_facts_clear) struct container_facts facts = {0};
    struct error error;

    (void)state;
    assert_int_equal(oci_read_facts("job",
                                    "/run/containerd/io.containerd.runtime.v2.task/default/job",
                                    spec, &facts, &error),
                     -ENOTSUP);
}

static void test_fitting_twice(void **state)
{
    AUTO_JSON json_t *many = json_pack("{s:s, s:n}", "com.docker.compose.project", "shop", "bad");

    (void)state;
    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *key = xasprintf("k%d", i);

        json_object_set_new(many, key, json_string(""));
    }

    CLEANUP(labels_clear) struct labels once = workload_labels_fit(many);
    AUTO_JSON json_t *first = field_labels.write(&once);
    CLEANUP(labels_clear) struct labels twice = workload_labels_fit(first);
    AUTO_JSON json_t *second = field_labels.write(&twice);

    assert_true(json_has_text(first, "com.docker.compose.project", "shop"));
    assert_true(json_has_text(first, WORKLOAD_LABELS_OMITTED, "138"));
    assert_true(json_equal(first, second));
}

static void put(const char *root, const char *directory, const char *name, const char *text)
{
    AUTO_FREE char *parent = xasprintf("%s/%s", root, directory);
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    AUTO_FREE char *json = quoted(text);

    assert_int_equal(file_make_directory(parent, 0700), 0);
    assert_int_equal(file_replace(path, json, strlen(json), 0600), 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* The layout is that of Docker 29, whose images are containerd's. */
static void test_containerd_store(void **state)
{
    static const char blobs[] = "containerd/io.containerd.content.v1.content/blobs/sha256";
    static const char manifest[] = "{'config': {'digest': 'sha256:" HEX("c") "'}}";
    static const char image[] = "{'config': {'Labels': {'a': 'b'}}}";
    static const struct {
        const char *manifest, *image;
        int result;
    } cases[] = {
        {manifest, image, 0},
        {manifest, "{'config': {'Labels': {'a': 'b'}, 'Labels': {}}}", -EINVAL},
        {manifest, "{'config'", -EINVAL},
        {"{'config': {'digest': 'sha256:" HEX("c") "'}, 'Config': {}}", image, -EINVAL},
        {"{'config': {'digest': 'sha256:" HEX("c") "', 'dige\\u017ft': ''}}", image, -EINVAL},
        {"{'config': {'digest': 'sha256:../sha256/" HEX("c") "'}}", image, -EINVAL},
    };
    char root[] = "/tmp/container-facts-XXXXXX";

    (void)state;
    assert_non_null(mkdtemp(root));

    AUTO_FREE char *bundle = xasprintf("%s/moby", root);
    AUTO_FREE char *link = xasprintf("%s/work", bundle);
    AUTO_JSON json_t *spec =
        json_pack("{s:{s:s+}}", "root", "path", root, "/docker/rootfs/overlayfs/id");

    put(root, "moby", "config.json", "{}");
    put(root, "containerd/io.containerd.runtime.v2.task/moby/id", "log", "");
    assert_int_equal(symlink("../containerd/io.containerd.runtime.v2.task/moby/id", link), 0);
    put(root, "docker/containers/" HEX("1"), "config.v2.json",
        "{'Name': '/web', 'Driver': 'overlayfs', 'Config': {'Labels': {'a': 'b'}}, "
        "'Image': 'sha256:" HEX("a") "', 'ImageManifest': {'digest': 'sha256:" HEX("b") "'}}");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(container_facts_clear) struct container_facts facts = {0};

        put(root, blobs, HEX("b"), cases[i].manifest);
        put(root, blobs, HEX("c"), cases[i].image);
        assert_int_equal(docker_files_read(HEX("1"), bundle, spec, &facts, &(struct error){0}),
                         cases[i].result);
        if (cases[i].result == 0)
            assert_int_equal(container_facts_label(&facts, "a").by, SET_BY_EITHER);
    }
    assert_int_equal(
        docker_files_read(HEX("2"), bundle, spec, &(struct container_facts){0}, &(struct error){0}),
        -ENOENT);
    nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_setters),
        cmocka_unit_test(test_project_of_an_image_that_compose_built),
        cmocka_unit_test(test_image_cannot_crowd_out_a_label),
        cmocka_unit_test(test_refused_choices),
        cmocka_unit_test(test_unknown_engine),
        cmocka_unit_test(test_fitting_twice),
        cmocka_unit_test(test_containerd_store),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
