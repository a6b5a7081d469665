/* The kernel entries that sandboxes share, each counted and removed with its last user. */
#pragma once

#include <uthash.h>

#include "datapath/garbage.h"
#include "policy/policy.h"

/* A portmap in the trie `ports`. */
struct port_class {
    uint32_t id;
    size_t users;
    struct portmap ports;
    UT_hash_handle hh;
};

/* A name in the trie `names`. */
struct admitted_name {
    uint32_t id;
    size_t users;
    UT_hash_handle hh;
    char text[];
};

/* A policy, and its address rules in the trie `rules`. */
struct ruleset {
    char key[65]; /* the SHA-256 of the packed policy */
    size_t users;
    struct policy *policy;
    uint32_t table;
    struct rule_key *prefixes;
    size_t prefix_count;
    struct port_class **classes;
    size_t class_count;
    UT_hash_handle hh;
};

struct tables {
    struct kernel *kernel;
    struct garbage *garbage;
    struct port_class *classes;
    struct admitted_name *names;
    struct ruleset *rulesets;
    bool closing; /* the daemon is ending, so the kernel keeps what is released */
};

/* Each acquire returns 0 or a negative errno. Each release accepts NULL. */
int port_class_acquire(struct tables *tables, const struct portmap *ports, struct port_class **out);
void port_class_release(struct tables *tables, struct port_class *class);

/* A name that is in the kernel already keeps its id. */
int admitted_name_acquire(struct tables *tables, const char *text, struct admitted_name **out);
void admitted_name_release(struct tables *tables, struct admitted_name *name);

int ruleset_acquire(struct tables *tables, const char *packed, struct ruleset **out,
                    struct error *error);
void ruleset_release(struct tables *tables, struct ruleset *ruleset);

/* Takes over `keys`, and has them deleted unless the daemon is ending. */
void tables_retire(struct tables *tables, enum kernel_map map, void *keys, size_t key_size,
                   size_t count);
