#include "base/resolv_conf.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/dns_name.h"
#include "base/file.h"
#include "verdict.h"

#define FILE_MAX ((size_t)1024 * 1024)
#define BLANKS " \t\r"

/* The C library takes IPv4 in its short forms too, and no port. */
static bool add_server(struct dns_servers *servers, const char *text)
{
    struct in_addr v4;
    AUTO_FREE char *endpoint = xasprintf("[%s]", text);
    struct name_server server = {.port = DNS_PORT};

    if (inet_aton(text, &v4))
        server.address = address_from_v4(v4.s_addr);
    else if (name_server_parse(endpoint, &server) < 0)
        return false;
    if (servers->count < DNS_SERVERS_MAX)
        servers->list[servers->count++] = server;
    return true;
}

static void clear_search(struct dns_resolv_conf *conf)
{
    while (conf->search_count)
        free(conf->search[--conf->search_count]);
    free(TAKE_PTR(conf->search));
}

static void add_domain(struct dns_resolv_conf *conf, char *domain)
{
    char *last = domain + strlen(domain) - 1;

    if (*last == '.')
        *last = '\0';
    for (char *c = domain; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (conf->search_count < DNS_SEARCH_MAX && dns_name_is_plain(domain))
        APPEND(conf->search, conf->search_count, xstrdup(domain));
}

static void parse_line(char *line, size_t number, struct dns_resolv_conf *conf)
{
    char *rest = NULL;

    line[strcspn(line, "#;")] = '\0';

    const char *keyword = strtok_r(line, BLANKS, &rest);

    if (!keyword)
        return;
    if (strcmp(keyword, "nameserver") == 0) {
        if (!add_server(&conf->servers, strtok_r(NULL, BLANKS, &rest) ?: "") && !conf->unread_line)
            conf->unread_line = number;
    } else if (strcmp(keyword, "search") == 0 || strcmp(keyword, "domain") == 0) {
        clear_search(conf); /* the last such line wins */
        for (char *domain; (domain = strtok_r(NULL, BLANKS, &rest));)
            add_domain(conf, domain);
    }
}

void dns_resolv_conf_parse(const char *text, struct dns_resolv_conf *conf)
{
    AUTO_FREE char *copy = xstrdup(text);
    size_t number = 0;

    dns_resolv_conf_clear(conf);
    for (char *rest = copy; rest;)
        parse_line(strsep(&rest, "\n"), ++number, conf);
    conf->is_default = !conf->servers.count;
    if (conf->is_default)
        add_server(&conf->servers, "127.0.0.1");
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

void dns_resolv_conf_follow(const char *path, struct dns_resolv_conf *conf)
{
    AUTO_FREE char *text = NULL;
    struct stat now;

    if (stat(path, &now) < 0)
        now = (struct stat){0};
    if (conf->servers.count && is_unchanged(&now, &conf->source))
        return;

    /* A read that failed is tried again at the next use. */
    const bool was_read =
        S_ISREG(now.st_mode) && file_read_at(AT_FDCWD, path, FILE_MAX, &text, NULL) == 0;

    dns_resolv_conf_parse(was_read ? text : "", conf);
    if (was_read)
        conf->source = now;
}

void dns_resolv_conf_clear(struct dns_resolv_conf *conf)
{
    clear_search(conf);
    *conf = (struct dns_resolv_conf){0};
}
