/* Puts a sandbox under a policy: builds the next generation beside the live one, then flips. */
#pragma once

#include "sandbox/sandbox.h"

struct generation {
    struct sandbox *sandbox;
    struct ruleset *ruleset;
    struct learned learned;
};

/* Writes the rules, and those of the sandbox's learned addresses that the policy still allows. */
int generation_prepare(struct sandbox *sandbox, const char *packed, struct generation *next,
                       struct error *error);

/* Switches the kernel over in one store, in the mode of the sandbox's spec. `next` gets the old
 * one. */
void generation_commit(struct generation *next);

void generation_clear(struct generation *generation);

/*
 * Prepares, stores and commits: `packed` with the sandbox's grants, under its spec with `changes`.
 * Nothing changes when it fails. The caller clears `old`.
 */
int generation_swap(struct sandbox *sandbox, const json_t *changes, const char *packed,
                    struct generation *old, struct error *error);
