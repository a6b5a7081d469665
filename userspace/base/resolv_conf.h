/* The servers and search domains of a resolv.conf. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/name_server.h"

#define DNS_SERVERS_MAX 3
#define DNS_SEARCH_MAX 32

struct dns_servers {
    uint32_t count;
    struct name_server list[DNS_SERVERS_MAX];
};

/* All zeros is empty. */
struct dns_resolv_conf {
    struct dns_servers servers;
    size_t unread_line; /* the first `nameserver` line that has no address, or 0 */
    bool is_default;    /* it names no server */
    char **search;      /* in lower case, with no trailing dot */
    size_t search_count;
    struct stat source; /* the file as dns_resolv_conf_follow() last saw it */
};

/* Replaces `conf`. Like the C library, skips what it cannot use and defaults to 127.0.0.1. */
void dns_resolv_conf_parse(const char *text, struct dns_resolv_conf *conf);

/* Reads `path` again if it is no longer the same file, unchanged. Costs one stat() otherwise. */
void dns_resolv_conf_follow(const char *path, struct dns_resolv_conf *conf);

void dns_resolv_conf_clear(struct dns_resolv_conf *conf);
