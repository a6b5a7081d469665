/* Small operations on the loaded programs and maps. */
#include "kernel/kernel.h"

#include <bpf/bpf.h>

#include "util/alloc.h"

uint32_t kernel_new_id(struct kernel *kernel)
{
    kernel->instance->last_id = kernel->instance->last_id % INT32_MAX + 1;
    return kernel->instance->last_id;
}

int kernel_probe(const struct kernel *kernel, struct sandbox_ref sandbox,
                 const struct destination *destination, bool admitted)
{
    const struct probe probe = {
        .sandbox = sandbox, .destination = *destination, .admitted = admitted};
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &probe, .data_size_in = sizeof(probe));
    const int result = bpf_prog_test_run_opts(kernel->programs[PROGRAM_PROBE], &run);

    return result < 0 ? result : (int)run.retval;
}

void *kernel_keys(const struct kernel *kernel, enum kernel_map map, size_t key_size, size_t *count)
{
    char *keys = NULL;

    for (*count = 0;; ++*count) {
        keys = xgrow(keys, *count, key_size);

        char *next = keys + *count * key_size;
        if (bpf_map_get_next_key(kernel->maps[map], *count ? next - key_size : NULL, next) < 0)
            return keys;
    }
}
