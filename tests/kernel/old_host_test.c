/* A kernel from before 6.1, played by a stand-in for the function with which libbpf probes it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/libbpf.h>
#include <cmocka.h>
#include <errno.h>
#include <string.h>

#include "datapath/host.h"

static enum bpf_func_id missing;

int libbpf_probe_bpf_helper(enum bpf_prog_type prog_type, enum bpf_func_id helper_id,
                            const void *opts)
{
    (void)prog_type, (void)opts;
    return helper_id != missing;
}

static void a_missing_helper_names_the_kernel_to_boot(void **state)
{
    static const enum bpf_func_id helpers[] = {BPF_FUNC_loop, BPF_FUNC_set_retval};
    struct error error;

    (void)state;
    assert_int_equal(host_check_bpf(&error), 0);
    for (size_t i = 0; i < sizeof(helpers) / sizeof(*helpers); i++) {
        missing = helpers[i];
        assert_int_equal(host_check_bpf(&error), -ENOTSUP);
        assert_non_null(strstr(error.text, "boot Linux 6.1 or later"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_missing_helper_names_the_kernel_to_boot)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
