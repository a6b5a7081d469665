/* The texts in which a reply may hold a secret's value, and what takes the place of each. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "workers/relay/secrets/store.h"

/* A shorter value occurs by chance, and replacing it would corrupt downloads. */
#define PATTERN_MIN_LENGTH 8

/* A base64 digit beside a pattern that has only some of its bits from the value. */
struct shared_digit {
    uint8_t mask; /* 0 if there is none */
    uint8_t value_bits, placeholder_bits;
};

struct pattern {
    char *text, *replacement;
    size_t length;        /* of both */
    size_t public_length; /* of the start that they share, which the workload knows */
    const char *digits;   /* its base64 alphabet, or NULL */
    struct shared_digit before, after;
};

/* Starts zeroed. */
struct patterns {
    struct pattern *all;
    size_t count;
};

void patterns_add(struct patterns *patterns, const struct secret *secret);
void patterns_clear(struct patterns *patterns);

/* Overwrites an occurrence. `before` and `after` are its neighbours, each of which may be NULL. */
void pattern_replace(const struct pattern *pattern, char *at, char *before, char *after);
