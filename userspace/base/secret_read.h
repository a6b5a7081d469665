/* One reading of a secret's source, and what makes a value good. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

/* A shorter value would be found by chance in replies, and replacing it would damage them. */
#define SECRET_MIN_BYTES 8
#define SECRET_MAX_BYTES 16384
#define SECRET_COMMAND_LIMIT_NS (15 * NS_PER_SECOND)

/* The source of a value that the owner of a sandbox took from its caller's variable. */
#define SECRET_FROM_VARIABLE "variable"

/* Starts the source of a pod's secret, before the name of its Secret. The node's agent reads it. */
#define SECRET_FROM_KUBERNETES "kubernetes:"

/* Whom root reads a source as. NULL stands for this process, with a bare environment, in "/". */
struct secret_caller {
    uid_t uid;
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
    char *const *environment; /* up to a NULL */
    const char *directory;    /* of a command; NULL for this process's */

    /* Where a workload may change the way to a source. Either may be NULL. */
    int (*open_file)(const void *context, int flags);  /* -ESTALE if it may have done so */
    const char *(*find_replaced)(const void *context); /* a path that the command relies on */
    const void *context;
};

/* Each returns what follows "file:" or "command:", or NULL for a source of another kind. */
const char *secret_spec_file(const char *spec);
const char *secret_spec_command(const char *spec);

/* The file of that name in `directory`. The caller frees it, and the next. */
char *secret_spec_default(const char *directory, const char *name);

/* With no more of a command than its program. */
char *secret_spec_redact(const char *spec);

/* Wipes and frees. Takes NULL. */
void secret_free(char *value);
static inline void secret_freep(char **value)
{
    secret_free(*value);
}

/*
 * Copies the value out of what a source gave, less a byte order mark and the white space around it.
 * `bytes` is NULL for a variable that is not set. -ENOENT: it is missing or empty. -ERANGE: it is
 * too short. Otherwise -EINVAL. The message names the secret and the source.
 */
int secret_take(const char *name, const char *spec, const char *bytes, size_t size, char **value,
                struct error *error);

/* Whether that failure means that an optional secret is not there. */
static inline bool secret_is_absent(int code)
{
    return code == -ENOENT || code == -ERANGE;
}

/* Fails as secret_take() does. */
int secret_read_file(const char *name, const char *spec, const struct secret_caller *caller,
                     char **value, struct error *error);

/* A command under way, in a session of its own. Nothing else may wait for its process. */
struct secret_command {
    const char *name, *spec;
    pid_t pid;
    int process, output;  /* to wait on, edge-triggered */
    uint64_t deadline_ns; /* on the monotonic clock */
    size_t size;
    char bytes[SECRET_MAX_BYTES + 1];
};

/* It borrows the texts. Returns NULL after a failure. */
struct secret_command *secret_command_start(const char *name, const char *spec,
                                            const struct secret_caller *caller,
                                            struct error *error);

/* -EAGAIN while it runs, and otherwise 0 or a failure, which is never -ENOENT. */
int secret_command_poll(struct secret_command *command, char **value, struct error *error);

/* Kills what is left of its process group. */
void secret_command_free(struct secret_command *command);
