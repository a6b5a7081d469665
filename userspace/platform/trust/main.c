/*
 * egressctl-trust GIVEN DIRECTORY: a pod's init container runs this in the image of one of the
 * pod's containers, and with its variables and mounts. So it is static, and needs no privilege.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "platform/trust/trust.h"
#include "platform/trust/variables.h"

#define MAX_GIVEN_BYTES (4 << 20)

static int run(const char *given, const char *directory, struct error *error)
{
    AUTO_CLOSE const int from = open(given, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *authority = NULL;
    AUTO_FREE char *spare = NULL;
    CLEANUP(strings_clear) struct strings environment = {0};
    const int result = file_read_at(from, TRUST_EXTRA, MAX_GIVEN_BYTES, &authority, NULL)
                           ?: file_read_at(from, TRUST_BUNDLE, MAX_GIVEN_BYTES, &spare, NULL);

    if (result < 0)
        return error_errno(error, result, "cannot read the sandbox's authority in %s", given);
    for (char **variable = environ; *variable; variable++)
        strings_add(&environment, *variable);
    return trust_export(&(struct trust){.authority = authority,
                                        .directory = directory,
                                        .environment = &environment,
                                        .spare_bundle = spare,
                                        .options = {.uid = geteuid(), .gid = getegid()}},
                        error);
}

int main(int argc, char **argv)
{
    struct error error = {"only a pod's init container runs this program"};

    umask(0);
    if (argc == 3 && run(argv[1], argv[2], &error) == 0)
        return EXIT_SUCCESS;
    log_message("%s", error.text);
    return EXIT_FAILURE;
}
