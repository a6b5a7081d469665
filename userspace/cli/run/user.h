/* Whom the command runs as. Never uid 0. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/path.h"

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

struct user user_copy_ids(const struct user *user);

static inline struct path_user user_for_paths(const struct user *user)
{
    return (struct path_user){user->uid, user->gid, user->groups, user->group_count};
}

struct file_identity {
    uid_t uid;
    gid_t gid;
};

/*
 * Has root use files with the user's rights, where an earlier workload may have put links on the
 * way. Returns what to resume with.
 */
struct file_identity user_assume(const struct user *user);
void user_resume(const struct file_identity *identity);

void user_clear(struct user *user);
