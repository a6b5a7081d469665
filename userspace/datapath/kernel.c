/* Small operations on the loaded programs and maps. */
#include "datapath/kernel.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

uint32_t kernel_new_id(struct kernel *kernel)
{
    kernel->instance->last_id = kernel->instance->last_id % INT32_MAX + 1;
    return kernel->instance->last_id;
}

int kernel_open_namesake(enum kernel_program program, uint32_t id)
{
    AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) < 0 ||
        strcmp(info.name, kernel_program_name(program)) != 0)
        return -ESRCH;
    return TAKE_FD(fd);
}

int kernel_probe(const struct kernel *kernel, const struct probe *probe)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = probe, .data_size_in = sizeof(*probe));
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
