/* Builds a policy from another tool's settings. It may allow less than they do, and never more. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* What a format's reader is given, and what it has made. All but the first three start as zero. */
struct import {
    const char *path;   /* NULL for a client's own configuration */
    char *text;         /* the file as UTF-8, which the reader may cut up */
    const char *select; /* which of several policies in the file, or NULL */

    json_t *given;   /* the set of rules as readers spelled them, so that each is parsed once */
    json_t *rules;   /* a set of lines, in their order */
    json_t *skipped; /* from each entry that was left out to the reason */
    bool has_lost_restriction;
    bool has_address_allow;

    size_t input_size; /* of every file that was read, or of what a client printed */
    size_t output_size;
    size_t spent;       /* see import_spend() */
    const char *excess; /* why the input is refused as too large, or NULL */
};

struct import_format {
    const char *name;
    const char *signature; /* an extended regular expression for a line that gives it away */
    const char *note;      /* a comment for the policy, or NULL */
    bool is_client;        /* takes no file */
    bool takes_select;
    int (*read)(struct import *import, struct error *error);
};

extern const struct import_format import_list, import_codex, import_claude, import_harden_runner,
    import_awf, import_squid, import_kubernetes, import_cilium, import_apt, import_npm,
    import_conda, import_pip, import_url_list;

bool import_has_signature(const struct import_format *format, const char *text);

enum import_verb {
    IMPORT_ALLOW,
    IMPORT_DENY,
};

/*
 * Adds a rule, or reports why not. `destination` is one of a policy's, from a file that may hold
 * anything, and `ports` is like "tcp 80,443", or "" for everything.
 */
void import_rule(struct import *import, enum import_verb verb, const char *destination,
                 const char *ports);

/* Adds the request rule `text`, which follows the word `allow`, if `host` is one host. */
void import_request(struct import *import, const char *host, const char *text);

/* Adds a rule for a class such as "@host", which only a reader may choose. */
void import_class(struct import *import, enum import_verb verb, const char *class,
                  const char *ports);

void import_preset(struct import *import, const char *name);

/* Reports an entry that cannot be expressed. Losing a denial turns every `allow` into a comment. */
void import_skip(struct import *import, enum import_verb verb, const char *entry,
                 const char *reason);

/* Reports a setting that may narrow any rule, and turns every `allow` into a comment. */
void import_skip_restriction(struct import *import, const char *entry, const char *reason);

/* For a format of plain lines: fails if it has some, and all were left out. */
int import_check_any(const struct import *import, struct error *error);

/* About what it costs to compare or copy one item, in the bytes that import_spend() counts. */
#define IMPORT_STEP 16

/*
 * Counts work that can multiply, such as hosts times ports, against an allowance in proportion to
 * the input. Once this returns false, nothing more is added and import_finish() fails. `cause` is a
 * static text that says what there is too much of.
 */
bool import_spend(struct import *import, size_t bytes, const char *cause);

/*
 * Picks from `choices`, an object, the one that `select` names, or else `fallback` (which may be
 * NULL) or the only one. `kind` is their name in the plural. The result is borrowed.
 */
int import_choose(const struct import *import, const json_t *choices, const char *fallback,
                  const char *kind, json_t **chosen, struct error *error);

/* Refuses the input in the same way if this many rules would not fit in a policy. */
bool import_has_room(struct import *import, size_t rule_count);

/*
 * The policy, with what was left out in comments. Fails if the input was too large, or gave more
 * than a policy can hold. The caller frees `text`.
 */
int import_finish(const struct import *import, const struct import_format *format, char **text,
                  struct error *error);

void import_clear(struct import *import);
