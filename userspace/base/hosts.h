/* The entries of a hosts file: names that programs resolve without sending a lookup. */
#pragma once

#include <sys/stat.h>

#include "address.h"
#include "base/fields.h"

#define HOSTS_PATH "/etc/hosts"

/* Starts zeroed. A name is in lower case, with no trailing dot, and may have several entries. */
struct hosts {
    struct hosts_entry {
        char *name;
        struct address address;
    } * items;
    size_t count;
};

extern const struct field hosts_entry_fields[];

#define HOSTS_FIELD(owner, member)                                                                 \
    FIELD("hosts", field_list, owner, member, .fields = hosts_entry_fields,                        \
          .item_size = sizeof(struct hosts_entry))

/* Leaves out what leads to no host, such as a blocklist's 0.0.0.0. Either text may be NULL. */
void hosts_add(struct hosts *hosts, const char *name, const char *address);

/* Adds the entries of a regular file. `status` may be NULL. Returns 0 or a negative errno. */
int hosts_read(const char *path, struct hosts *hosts, struct stat *status);

/* Whether no user but root can write the file. */
static inline bool hosts_file_is_roots(const struct stat *status)
{
    return status->st_uid == 0 && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

bool hosts_have(const struct hosts *hosts, const char *name, const struct address *address);
struct hosts hosts_copy(const struct hosts *hosts);
void hosts_clear(struct hosts *hosts);
