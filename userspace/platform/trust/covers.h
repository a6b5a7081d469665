/*
 * Changes what a workload finds at a path, with mounts in its namespace alone. The paths and what
 * they lead to may be hostile. Each function returns 0 or a descriptor, or a negative errno.
 */
#pragma once

#include <sys/stat.h>

#include "base/strings.h"
#include "platform/trust/certificates.h"

struct cover_options {
    uid_t uid; /* files are found and read with these rights */
    gid_t gid;
    bool keeps_writable;   /* what the workload could change, it can change in the copy */
    const char *label;     /* SELinux's, for new file systems; or NULL */
    struct strings shared; /* mounts that pass a new one on to the host, so that none is made */
};

/* Starts zeroed but for the options. */
struct covers {
    const struct cover_options *options;
    struct cover {
        int mount;
        dev_t device;
        bool is_writable;
    } * mounts; /* the file systems made so far */
    size_t mount_count;
    int store; /* of covers_add_store() */
    unsigned file_count;
};

/* A regular file's content, with a NUL after it. Starts zeroed. */
struct file_content {
    char *data;
    size_t size;
    struct stat status;
};

int covers_open_directory(const struct covers *covers, const char *path);

/* Never waits for a pipe, or opens a device. `directory` may be AT_FDCWD. */
int covers_read(const struct covers *covers, int directory, const char *path,
                struct file_content *file);
void file_content_clear(struct file_content *file);

/* Adds the paths that match, as glob(3) with braces finds them. */
void covers_find(const struct covers *covers, const char *pattern, struct strings *paths);

/* Puts a copy in a directory's place, unless it is one. The descriptor belongs to `covers`. */
int covers_copy_directory(struct covers *covers, const char *path);

/* Mounts an empty directory, which must exist unless it lies in a copy. It becomes `store`. */
int covers_add_store(struct covers *covers, const char *path);

/* Creates a file in the store or in a copy. */
int covers_write(int directory, const char *name, struct bytes content);

/* Gives a file that has been read, as `old`, another content. Needs the store. */
int covers_replace_file(struct covers *covers, const char *path, const struct stat *old,
                        struct bytes content);

/* Makes it all read-only, but for what is to stay writable. */
int covers_seal(const struct covers *covers);

void covers_clear(struct covers *covers);
