/* Small operations on the loaded programs and maps. */
#include "datapath/kernel.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* Atomic, since a command may act on the maps beside the daemon. */
uint32_t kernel_new_id(const struct kernel *kernel)
{
    uint32_t last = __atomic_load_n(&kernel->instance->last_id, __ATOMIC_RELAXED);

    while (!__atomic_compare_exchange_n(&kernel->instance->last_id, &last, last % INT32_MAX + 1,
                                        false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
    return last % INT32_MAX + 1;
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

/* In one batch: a walk from key to key starts over whenever the programs evict its place. */
int kernel_read_map(const struct kernel *kernel, enum kernel_map map, struct map_entries *entries)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info), position;
    int result = bpf_obj_get_info_by_fd(kernel->maps[map], &info, &size);

    if (result < 0)
        return result;
    *entries = (struct map_entries){xcalloc(info.max_entries, info.key_size),
                                    xcalloc(info.max_entries, info.value_size), info.max_entries,
                                    info.key_size, info.max_entries};
    result = bpf_map_lookup_batch(kernel->maps[map], NULL, &position, entries->keys,
                                  entries->values, &entries->count, NULL);
    if (result == 0 || result == -ENOENT)
        return 0;
    entries->count = 0;
    return result;
}

void map_entries_clear(struct map_entries *entries)
{
    free(entries->keys);
    free(entries->values);
}
