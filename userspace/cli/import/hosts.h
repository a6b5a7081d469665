/* Host patterns, whose spelling means something else in each tool. */
#pragma once

#include "cli/import/import.h"

enum double_star {
    DOUBLE_STAR_NONE,  /* `**.x` matches nothing */
    DOUBLE_STAR_BELOW, /* it is the same as `*.x` */
    DOUBLE_STAR_SELF,  /* it is x and all below */
};

/* In each of them, `*.x` is any depth below x. */
struct host_dialect {
    const char *ports;      /* of an allowed host that names none */
    bool takes_port;        /* host:port */
    bool takes_url;         /* https://host and http://host */
    bool takes_path;        /* https://host/path */
    bool takes_prefix;      /* 10.0.0.0/8 */
    bool takes_dot;         /* .x is x and all below */
    bool bare_has_below;    /* so is x */
    bool takes_unicode;     /* otherwise only the xn-- form of a name matches */
    bool denies_any_port;   /* whatever scheme or port the denial has */
    bool refuses_catch_all; /* a pattern of nothing but wildcards */
    enum double_star double_star;
    const char *wildcards; /* those that may stand anywhere in a name, or NULL */

    const char *methods; /* if set, an allowed host gets only such requests */
    bool refuses_tls;    /* and only over plain HTTP */
};

void hosts_import(struct import *import, enum import_verb verb, const char *entry,
                  const struct host_dialect *dialect);

/* The same for an array of entries. Anything else counts as empty. */
void hosts_import_all(struct import *import, enum import_verb verb, const json_t *entries,
                      const struct host_dialect *dialect);

/* Ends the word at `*rest` in place, at white space or one of `separators`. NULL after the last. */
char *hosts_take_word(char **rest, const char *separators);
