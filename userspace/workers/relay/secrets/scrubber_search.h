/*
 * Finds the patterns of the secrets that the store has now.
 *
 * A workload can often choose what a server returns, and can see where the relay pauses and how
 * long it takes. So neither may show whether a guess at part of a value is right.
 */
#pragma once

#include "workers/relay/secrets/scrubber_patterns.h"

/* Starts zeroed. The caller frees `all`. The patterns last until the store changes. */
struct matches {
    struct match {
        size_t start;
        const struct pattern *pattern;
    } * all;
    size_t count;
};

/* Every occurrence, by its start and then the longest first. They may overlap. */
void search_matches(struct matches *matches, const char *text, size_t size);

/* The end of a text, where patterns may have begun. */
struct unfinished {
    size_t start;   /* the text's size if none has */
    bool is_public; /* no replacement would change what is there so far */
};

struct unfinished search_unfinished(const char *text, size_t from, size_t size);
