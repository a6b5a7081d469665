/* The other programs here do to the directory what Istio's, Linkerd's, Multus's and Cilium's do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "platform/kube/chain.h"
#include "platform/kube/conflist.h"

#define COPY KUBE_CHAINED
#define OWN "10-net.conflist"
#define HEAD "\"cniVersion\": \"1.0.0\", \"name\": \"net\""

static struct kube_chain chain;
static struct error error;

static void put(const char *name, const char *text)
{
    assert_int_equal(file_replace(name, text, strlen(text), 0644), 0);
}

static void put_network(void)
{
    put(OWN, "{" HEAD ", \"plugins\": [{\"type\": \"ptp\"}, {\"type\": \"portmap\"}]}");
}

static int enter_directory(void **state)
{
    char directory[] = "/tmp/chain-test.XXXXXX";

    assert_non_null(mkdtemp(directory));
    assert_int_equal(chdir(directory), 0);
    *state = xstrdup(directory);
    chain = (struct kube_chain){.directory = *state};
    put_network();
    return 0;
}

static int remove_directory(void **state)
{
    AUTO_FREE char *directory = *state;
    CLEANUP(globfree) glob_t found = {0};

    glob("*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    return chdir("/") ?: rmdir(directory);
}

/* Removes the plugin of that type, and unless `level` is 0, adds it at the end. */
static void install(const char *name, const char *type, int level)
{
    AUTO_JSON json_t *list = json_load_file(name, 0, NULL);
    json_t *plugins = json_object_get(list, "plugins");

    for (size_t i = json_array_size(plugins); i-- > 0;)
        if (json_has_text(json_array_get(plugins, i), "type", type))
            json_array_remove(plugins, i);
    if (level)
        json_array_append_new(plugins, json_pack("{s:s, s:i}", "type", type, "level", level));
    assert_int_equal(json_dump_file(list, name, JSON_SORT_KEYS), 0);
}

static void assert_plugins(const char *name, const char *expected)
{
    AUTO_JSON json_t *list = json_load_file(name, 0, NULL);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    const json_t *plugin;
    size_t index;

    json_array_foreach(json_object_get(list, "plugins"), index, plugin)
        fprintf(out, "%s%s%.0d", index ? " " : "", json_text(plugin, "type"),
                (int)json_number_at(plugin, "level"));

    AUTO_FREE char *found = text_stream_close(&stream);
    assert_string_equal(found, expected);
}

static void assert_left_alone(void)
{
    struct stat before, after;

    assert_int_equal(stat(COPY, &before), 0);
    assert_int_equal(kube_chain_update(&chain, 0, &error), 0);
    assert_int_equal(stat(COPY, &after), 0);
    assert_int_equal(before.st_ino, after.st_ino);
}

static void settle(const char *expected)
{
    assert_int_equal(kube_chain_update(&chain, 0, &error), 0);
    assert_plugins(COPY, expected);
    assert_left_alone();
}

static void uninstall(void)
{
    assert_int_equal(kube_chain_remove(chain.directory, &error), 0);
    assert_int_equal(access(COPY, F_OK), -1);
}

static void keeps_a_plugin_that_is_added_to_the_copy(void **state)
{
    (void)state;
    settle("ptp portmap egressctl-cni");
    install(COPY, "istio", 1);
    assert_left_alone();
    install(OWN, "portmap", 0);
    install(OWN, "bandwidth", 1);
    chain = (struct kube_chain){.directory = chain.directory};
    settle("ptp bandwidth1 egressctl-cni istio1");
    install(COPY, "istio", 0);
    assert_left_alone();
}

static void follows_an_installer_that_came_first_and_moved_to_the_copy(void **state)
{
    (void)state;
    install(OWN, "istio", 1);
    settle("ptp portmap istio1 egressctl-cni");
    install(COPY, "istio", 2);
    assert_left_alone();
    install(OWN, "portmap", 3);
    settle("ptp istio2 portmap3 egressctl-cni");
    install(COPY, "istio", 0);
    assert_left_alone();
    uninstall();
    assert_plugins(OWN, "ptp portmap3");
}

static void follows_an_installer_that_edits_every_file(void **state)
{
    (void)state;
    settle("ptp portmap egressctl-cni");
    install(COPY, "linkerd", 1);
    install(OWN, "linkerd", 1);
    settle("ptp portmap linkerd1 egressctl-cni");
    install(COPY, "linkerd", 1);
    assert_left_alone();
    install(OWN, "linkerd", 0);
    settle("ptp portmap egressctl-cni");
}

static void drops_all_of_a_network_that_is_replaced(void **state)
{
    (void)state;
    settle("ptp portmap egressctl-cni");
    put("05-new.conflist",
        "{" HEAD
        ", \"plugins\": [{\"type\": \"bridge\"}, {\"type\": \"tuning\"}, {\"type\": \"tuning\"}]}");
    settle("bridge tuning tuning egressctl-cni");
    install(COPY, "bridge", 0);
    settle("bridge tuning tuning egressctl-cni");
}

static void hands_another_plugin_back_at_removal(void **state)
{
    (void)state;
    unlink(OWN);
    put("10-net.conf", "{" HEAD ", \"type\": \"ptp\"}");
    settle("ptp egressctl-cni");
    install(COPY, "istio", 1);
    uninstall();
    assert_plugins(OWN, "ptp istio1");
    assert_int_equal(access("10-net.conf", F_OK), -1);
    uninstall();

    settle("ptp istio1 egressctl-cni");
    unlink(OWN);
    uninstall();
    assert_plugins(COPY ".removed", "ptp istio1");
    uninstall();
}

static void assert_delegate(const char *name, const char *key, const json_t *expected)
{
    AUTO_JSON json_t *file = json_load_file(name, 0, NULL);
    const json_t *multus = json_array_get(json_object_get(file, "plugins"), 0) ?: file;

    assert_true(json_equal(json_object_get(multus, key), expected));
}

static void never_has_multus_call_itself(void **state)
{
    AUTO_JSON json_t *path = json_string("/host/net.d/" OWN);
    AUTO_JSON json_t *delegates = json_pack("[o]", json_load_file(OWN, 0, NULL));

    (void)state;
    settle("ptp portmap egressctl-cni");
    put("00-multus.conf",
        "{" HEAD ", \"type\": \"multus-shim\", \"clusterNetwork\": \"/host/net.d/" COPY "\"}");
    settle("multus-shim egressctl-cni");
    assert_delegate(COPY, "clusterNetwork", path);

    for (int restarts = 0; restarts < 2; restarts++) {
        AUTO_JSON json_t *multus =
            json_pack("{s:s, s:s, s:s, s:[o]}", "cniVersion", "1.0.0", "name", "net", "type",
                      "multus", "delegates", json_load_file(COPY, 0, NULL));

        assert_int_equal(json_dump_file(multus, "00-multus.conf", 0), 0);
        settle("multus egressctl-cni");
        assert_delegate(COPY, "delegates", delegates);
    }
    uninstall();
    assert_delegate("00-multus.conf", "delegates", delegates);
}

static void does_not_fight_a_network_that_renames_the_copy(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        settle("ptp portmap egressctl-cni");
        assert_int_equal(rename(COPY, COPY ".cilium_bak"), 0);
    }
    assert_int_equal(kube_chain_update(&chain, 599, &error), 0);
    assert_int_equal(access(COPY, F_OK), -1);
    assert_int_equal(kube_chain_update(&chain, 600, &error), 0);
    assert_int_equal(access(COPY, F_OK), 0);
}

static void survives_files_that_are_no_networks(void **state)
{
    static const char *const texts[] = {
        "",
        "{",
        "[]",
        "{}",
        "{\"type\": \"ptp\"}",
        "{" HEAD ", \"plugins\": []}",
        "{" HEAD ", \"plugins\": [7]}",
        "{" HEAD ", \"plugins\": {\"type\": 1}}",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        chain = (struct kube_chain){.directory = chain.directory};
        put(OWN, texts[i]);
        assert_int_equal(kube_chain_update(&chain, 0, &error), -EINVAL);
        put_network();
        put(COPY, texts[i]);
        assert_int_equal(kube_chain_update(&chain, 0, &error), -EAGAIN);
        settle("ptp portmap egressctl-cni");
    }
    put(COPY, "{" HEAD ", \"plugins\": [{\"type\": \"egressctl-cni\", \"copied\": [1, \"\"]}]}");
    settle("ptp portmap egressctl-cni");
    put("00-a.conf", "{" HEAD ", \"type\": \"ptp\"}");
    assert_int_equal(kube_chain_update(&chain, 0, &error), -EEXIST);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keeps_a_plugin_that_is_added_to_the_copy),
        TEST(follows_an_installer_that_came_first_and_moved_to_the_copy),
        TEST(follows_an_installer_that_edits_every_file),
        TEST(drops_all_of_a_network_that_is_replaced),
        TEST(hands_another_plugin_back_at_removal),
        TEST(never_has_multus_call_itself),
        TEST(does_not_fight_a_network_that_renames_the_copy),
        TEST(survives_files_that_are_no_networks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
