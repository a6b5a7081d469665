/*
 * The sandboxes that could write a policy file. Each `run` has a file that names its user, and
 * holds a lock on it. One that was killed leaves the file behind, and counts until the next look.
 */
#pragma once

#include "base/error.h"
#include "base/path.h"

/* Starts zeroed. */
struct writers {
    struct writer {
        char *name;
        bool has_ended;
        bool is_known; /* otherwise it stands for any user */
        struct path_user user;
    } * all;
    size_t count;
};

/* Adds this process. It has ended once it closes the descriptor that this returns. */
int writers_add(int directory, const struct path_user *user);

int writers_list(int directory, struct writers *writers);
bool writers_can_change(const struct writers *writers, const char *path);

/* Call it once what they may have done is on record. */
void writers_remove_ended(int directory, const struct writers *writers);
void writers_clear(struct writers *writers);
