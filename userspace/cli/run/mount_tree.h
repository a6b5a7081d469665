/* Steps that change the sandbox's mounts. Each returns 0 or a descriptor, or a negative errno. */
#pragma once

/* A detached bind mount, with all that is mounted below it. */
int mount_tree_copy(int directory, const char *path);

/* Mounts `tree` at `path`, which it creates if need be. Passes on a negative `tree`. */
int mount_tree_place(int tree, const char *path);

/* Binds `source` at `path`, read-only. */
int mount_tree_read_only(const char *source, const char *path);
