/* The mounts of a process, from its mountinfo. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct mounts {
    FILE *file;
    char *line;
    size_t capacity;
};

/* Its texts last until the next one is read. */
struct mount_entry {
    dev_t device;
    const char *root; /* the part of the file system that it shows */
    const char *point, *type;
};

/* `pid` is 0 for the caller. Returns 0 or a negative errno, after which there are no entries. */
int mounts_open(struct mounts *mounts, pid_t pid);
bool mounts_next(struct mounts *mounts, struct mount_entry *entry);
void mounts_close(struct mounts *mounts);
