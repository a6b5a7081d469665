/*
 * The addresses that a sandbox's lookups returned, under one generation of its policy. In a task,
 * a change may step off the loop, so nothing else must change the same set meanwhile.
 */
#pragma once

#include "datapath/tables.h"

/* An address, opened for one name. */
struct learned_pair {
    struct learned_key key;
    struct learned_address *entry;
    struct admitted_name *name;
    struct port_class *ports;
    uint64_t learned_ns;
    bool is_in_use;                   /* for whoever evicts */
    struct learned_pair *prev, *next; /* of its address, the latest first */
    UT_hash_handle hh;
};

struct learned_address {
    struct address address;
    struct learned_pair *pairs;
    size_t pair_count;

    /* The pairs' distinct classes, so that a thousand names cost no more than one. */
    struct class_use {
        struct port_class *class;
        size_t pairs;
    } * uses;
    size_t use_count;
    struct port_class *ports; /* their union */
    UT_hash_handle hh;
};

struct learned {
    struct tables *tables;
    uint32_t generation;
    struct learned_address *addresses;
    struct learned_pair *pairs;
};

/* The times are on the boot-time clock. See struct learned_value. */
struct learned_times {
    uint64_t expires_ns, used_ns;
    uint64_t learned_ns; /* of the pair */
};

/* Opens `ports` of an address for a name. A time that is later already stays. */
int learned_add(struct learned *learned, const char *name, const struct address *address,
                const struct portmap *ports, struct learned_times times);

/* Each returns NULL if there is none. `name` is the id of an admitted name. */
struct learned_address *learned_find(const struct learned *learned, const struct address *address);
struct learned_pair *learned_find_pair(const struct learned *learned, const struct address *address,
                                       uint32_t name);

/* As the kernel has them now. */
struct learned_times learned_times(const struct learned *learned, const struct address *address);
int learned_renew(const struct learned *learned, const struct learned_address *entry,
                  struct learned_times times);

/* Frees the entry too, with its last pair. */
void learned_remove(struct learned *learned, struct learned_pair *pair);
void learned_clear(struct learned *learned);
