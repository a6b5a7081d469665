/* Policies: loading them, and what they decide. Nothing here touches the kernel or the network. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "abi.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/strings.h"
#include "policy/portmap.h"

/* The newest `version` of the language that this build reads. */
#define POLICY_VERSION 1

#define POLICY_MAX_RULES 1000000
#define POLICY_MAX_MEGABYTES 64 /* of all the files together */
#define POLICY_MAX_CEILINGS 16
#define POLICY_MAX_INCLUDE_DEPTH 16
#define POLICY_MAX_PATH 8192 /* of a request rule, escaped and with its query */

/* Entries in the kernel's tries: one for each prefix, and the keys of each distinct port map. */
#define POLICY_MAX_ENTRIES 2500000
#define POLICY_MAX_NAME_ENTRIES 32768 /* for the ports of the rules that match one name */

/* Immutable once loaded, so any number of threads may ask it at once. */
struct policy;

/* An --allow, a --deny or an --ask. */
struct policy_option {
    enum action action;
    const char *text; /* what follows the verb */
};

/* Files and what they said, as UTF-8. Starts zeroed. */
struct policy_texts {
    struct policy_text {
        char *path; /* absolute, with its symbolic links kept */
        char *text;
    } * all;
    size_t count;
};

void policy_texts_add(struct policy_texts *texts, const char *path, const char *text);
void policy_texts_clear(struct policy_texts *texts);

/* Named policies that are not files. `use` finds them as it finds installed ones: after presets. */
struct policy_store {
    const char *prefix; /* before a name, it makes the source that `text_of` and messages know */

    /* The UTF-8 text, or NULL and the cause. `root` is the policy or ceiling that is being read. */
    const char *(*find)(void *context, const char *root, const char *name, struct error *error);

    /* Optional: a `use` has taken this word for a preset or an option, and so not looked it up. */
    void (*passed_over)(void *context, const char *word, const char *source, size_t line);

    void *context;
};

/* What the user named on the command line. */
struct policy_sources {
    const char **policies;
    size_t policy_count;
    struct policy_option *rules;
    size_t rule_count;
    const char **inspects; /* each --inspect */
    size_t inspect_count;
    const char **secrets; /* each --secret */
    size_t secret_count;
    const char **ceilings; /* each --ceiling: nothing is allowed unless all of them allow it too */
    size_t ceiling_count;

    /* If set, gives the UTF-8 text of each policy and ceiling, or NULL. A text includes no file. */
    const char *(*text_of)(const char *name, const void *texts);
    const void *texts;
    const struct policy_store *store; /* if set, it takes the place of the installed policies */

    const struct policy_texts *files; /* if set, read in place of the files at those paths */
    struct policy_texts *read;        /* if set, gets each regular file that is read */
};

/*
 * Reads the sources, with their includes and presets. `installed` is the directory of named
 * policies. Prints every fault to `diagnostics` and returns -EINVAL if there was one.
 */
int policy_load(const struct policy_sources *sources, const char *installed, FILE *diagnostics,
                struct policy **policy);

/* A fault or a warning. Every text is valid UTF-8 with no control character. */
struct policy_diagnostic {
    bool is_warning;
    const char *file;
    size_t line, column; /* from 1; both 0 when it is about the whole file */
    const char *message; /* what is wrong, and the fix */
    const char *text;    /* the line, or the part around the column; NULL with no line */
    size_t text_offset;  /* how many characters of `text` come before the column */
};

struct policy_reporter {
    void (*report)(const struct policy_diagnostic *diagnostic, void *context);
    void *context;
};

/* A reporter's function that prints to the FILE in its context. */
void policy_print_diagnostic(const struct policy_diagnostic *diagnostic, void *stream);

/* One that puts the first fault, on one line, into the struct error in its context, if empty. */
void policy_keep_first_fault(const struct policy_diagnostic *fault, void *context);

/* policy_load(), with the faults handed to `reporter`. */
int policy_load_reporting(const struct policy_sources *sources, const char *installed,
                          const struct policy_reporter *reporter, struct policy **policy);

void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* "allow", "deny" or "ask". */
const char *policy_verb(enum action action);

/* Whether a POLICY argument is a path, and not the name of a preset or an installed policy. */
bool policy_is_path(const char *argument);

size_t policy_rule_count(const struct policy *policy);

bool policy_has_ceiling(const struct policy *policy);

/* Replaces the policy's ceilings with a copy of those of `from`, if any. Its digest changes. */
void policy_copy_ceiling(struct policy *policy, const struct policy *from);

/*
 * Puts it under a copy of `host`, beside its own ceilings and in place of an earlier one of the
 * host's. NULL only removes that. Its digest changes. Fails if it has too many ceilings.
 */
int policy_set_host_ceiling(struct policy *policy, const struct policy *host, struct error *error);

/* The digest of the host's ceiling that it is under, or NULL. */
const char *policy_host_ceiling(const struct policy *policy);

/* The length of the longest name of a file that its rules, or its ceilings', come from. */
size_t policy_longest_source(const struct policy *policy);
/* The same for the text of a rule or a grant, but not of one in the host's ceiling. */
size_t policy_longest_rule(const struct policy *policy);

/*
 * Sorted, one rule a line, and then each ceiling as comments. With no ceiling it loads back to
 * itself. The caller frees it.
 */
char *policy_normal_form(const struct policy *policy);

/* A line "- RULE" for each rule that is gone, then "+ RULE" for each new one. The caller frees it.
 */
char *policy_difference(const struct policy *from, const struct policy *to);

/* "sha256:" and the hexadecimal digest of the normal form. */
const char *policy_digest(const struct policy *policy);

/*
 * A versioned, self-contained UTF-8 text that keeps each rule's origin. It carries a policy to the
 * daemon and into its state; unpacking opens no file.
 */
char *policy_pack(const struct policy *policy);
char *policy_pack_empty(void); /* of the policy that has no rule */
int policy_unpack(const char *packed, struct policy **policy, struct error *error);

/*
 * Rules are numbered from 0 in the order of the normal form, so those of a ceiling come after
 * policy_rule_count(). The caller frees both texts.
 */
#define POLICY_NO_RULE SIZE_MAX
char *policy_rule_text(const struct policy *policy, size_t rule);
char *policy_rule_origin(const struct policy *policy, size_t rule); /* "file:line" */
size_t policy_total_rules(const struct policy *policy);             /* with those of its ceilings */
struct cap policy_rule_cap(const struct policy *policy, size_t rule); /* meter 0: it has none */

/* The rule or grant with this whole normal form, or POLICY_NO_RULE. Ceilings are not searched. */
size_t policy_find_rule(const struct policy *policy, const char *text);

/* The first rule at or after `from` with an upload cap, ceilings included, or POLICY_NO_RULE. */
size_t policy_next_capped_rule(const struct policy *policy, size_t from);

/* Adds up to `limit` allowed names that a rule spells out. Returns whether those are all. */
bool policy_list_plain_names(const struct policy *policy, size_t limit, struct strings *names);

bool policy_has_zones(const struct policy *policy); /* it, or one of its ceilings */

/* Whether a sandbox that has entered this zone, or none (0), may look up an allowed name. */
bool policy_name_is_in_zone(const struct policy *policy, const char *name, uint64_t entered);

/* The name behind the `zone` of some terms, or NULL. */
const char *policy_zone_name(const struct policy *policy, uint64_t zone);

/* A decision that an `ask` rule makes is not allowed, and has REASON_ASK. */
struct policy_decision {
    bool allowed;
    enum reason reason;
    size_t rule;         /* the rule that decided, or POLICY_NO_RULE */
    bool beyond_ceiling; /* so no rule of the policy's own could allow it */
};

/* Where a packet is going, and what is known about it. */
struct policy_target {
    const char *name;              /* the name that was looked up, or NULL */
    const struct address *address; /* NULL, with a name, stands for some public address */
    bool is_host;                  /* `address` is one of the host's own */

    /* The operator's hosts file has the two, so a rule that spells the name needs no `private`. */
    bool in_hosts;
};

/* Tells the host's own addresses, which a policy cannot know. */
struct host_test {
    bool (*is_host)(const void *context, const struct address *address);
    const void *context;
};

struct policy_decision policy_decide(const struct policy *policy,
                                     const struct policy_target *target, uint8_t protocol,
                                     uint16_t port);

/* The same decision for every protocol and port. The caller clears the map. */
struct portmap policy_ports(const struct policy *policy, const struct policy_target *target);

/*
 * What an answer with this address does for the name: the ports that it opens, and as ACTION_DENY
 * or ACTION_ASK those that the name's rules take from an address rule. The caller clears the map.
 */
struct portmap policy_answer_ports(const struct policy *policy, const struct policy_target *target);

/*
 * The ports of a name, at an address, as a CNAME or SRV target of `origin`: that one's, less those
 * that the name's own rules deny, ask about, or put under a further cap or zone.
 */
struct portmap policy_alias_ports(const struct policy *policy, const struct policy_target *target,
                                  const char *origin);

/*
 * Whether `name`, in lower case and with no trailing dot, may be looked up. With a well-known SRV
 * prefix it also counts as the name past the prefix.
 */
struct policy_decision policy_decide_lookup(const struct policy *policy, const char *name);

/*
 * The `quiet` that makes the denials of this name incidental, or POLICY_NO_RULE. A name that the
 * policy allows or asks about is wanted, and so is not quiet. A ceiling has no say.
 */
size_t policy_quiet_rule(const struct policy *policy, const char *name);

/* `name` past a well-known SRV prefix such as "_http._tcp.", or `name` itself. */
const char *policy_strip_srv_prefix(const char *name);

/* What, if anything, would refuse this peer even after an `inbound from` for it in the policy. */
struct policy_inbound_veto {
    size_t rule; /* an `inbound none`, or POLICY_NO_RULE */
    bool beyond_ceiling;
};

struct policy_inbound_veto policy_inbound_veto(const struct policy *policy,
                                               const struct address *peer);

enum address_class policy_guard(const struct address *address, bool is_host);

/* The address rules and guarded ranges, flattened so that the longest matching prefix decides. */
struct policy_table {
    struct policy_prefix {
        struct address address;
        uint8_t bits; /* of 128: an IPv4 /8 has 104 */
        uint8_t address_class;
        uint32_t ports;      /* an index into `portmaps` */
        uint32_t host_ports; /* the same, for an address that is one of the host's own */
    } * prefixes;            /* always includes ::/0 */
    size_t prefix_count;
    struct portmap *portmaps; /* distinct */
    size_t portmap_count;

    /* The names that must not pass by those prefixes alone. See struct name_rule_key. */
    struct policy_name_rule {
        uint64_t hash;
        uint32_t ports; /* an index into `portmaps` */
    } * name_rules;
    size_t name_rule_count;
    enum name_rules_place name_rules_place;

    /* Whose connections may be answered. A prefix may repeat. */
    struct policy_inbound {
        struct address address;
        uint8_t bits;
        bool admits;        /* where anyone is answered by default */
        bool admits_listed; /* where no one is: the policy's own `inbound from` must have it */
    } * inbound;            /* always includes ::/0 */
    size_t inbound_count;
    bool admits_host; /* where only the host is answered by default: there is no `inbound none` */
};

/* Fails with -E2BIG, and leaves the table empty, when it would pass the limit. */
int policy_compile(const struct policy *policy, struct policy_table *table, struct error *error);
void policy_table_clear(struct policy_table *table);

/* Fails as policy_compile() would, and builds no table. */
int policy_check_size(const struct policy *policy, struct error *error);

/* Whether its table, with any grants, has at most so many entries. The time is bounded by that too.
 */
bool policy_fits(const struct policy *policy, size_t entries);
