/* A policy file that a workload could have written widens nothing until a person has seen it. */
#pragma once

#include "base/path.h"
#include "policy/policy.h"

enum review_answer {
    REVIEW_ASK, /* on the terminal, or fail if there is none */
    REVIEW_YES,
    REVIEW_FAIL,
};

/*
 * As root, before the policy that `files` made is put to use. Shows the difference of each file
 * that changed while a sandbox could write it and now allows more, and returns -EPERM unless that
 * is accepted.
 */
int review_files(const struct policy_texts *files, enum review_answer answer, struct error *error);

/* For the life of a `run` sandbox. Returns the descriptor to end it with. */
int review_begin_sandbox(const struct path_user *user, struct error *error);
void review_end_sandbox(int fd);
