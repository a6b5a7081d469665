/* Request rules, from the methods and paths of another tool's settings. */
#pragma once

#include "cli/import/import.h"

enum path_match {
    PATH_EXACT,   /* this path and query alone */
    PATH_PREFIX,  /* any that starts with this text, even inside a segment */
    PATH_PATTERN, /* with any query, and with a policy's `*` and `**` */
};

struct request_rule {
    const char *methods; /* "GET,HEAD", or NULL for every one */
    bool is_tls;
    const char *host; /* a name or a pattern of a policy's, from a file that may hold anything */
    const char *port; /* or NULL for the scheme's */
    const char *path; /* or NULL for every one */
    enum path_match match;
};

/* Allows the requests, or reports why not. */
void requests_import(struct import *import, const struct request_rule *rule);

/* Whether a rule would read this word as one method, and not as a verb such as `write`. */
bool requests_is_method(const char *word);
