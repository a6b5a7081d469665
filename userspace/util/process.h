/* Running another program to its end. */
#pragma once

/*
 * Finds `arguments[0]` on the PATH. Its standard output goes into `output`, which the caller frees,
 * unless that is NULL. Returns its exit status, or a negative errno.
 */
int process_run(const char *const *arguments, char **output);
