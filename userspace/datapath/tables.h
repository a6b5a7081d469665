/* The entries of the tries that sandboxes share. Writing many steps off the loop. */
#pragma once

#include <uthash.h>

#include "datapath/garbage.h"
#include "policy/policy.h"

/* A portmap in the trie `ports`, removed with its last user. */
struct port_class {
    uint32_t id;
    size_t users;
    struct portmap ports;
    UT_hash_handle hh;
};

/* A name in the trie `names`, likewise. */
struct admitted_name {
    uint32_t id;
    size_t users;
    UT_hash_handle hh;
    char text[];
};

/* Address rules in the trie `rules`, with their entries in `name_rules`. Starts zeroed. */
struct rule_table {
    uint32_t id;
    struct rule_key *prefixes;
    size_t prefix_count;
    struct name_rule_key *names;
    size_t name_count;
    struct port_class **classes;
    size_t class_count;
};

struct tables {
    struct kernel kernel;
    uint32_t epoch; /* the first id of this daemon's, which marks what it wrote */
    struct garbage *garbage;
    struct port_class *classes;
    struct admitted_name *names;
};

/* Each acquire returns 0 or a negative errno. Each release accepts NULL. */
int port_class_acquire(struct tables *tables, const struct portmap *ports, struct port_class **out);
void port_class_release(struct tables *tables, struct port_class *class);

/* A name that is in the kernel already keeps its id. */
int admitted_name_acquire(struct tables *tables, const char *text, struct admitted_name **out);
void admitted_name_release(struct tables *tables, struct admitted_name *name);
const struct admitted_name *admitted_name_find(const struct tables *tables, const char *text);

/* The caller clears the table, also after a failure. */
int rule_table_write(struct tables *tables, const struct policy_table *compiled, uint32_t id,
                     struct rule_table *table, struct error *error);
void rule_table_clear(struct tables *tables, struct rule_table *table);
