/* Whole-file operations. Each returns 0 or a negative errno. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Reads to the end and adds a NUL. -EFBIG past `limit` bytes. `size` may be NULL. */
int file_read_all(int fd, size_t limit, char **data, size_t *size);
int file_read_at(int directory, const char *path, size_t limit, char **data, size_t *size);

int file_write_all(int fd, const void *data, size_t size);

/* Writes to a file that exists, such as one of a cgroup's. */
int file_write_at(int directory, const char *path, const char *text);

/* Replaces `path` by a rename, so a reader sees the old content or the new. */
int file_replace(const char *path, const void *data, size_t size, mode_t mode);

/* Creates a directory and its missing parents. */
int file_make_directory(const char *path, mode_t mode);
