/* The addresses that a sandbox's lookups returned, under one generation of its policy. */
#pragma once

#include "sandbox/maps/tables.h"

struct learned_pair {
    struct admitted_name *name;
    struct port_class *ports;
    uint64_t learned_ns;
};

struct learned_address {
    struct address address;
    struct learned_pair *pairs;
    size_t pair_count;
    struct port_class *ports; /* the union over the pairs */
    UT_hash_handle hh;
};

struct learned {
    struct tables *tables;
    uint32_t generation;
    struct learned_address *addresses;
    size_t pair_count;
};

/* The times are on the boot-time clock. See struct learned_value. */
struct learned_times {
    uint64_t expires_ns, used_ns;
};

/* Opens `ports` of an address for a name. A time that is later already stays. */
int learned_add(struct learned *learned, const char *name, const struct address *address,
                const struct portmap *ports, struct learned_times times);

struct learned_address *learned_find(const struct learned *learned, const struct address *address);

/* The pair of this name, or NULL. */
struct learned_pair *learned_find_pair(const struct learned_address *entry, const char *name);

/* As the kernel has them now. */
struct learned_times learned_times(const struct learned *learned,
                                   const struct learned_address *entry);

int learned_renew(const struct learned *learned, const struct learned_address *entry,
                  struct learned_times times);

/* Frees the entry too, with its last pair. */
void learned_remove(struct learned *learned, struct learned_address *entry,
                    struct learned_pair *pair);

void learned_clear(struct learned *learned);
