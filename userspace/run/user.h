/* Whom the command runs as. Never uid 0. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "util/error.h"
#include "util/path.h"

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    char *name, *home; /* NULL for the caller itself, and for a number with no account */
};

/* By name or by number. */
int user_find(const char *text, struct user *user, struct error *error);

/* The user and groups of the process that listens at the other end of a Unix socket. */
int user_of_peer(int connection, struct user *user, struct error *error);

static inline struct path_user user_for_paths(const struct user *user)
{
    return (struct path_user){user->uid, user->gid, user->groups, user->group_count};
}

void user_clear(struct user *user);
