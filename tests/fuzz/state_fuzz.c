/*
 * An input is a sandbox's state file, of any format, in a directory of the fuzzer's own. What loads
 * must be saved and loaded again unchanged, and be fit for the workload's next start.
 */
#include "fuzz.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/paths.h"
#include "model/store.h"
#include "model/workload.h"

#define ID "one"

static char directory[] = "/tmp/egressctl-fuzz-XXXXXX";
static char *path;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void __wrap_log_message(const char *format, ...);

/* Nearly every input would log its damage. */
void __wrap_log_message(const char *format, ...)
{
    (void)format;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void remove_directory(void)
{
    unlink(path);
    rmdir(paths_get()->state);
    rmdir(directory);
}

static void make_directory(void)
{
    REQUIRE(mkdtemp(directory) && setenv("EGRESSCTL_DIR", directory, true) == 0);
    REQUIRE(file_make_directory(paths_get()->state, 0700) == 0);
    path = xasprintf("%s/" ID ".json", paths_get()->state);
    atexit(remove_directory);
}

/* No input could guess this boot's id, so "BOOT" stands for it. */
static void write_input(const uint8_t *data, size_t size)
{
    const uint8_t *mark = memmem(data, size, "BOOT", strlen("BOOT"));
    AUTO_FCLOSE FILE *out = fopen(path, "we");
    AUTO_FREE char *boot = NULL;

    REQUIRE(out && file_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &boot, NULL) == 0);
    fwrite(data, 1, mark ? (size_t)(mark - data) : size, out);
    if (!mark)
        return;
    fwrite(boot, 1, strcspn(boot, "\n"), out);
    mark += strlen("BOOT");
    fwrite(mark, 1, (size_t)(data + size - mark), out);
}

/* Returns the file's text. The id names the file, so the input's own is not used. */
static char *save(struct stored_sandbox *sandbox)
{
    struct error error;
    char *text = NULL;

    string_set(&sandbox->id, ID);
    REQUIRE(store_save(sandbox, &error) == 0);
    REQUIRE(file_read_at(AT_FDCWD, path, SIZE_MAX, &text, NULL) == 0);
    return text;
}

static void check_next_start(const struct stored_sandbox *last)
{
    CLEANUP(sandbox_config_clear) struct sandbox_config config = sandbox_config_copy(&last->config);
    CLEANUP(sandbox_state_clear)
    struct sandbox_state state = workload_first_state(&config, "other");

    workload_inherit(&config, &state, &last->config, &last->state);
    REQUIRE(state.is_locked == last->state.is_locked);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(stored_sandboxes_clear) struct stored_sandboxes first = {0};
    CLEANUP(stored_sandboxes_clear) struct stored_sandboxes second = {0};
    struct error error;

    if (!path)
        make_directory();
    write_input(data, size);
    if (store_load(&first, &error) < 0 || first.count == 0)
        return 0;
    check_next_start(first.items);

    AUTO_FREE char *saved = save(first.items);
    REQUIRE(store_load(&second, &error) == 0 && second.count == 1);

    AUTO_FREE char *again = save(second.items);
    REQUIRE(strcmp(saved, again) == 0);
    return 0;
}
