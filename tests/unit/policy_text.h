/* Loads a policy from a text in memory. */
#pragma once

#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "policy/policy.h"

static inline int policy_memory_file(const char *bytes, size_t size)
{
    const int fd = memfd_create("policy", MFD_CLOEXEC);

    if (fd < 0 || file_write_all(fd, bytes, size) < 0)
        abort();
    return fd;
}

/* NULL for a bad policy, whose faults go to `diagnostics`. */
static inline struct policy *policy_from_bytes(const char *bytes, size_t size, FILE *diagnostics)
{
    AUTO_CLOSE const int fd = policy_memory_file(bytes, size);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    const struct policy_sources sources = {.policies = (const char *[]){path}, .policy_count = 1};
    struct policy *policy = NULL;

    return policy_load(&sources, NULL, diagnostics, &policy) < 0 ? NULL : policy;
}

static inline struct policy *policy_from_text(const char *text)
{
    return policy_from_bytes(text, strlen(text), stderr);
}

static inline struct policy *policy_from_text_under(const char *text, const char *ceiling)
{
    AUTO_CLOSE const int own = policy_memory_file(text, strlen(text));
    AUTO_CLOSE const int limit = policy_memory_file(ceiling, strlen(ceiling));
    AUTO_FREE char *own_path = xasprintf("/proc/self/fd/%d", own);
    AUTO_FREE char *limit_path = xasprintf("/proc/self/fd/%d", limit);
    const struct policy_sources sources = {
        .policies = (const char *[]){own_path},
        .policy_count = 1,
        .ceilings = (const char *[]){limit_path},
        .ceiling_count = 1,
    };
    struct policy *policy = NULL;

    return policy_load(&sources, NULL, stderr, &policy) < 0 ? NULL : policy;
}
