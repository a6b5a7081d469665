/* The allowed names that a sandbox has looked up lately, and what their answers gave it. */
#pragma once

#include <stdbool.h>
#include <uthash.h>

enum lookup_family {
    LOOKUP_IPV4,
    LOOKUP_IPV6,
    LOOKUP_FAMILY_COUNT,
};

enum lookup_yield {
    LOOKUP_NOT_ASKED,
    LOOKUP_PENDING,
    LOOKUP_NO_ADDRESS,
    LOOKUP_USABLE, /* an address that is open */
};

/* A table of them is a pointer to the oldest, or NULL. */
struct known_name {
    UT_hash_handle hh;
    enum lookup_yield yields[LOOKUP_FAMILY_COUNT];
    char name[];
};

struct known_name *known_names_find(const struct known_name *table, const char *name);

/* Returns whether the name is new. The oldest makes room for it. */
bool known_names_add(struct known_name **table, const char *name);

void known_names_clear(struct known_name **table);
