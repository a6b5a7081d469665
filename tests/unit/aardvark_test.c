/* The files from which aardvark-dns answers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "platform/podman/aardvark.h"

#define ID(digit) digit "123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void test_a_container_has_an_endpoint_for_each_network(void **state)
{
    CLEANUP(aardvark_containers_clear) struct aardvark_containers all = {0};

    (void)state;
    aardvark_parse(
        "shop", "10.0.0.1,fd00::1 9.9.9.9\n" ID("a") " 10.0.0.2 fd00::2 db,store 9.9.9.9\n", &all);
    aardvark_parse("annex%int", "fd01::1\n" ID("a") "  fd01::2 db\n", &all);
    assert_int_equal(all.count, 1);

    const struct api_container *container = aardvark_container(&all, ID("a"));
    const struct api_endpoint *shop = container->endpoints.items, *annex = shop + 1;

    assert_int_equal(container->endpoints.count, 2);
    assert_int_equal(shop->addresses.count, 2);
    assert_string_equal(shop->addresses.items[1], "fd00::2");
    assert_int_equal(shop->names.count, 2);
    assert_string_equal(shop->names.items[1], "store");
    assert_int_equal(annex->addresses.count, 1);
    assert_string_not_equal(shop->network_id, annex->network_id);
}

static void test_what_is_not_a_whole_entry_is_left_out(void **state)
{
    static const char *const texts[] = {
        "",
        "\n\n",
        "4711",
        "10.0.0.1\nabc 10.0.0.2  db\n",
        ID("a") " 10.0.0.2\n",
        "10.0.0.1\n" ID("a") " 10.0.0.2  db", /* it may be half of "dbadmin" */
    };
    CLEANUP(aardvark_containers_clear) struct aardvark_containers all = {0};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        aardvark_parse("shop", texts[i], &all);
    assert_int_equal(all.count, 0);

    aardvark_parse("shop", ID("b") " 10.0.0.2  ,\xff,db\n", &all);
    assert_int_equal(aardvark_container(&all, ID("b"))->endpoints.items->names.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_container_has_an_endpoint_for_each_network),
        cmocka_unit_test(test_what_is_not_a_whole_entry_is_left_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
