/* The verbs of a request rule, as a text such as "GET,POST,read". An empty one is every method. */
#pragma once

#include "policy/scanner.h"

#define VERBS_SIZE 256
#define VERB_SIZE 40

/* The verbs that are not methods. */
enum verb_class {
    VERB_READ = 1 << 0,
    VERB_WRITE = 1 << 1,
    VERB_FETCH = 1 << 2,
    VERB_PUSH = 1 << 3,
    VERB_QUERY = 1 << 4,
    VERB_CALL = 1 << 5,
    VERB_METHODS = 1 << 6, /* a list has some */

    VERBS_GIT = VERB_FETCH | VERB_PUSH,
    VERBS_ENDPOINT = VERB_QUERY | VERB_CALL,
};

/* A request's head, as far as methods tell one from another. */
struct method {
    const char *name;
    bool is_read;
    bool is_any; /* it tells the server to use another method */
};

/* Reads a list into its normal form. */
int verbs_parse(struct scanner *scanner, char verbs[VERBS_SIZE]);

/* Whether the text starts with a verb or a well-known method, in any case. */
bool verbs_start(const char *text);

/* Whether a rule would read the word as something else than a method of that name. */
bool verbs_is_keyword(const char *word);

/* `is_bare`: with no body, upgrade or override. */
bool verbs_is_read(const char *method, bool is_bare);

/* A bit for each verb of a list. An empty one has `read` and `write`. */
unsigned verbs_classes(const char *verbs);

/* The word for one bit. */
const char *verbs_class_name(enum verb_class verb);

/* Copies the list's next verb, and moves past it. */
void verbs_take(const char **verbs, char verb[VERB_SIZE]);

bool verbs_has_method(const char *verbs, const char *method, bool in_any_case);
