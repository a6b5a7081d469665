/* The command's side of the relay: it trusts the sandbox's authority, and sees no secret of it. */
#pragma once

#include "cli/run/hidden.h"

/* Starts zeroed. */
struct authority_plan {
    char *certificate; /* from the daemon; NULL if nothing is to be trusted */
    char *directory;
    struct strings environment; /* the caller's own */
};

/* Changes the command's variables, and adds to what is hidden from it and cannot be moved. */
void authority_prepare(struct authority_plan *plan, struct job *job, struct hidden *hidden,
                       struct strings *anchored);

/* For init, once the hidden paths are covered. */
int authority_mount(const struct authority_plan *plan, const struct job *job, struct error *error);

void authority_plan_clear(struct authority_plan *plan);
