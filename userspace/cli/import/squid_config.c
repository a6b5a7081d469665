#include "cli/import/squid_config.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/import/hosts.h"
#include "policy/policy.h"
#include "policy/text.h"

#define MAX_TOTAL_BYTES ((size_t)POLICY_MAX_MEGABYTES << 20)
#define MAX_INCLUDE_DEPTH 16
#define MAX_WILD_DEPTH 2 /* how many parts at the end of an include's path may have wildcards */

/* For import_spend(): what it costs to open a file, and to parse one of its bytes. */
#define FILE_COST 1024
#define BYTE_COST 16
#define TOO_MANY_FILES "it reads the same files too many times"

struct reading {
    struct import *import;
    struct squid_config *config;
    struct error *error;
    json_t *seen; /* the set of each file's device and inode */
    int depth;
};

static int read_text(struct reading *reading, char *text);

char *squid_lower_case(const char *name)
{
    char *lower = xstrdup(name);

    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

const json_t *squid_config_acl(const struct squid_config *config, const char *name)
{
    AUTO_FREE char *key = squid_lower_case(name);

    return json_object_get(config->acls, key);
}

const char *squid_acl_value(struct import *import, const json_t *acl, size_t index)
{
    const json_t *value = json_array_get(json_object_get(acl, "values"), index);

    if (!value || !import_spend(import, json_string_length(value) + IMPORT_STEP, SQUID_TOO_MANY))
        return NULL;
    return json_string_value(value);
}

static char *locate(const struct reading *reading, const char *path)
{
    AUTO_FREE char *copy = xstrdup(reading->import->path);

    return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", dirname(copy), path);
}

/* A file adds to the size of the input once, and to the work each time that it is read. */
static int load(const struct reading *reading, const char *path, char **text, struct error *error)
{
    struct import *import = reading->import;
    struct stat status;
    size_t size;

    if (stat(path, &status) < 0)
        return error_errno(error, -errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a regular file", path);

    AUTO_FREE char *identity =
        xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);

    if (!json_object_get(reading->seen, identity)) {
        if ((size_t)status.st_size > MAX_TOTAL_BYTES - import->input_size)
            return error_set(error, -EFBIG, "with %s, the files have more than 64 MB", path);
        import->input_size += (size_t)status.st_size;
        json_object_set_new(reading->seen, identity, json_true());
    }
    if (!import_spend(import, FILE_COST + BYTE_COST * (size_t)status.st_size, TOO_MANY_FILES))
        return error_set(error, -E2BIG, "%s", import->excess);

    const int result = file_read_at(AT_FDCWD, path, (size_t)status.st_size, text, &size);

    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    return policy_text_decode(text, size, error);
}

/* NULL at the end of the line, or at a comment. */
static char *take_word(char **rest)
{
    char *word = hosts_take_word(rest, "");

    return word && *word == '#' ? NULL : word;
}

static void read_values(const struct reading *reading, const char *name, json_t *acl)
{
    AUTO_FREE char *path = locate(reading, name);
    AUTO_FREE char *text = NULL;
    struct error error;

    if (load(reading, path, &text, &error) < 0) {
        json_object_set_new(acl, "type", json_string("unreadable"));
        import_skip(reading->import, IMPORT_ALLOW, name, error.text);
        return;
    }

    char *rest = text;

    for (char *line; (line = policy_text_take_line(&rest));) {
        const char *word = take_word(&line);

        if (word)
            json_array_append_new(json_object_get(acl, "values"), json_string_nocheck(word));
    }
}

static int read_acl(const struct reading *reading, char *rest)
{
    const char *name = take_word(&rest), *type = name ? take_word(&rest) : NULL;

    if (!type)
        return error_set(reading->error, -EINVAL, "an acl line lacks its name or its type");

    AUTO_FREE char *key = squid_lower_case(name);
    json_t *acl = json_object_get(reading->config->acls, key);

    if (!acl) {
        acl = json_pack("{so s[]}", "type", json_string_nocheck(type), "values");
        json_object_set_new_nocheck(reading->config->acls, key, acl);
    } else if (!json_has_text(acl, "type", type) && !json_has_text(acl, "type", "unreadable")) {
        return error_set(reading->error, -EINVAL, "the acl %s has two types", name);
    }
    for (char *word; (word = take_word(&rest));) {
        if (strchr("\"'", *word))
            read_values(reading, hosts_take_word(&word, "\"'") ?: "", acl);
        else if (!strchr("-+", *word))
            json_array_append_new(json_object_get(acl, "values"), json_string_nocheck(word));
    }
    return 0;
}

/* Each level of wildcards multiplies the directories to search. */
static bool is_too_wild(const char *pattern)
{
    int depth = 1;

    for (const char *c = pattern + strcspn(pattern, "*?["); *c; c++)
        depth += *c == '/';
    return depth > MAX_WILD_DEPTH;
}

static int read_include(struct reading *reading, const char *pattern)
{
    AUTO_FREE char *located = locate(reading, pattern);
    CLEANUP(globfree) glob_t files = {0};
    int result = 0;

    if (++reading->depth > MAX_INCLUDE_DEPTH)
        return error_set(reading->error, -ELOOP, "%s includes itself", pattern);
    if (is_too_wild(pattern))
        return error_set(reading->error, -EINVAL,
                         "the include %s has a wildcard above its last directory", pattern);
    if (!import_spend(reading->import, FILE_COST, TOO_MANY_FILES))
        return error_set(reading->error, -E2BIG, "%s", reading->import->excess);

    /* What an absent directory would have denied is unknown. */
    if (glob(located, GLOB_NOMAGIC | GLOB_ERR, NULL, &files) == GLOB_ABORTED)
        import_skip(reading->import, IMPORT_DENY, pattern, "this include cannot be read");
    for (size_t i = 0; i < files.gl_pathc && result == 0; i++) {
        AUTO_FREE char *text = NULL;

        result = load(reading, files.gl_pathv[i], &text, reading->error);
        if (result == 0 && text)
            result = read_text(reading, text);
    }
    reading->depth--;
    return result;
}

static int read_access(const struct reading *reading, char *rest)
{
    json_t *words = json_array();
    const char *verb = take_word(&rest);

    json_array_append_new(reading->config->access, words);
    if (!verb || (strcmp(verb, "allow") != 0 && strcmp(verb, "deny") != 0))
        return error_set(reading->error, -EINVAL, "an http_access line is neither allow nor deny");
    for (const char *word = verb; word; word = take_word(&rest))
        json_array_append_new(words, json_string_nocheck(word));
    if (json_array_size(words) == 1)
        return error_set(reading->error, -EINVAL, "an http_access line names no acl");
    return 0;
}

static bool is_among(const char *word, const char *const *list)
{
    while (*list && strcmp(*list, word) != 0)
        list++;
    return *list;
}

/* Whether the line is another way to refuse a request that http_access allows. */
static bool refuses_later(const char *directive, char *rest)
{
    static const char *const helpers[] = {"url_rewrite_program", "redirect_program", NULL};
    static const char *const diversions[] = {"adaptation_access", "icap_access", "never_direct",
                                             NULL};
    static const char *const sizes[] = {"request_body_max_size", "reply_body_max_size", NULL};

    /* These are for other protocols, or choose logging, caching, peers, pace or headers. */
    static const char *const harmless[] = {
        "icp_access",
        "htcp_access",
        "htcp_clr_access",
        "snmp_access",
        "ident_lookup_access",
        "proxy_protocol_access",
        "log_access",
        "store_id_access",
        "collapsed_forwarding_access",
        "delay_access",
        "client_delay_access",
        "response_delay_pool_access",
        "header_access",
        "request_header_access",
        "reply_header_access",
        "url_rewrite_access",
        "redirector_access",
        "cache_peer_access",
        "cache_access_log",
        NULL,
    };
    const char *first = take_word(&rest) ?: "";

    if (is_among(directive, helpers))
        return strcmp(first, "none") != 0;
    if (is_among(directive, diversions))
        return strcmp(first, "deny") != 0;
    if (is_among(directive, sizes))
        return strcmp(first, "0") != 0 && strcmp(first, "none") != 0;
    if (strcmp(directive, "ssl_bump") == 0)
        return strcmp(first, "terminate") == 0;
    if (!strstr(directive, "_access") || is_among(directive, harmless))
        return false;

    /* An access list denies what it does not allow, so only `allow all` is no limit. */
    return strcmp(first, "allow") != 0 || strcmp(take_word(&rest) ?: "", "all") != 0 ||
           take_word(&rest);
}

static int read_line(struct reading *reading, char *line)
{
    const char *directive = take_word(&line);
    int result = 0;

    if (!directive)
        return 0;
    if (strcmp(directive, "acl") == 0)
        return read_acl(reading, line);
    if (strcmp(directive, "http_access") == 0)
        return read_access(reading, line);
    if (strcmp(directive, "if") == 0)
        return error_set(reading->error, -EINVAL, "it has an `if`; keep the branch that applies");
    if (strcmp(directive, "include") == 0) {
        for (const char *pattern; result == 0 && (pattern = take_word(&line));)
            result = read_include(reading, pattern);
    } else if (refuses_later(directive, line)) {
        import_skip_restriction(reading->import, directive,
                                "it can refuse more, and only http_access is imported");
    }
    return result;
}

/* A line that ends in a backslash is joined to the next, in place. */
static int read_text(struct reading *reading, char *text)
{
    char *const joined = text;
    char *end = joined;
    int result = 0;

    for (char *line; result == 0 && (line = policy_text_take_line(&text));) {
        const size_t length = strlen(line);
        const bool goes_on = length > 0 && line[length - 1] == '\\';

        if (line[strspn(line, " \t")] == '#')
            continue;
        memmove(end, line, length + 1);
        end += length - goes_on;
        *end = '\0';
        if (!goes_on) {
            result = read_line(reading, joined);
            end = joined;
        }
    }
    return result < 0 || end == joined ? result : read_line(reading, joined);
}

int squid_config_read(struct import *import, struct squid_config *config, struct error *error)
{
    char built_in[] = "acl localhost src 127.0.0.1 ::1\n"
                      "acl to_localhost dst 127.0.0.0/8 0.0.0.0 ::1 ::\n"
                      "acl to_linklocal dst 169.254.0.0/16 fe80::/10\n"
                      "acl CONNECT method CONNECT\n";
    AUTO_JSON json_t *seen = json_object();
    struct reading reading = {.import = import, .config = config, .error = error, .seen = seen};

    *config = (struct squid_config){json_object(), json_array()};

    const int result = read_text(&reading, built_in);

    return result < 0 ? result : read_text(&reading, import->text);
}

void squid_config_clear(struct squid_config *config)
{
    json_decref(config->acls);
    json_decref(config->access);
}
