/* A command in a pod, over a WebSocket of the API server's, and the JSON lines that it prints. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct exec;

/* Sends the request for `path`, a pod's exec with its query, and takes `fd` over. */
struct exec *exec_open(int fd, const char *path);

/* The same through `kubectl exec`, whose command line this is. */
int exec_spawn(char *const *arguments, struct exec **exec);

/* It polls readable when there is more, once exec_next() has returned 0. */
int exec_fd(const struct exec *exec);

/*
 * Never blocks. Returns 1 and an object that the caller owns, or 0 if there is none yet. An end is
 * a failure, as proxy_call() has them or -ECONNABORTED, so stop at the last line that you expect.
 */
int exec_next(struct exec *exec, json_t **line, struct error *error);

/* The start of what it has printed on standard error. */
const char *exec_messages(const struct exec *exec);

void exec_close(struct exec *exec);
DEFINE_CLEANUP(struct exec *, exec_close)
