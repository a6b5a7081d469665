/* Host patterns, whose spelling means something else in each tool. */
#pragma once

#include "cli/import/import.h"

/* In each of them, `*.x` is any depth below x. */
struct host_dialect {
    const char *ports;     /* of an allowed host that names none */
    bool takes_port;       /* host:port */
    bool takes_url;        /* https://host and http://host */
    bool takes_prefix;     /* 10.0.0.0/8 */
    bool takes_dot;        /* .x is x and all below */
    bool bare_has_below;   /* so is x */
    bool double_has_self;  /* so is **.x, which is otherwise the same as *.x */
    const char *wildcards; /* those that may stand anywhere in a name, or NULL */
};

void hosts_import(struct import *import, enum import_verb verb, const char *entry,
                  const struct host_dialect *dialect);

/* The same for an array of entries, which may be absent. */
void hosts_import_all(struct import *import, enum import_verb verb, const json_t *entries,
                      const struct host_dialect *dialect);

/* Ends the word at `*rest` in place, at white space or one of `separators`. NULL after the last. */
char *hosts_take_word(char **rest, const char *separators);
