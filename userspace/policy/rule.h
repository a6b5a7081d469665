/* One rule: its parts, its syntax and its normal form. */
#pragma once

#include "policy/conditions.h"
#include "policy/portmap.h"
#include "policy/prefix.h"
#include "policy/request_pattern.h"
#include "policy/scanner.h"

enum rule_kind {
    RULE_HOST, /* the three classes come first, to index an array */
    RULE_INTERNET,
    RULE_PRIVATE,
    RULE_PREFIX,
    RULE_NAME,
    RULE_INBOUND, /* allows the peers in a prefix, or denies every peer */
    RULE_QUIET,   /* has a name and a scope, and no action */
    RULE_INSPECT, /* the same */
    RULE_SECRET,  /* the same, and `secret` and perhaps `header` */
    RULE_SIGN,    /* has a name and a scope */
    RULE_REQUEST, /* has a name, a scope and `request`, and no ports */
};

#define RULE_CLASS_COUNT (RULE_PRIVATE + 1)

enum name_scope {
    SCOPE_SELF = 1 << 0,  /* x */
    SCOPE_BELOW = 1 << 1, /* *.x, and a bare * is all that is below the empty name */
    SCOPE_BOTH = SCOPE_SELF | SCOPE_BELOW,
};

enum rule_flag {
    RULE_FLAG_PRIVATE = 1 << 0,
    RULE_FLAG_TLS = 1 << 1,
    RULE_FLAG_HTTP = 1 << 2,
    RULE_FLAG_OPAQUE = 1 << 3,
    RULE_FLAG_UPLOAD = 1 << 4,
    RULE_FLAG_SHARED = 1 << 5,
    RULE_FLAG_ZONE = 1 << 6,
    RULE_FLAG_ZONELESS = 1 << 7,  /* a grant from before the policy had zones */
    RULE_FLAG_READ = 1 << 8,      /* of a `use` */
    RULE_FLAG_IMPLIED = 1 << 9,   /* see rule_as_name_rule() */
    RULE_FLAG_OPTIONAL = 1 << 10, /* of a `secret` */
    RULE_FLAG_OTHERS = 1 << 11,
    RULE_FLAGS_WIRE = RULE_FLAG_TLS | RULE_FLAG_HTTP | RULE_FLAG_OPAQUE,
};

struct rule {
    char *text; /* the normal form */
    enum action action;
    enum rule_kind kind;
    char *name;            /* in ASCII, without the scope's "*." or "." */
    enum name_scope scope; /* of the name */
    struct prefix prefix;  /* RULE_PREFIX and RULE_INBOUND */
    struct portmap ports;  /* every span has the rule's action */
    unsigned flags;
    uint64_t upload;       /* with RULE_FLAG_UPLOAD, in bytes */
    char *zone;            /* or NULL */
    char *secret, *header; /* of a `secret`: its variable, and NULL or a name in lower case */
    uint64_t until_ns;     /* 0 unless it is a grant; then its end, or FOREVER */
    uint32_t source;       /* an index into the policy's sources */
    uint32_t line;
    uint32_t column;
    uint32_t implied_by;             /* in a site_index, the number of a request rule */
    struct request_pattern *request; /* or NULL */
    struct rule_group *group;        /* of a sealed policy, if this rule is the first of one */
};

/* ACTION_NONE if `word` starts no rule. */
enum action rule_verb(const char *word);

/* Parses what follows the verb into a zeroed rule. The caller clears it, also on failure. */
int rule_parse(struct scanner *scanner, enum action action, struct rule *rule);

/* The same for what follows `quiet` or `inspect`. */
int rule_parse_name_statement(struct scanner *scanner, enum rule_kind kind, struct rule *rule);

struct rule rule_copy(const struct rule *rule);
void rule_clear(struct rule *rule);

/* Gives a name rule with no option for its name check the one that such connections need, if any.
 */
void rule_expect_wire(struct rule *rule, enum wire wire);

/* Makes `text` again, after a change. */
void rule_format(struct rule *rule);

/*
 * What a request rule says of its host's lookup and port: a name rule with its scheme's name check
 * and no cap, whose zone bears on the lookup alone. It borrows from `rule`, and keeps its port in
 * `span`.
 */
struct rule rule_as_name_rule(const struct rule *rule, struct port_span *span);

/* Whether it is `ask *`, which covers only what no other rule does. */
bool rule_is_fallback(const struct rule *rule);

/* The rule's destination in normal form. The caller frees it. */
char *rule_destination(const struct rule *rule);

bool rule_same_destination(const struct rule *a, const struct rule *b);

/* Whether the rule is for one name, with no wildcard. */
bool rule_is_plain_name(const struct rule *rule);

/* One of the names that it matches, but for any * or ? inside a label. The caller frees it. */
char *rule_sample_name(const struct rule *rule);

/* Whether `wider`, which matches one of the names of `rule`, matches them all. */
bool rule_covers_names(const struct rule *wider, const struct rule *rule);

/* Whether it is for this very name: `example.com` and `.example.com` both spell example.com. */
bool rule_spells_name(const struct rule *rule, const char *name);

/* Orders rules by their source, and then by line. */
int rule_compare_origins(const struct rule *a, const struct rule *b);
