/* Loads a policy from a text in memory. */
#pragma once

#include <string.h>
#include <sys/mman.h>

#include "policy/policy.h"
#include "util/alloc.h"
#include "util/file.h"

/* NULL for a bad policy, whose faults go to `diagnostics`. */
static inline struct policy *policy_from_bytes(const char *bytes, size_t size, FILE *diagnostics)
{
    AUTO_CLOSE const int fd = memfd_create("policy", MFD_CLOEXEC);

    if (fd < 0 || file_write_all(fd, bytes, size) < 0)
        abort();

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    const struct policy_sources sources = {.policies = (const char *[]){path}, .policy_count = 1};
    struct policy *policy = NULL;

    return policy_load(&sources, NULL, diagnostics, &policy) < 0 ? NULL : policy;
}

static inline struct policy *policy_from_text(const char *text)
{
    return policy_from_bytes(text, strlen(text), stderr);
}
