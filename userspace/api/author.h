/* Who says that they made a change, and why: `--by` and `--reason`, and the headers for them. */
#pragma once

#include "base/error.h"

/* All are percent-encoded. */
#define API_BY "Egressctl-By"
#define API_NOTE "Egressctl-Note"
#define API_KUBERNETES_USER "Egressctl-Kubernetes-User"

#define AUTHOR_MAX_NAME_BYTES 128
#define AUTHOR_MAX_NOTE_BYTES 1024
#define AUTHOR_MAX_USER_BYTES 512

/* Any may be NULL. */
struct author {
    const char *name, *note;
    const char *kubernetes_user; /* as the API server verified it. It counts only from root */
};

/* Returns -EINVAL for a text that is too long, or not UTF-8. */
int author_check(const struct author *author, struct error *error);

/* The author of each request of this process that names none. Starts zeroed. */
struct author *author_of_process(void);
