/* The verbs of a request rule, as a text such as "GET,POST,read". An empty one is every method. */
#pragma once

#include "policy/scanner.h"

#define VERBS_SIZE 256

/* A request, as far as verbs tell one from another. */
struct method {
    const char *name;
    bool is_read;
    bool is_any; /* it tells the server to use another method */
};

/* A rule that restricts must also catch what a lenient server would take for its method. */
enum verbs_use {
    VERBS_ALLOW,
    VERBS_LIMIT, /* for a cap or a zone */
    VERBS_DENY,
};

/* Reads a list into its normal form. */
int verbs_parse(struct scanner *scanner, char verbs[VERBS_SIZE]);

/* Whether the text starts with a verb or a well-known method, in any case. */
bool verbs_start(const char *text);

/* Whether a rule would read the word as something else than a method of that name. */
bool verbs_is_keyword(const char *word);

/* `is_bare`: with no body, upgrade or override. */
bool verbs_is_read(const char *method, bool is_bare);

bool verbs_match(const char *verbs, enum verbs_use use, const struct method *method);

/* Whether `wider` matches every request that `verbs` does. */
bool verbs_cover(const char *wider, enum verbs_use wider_use, const char *verbs,
                 enum verbs_use use);

/* Whether some request is allowed by both. */
bool verbs_meet(const char *a, const char *b);
