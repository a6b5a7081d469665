/*
 * The addresses that a sandbox's lookups returned, under one generation of its policy. In a task,
 * a change may step off the loop, so nothing else must change the same set meanwhile.
 */
#pragma once

#include "datapath/tables.h"

/* Whose rules count for a name at an address. */
struct learned_names {
    const char *name;
    bool is_alias;                    /* its own do not */
    const char *origins[MAX_ORIGINS]; /* the names whose CNAME or SRV records led to it */
    size_t origin_count;
    bool in_hosts; /* the sandbox's hosts file gives the name this address */
};

/* `origin` is NULL for a name that stands by its own rules. */
static inline struct learned_names learned_names_for(const char *name, const char *origin)
{
    return (struct learned_names){name, origin != NULL, {origin}, origin != NULL, false};
}

/* An address, opened for one name. */
struct learned_pair {
    struct learned_key key;
    struct learned_address *entry;
    struct admitted_name *name;
    bool is_alias, in_hosts;
    struct admitted_name *origins[MAX_ORIGINS]; /* the unused ones come last, and are NULL */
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
    bool is_stale;            /* `ports` has yet to follow a change of them */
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

/* Gives a name these ports of an address, in place of any that it had. A later time stays. */
int learned_add(struct learned *learned, const struct learned_names *names,
                const struct address *address, const struct portmap *ports,
                struct learned_times times);

/* Each returns NULL if there is none. `name` is the id of an admitted name. */
struct learned_address *learned_find(const struct learned *learned, const struct address *address);
struct learned_pair *learned_find_pair(const struct learned *learned, const struct address *address,
                                       uint32_t name);
struct learned_pair *learned_find_named(const struct learned *learned,
                                        const struct address *address, const char *name);

/* The texts are the pair's. */
struct learned_names learned_names_of(const struct learned_pair *pair);

/* The name that events and hints speak of: for an alias, the one whose rule lets it pass. */
static inline const char *learned_subject(const struct learned_pair *pair)
{
    return (pair->is_alias && pair->origins[0] ? pair->origins[0] : pair->name)->text;
}

/* As the kernel has them now. */
struct learned_times learned_times(const struct learned *learned, const struct address *address);
int learned_renew(const struct learned *learned, const struct learned_address *entry,
                  struct learned_times times);

/* Frees the entry too, with its last pair. */
void learned_remove(struct learned *learned, struct learned_pair *pair);
void learned_clear(struct learned *learned);
