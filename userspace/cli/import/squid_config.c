#include "cli/import/squid_config.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/import/hosts.h"
#include "policy/text.h"

#define MAX_FILE_BYTES ((size_t)64 << 20)
#define MAX_INCLUDE_DEPTH 16

struct reading {
    struct import *import;
    struct squid_config *config;
    struct error *error;
    int depth;
};

static int read_text(struct reading *reading, char *text);

static char *lower_case(const char *name)
{
    char *lower = xstrdup(name);

    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

const json_t *squid_config_acl(const struct squid_config *config, const char *name)
{
    AUTO_FREE char *key = lower_case(name);

    return json_object_get(config->acls, key);
}

static char *locate(const struct reading *reading, const char *path)
{
    AUTO_FREE char *copy = xstrdup(reading->import->path);

    return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", dirname(copy), path);
}

static int load(const char *path, char **text, struct error *error)
{
    size_t size;
    const int result = file_read_at(AT_FDCWD, path, MAX_FILE_BYTES, text, &size);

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

    if (load(path, &text, &error) < 0) {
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

    AUTO_FREE char *key = lower_case(name);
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

static int read_include(struct reading *reading, const char *pattern)
{
    AUTO_FREE char *located = locate(reading, pattern);
    CLEANUP(globfree) glob_t files = {0};
    int result = 0;

    if (++reading->depth > MAX_INCLUDE_DEPTH)
        return error_set(reading->error, -ELOOP, "%s includes itself", pattern);

    /* What an absent directory would have denied is unknown. */
    if (glob(located, GLOB_NOMAGIC | GLOB_ERR, NULL, &files) == GLOB_ABORTED)
        import_skip(reading->import, IMPORT_DENY, pattern, "this include cannot be read");
    for (size_t i = 0; i < files.gl_pathc && result == 0; i++) {
        AUTO_FREE char *text = NULL;

        result = load(files.gl_pathv[i], &text, reading->error);
        if (result == 0)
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

/* Whether the line is another way to refuse a request that http_access allows. */
static bool refuses_later(const char *directive, char *rest)
{
    const char *action = take_word(&rest);

    if (strcmp(directive, "adapted_http_access") == 0 ||
        strcmp(directive, "url_rewrite_program") == 0)
        return true;
    if (strcmp(directive, "ssl_bump") == 0)
        return action && strcmp(action, "terminate") == 0;
    return strcmp(directive, "http_reply_access") == 0 && action && strcmp(action, "deny") == 0;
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
        import_skip(reading->import, IMPORT_DENY, directive, "only http_access is imported");
    }
    return result;
}

static int read_text(struct reading *reading, char *text)
{
    AUTO_FREE char *joined = xstrdup("");
    int result = 0;

    for (char *line; result == 0 && (line = policy_text_take_line(&text));) {
        if (line[strspn(line, " \t")] == '#')
            continue;

        AUTO_FREE char *before = joined;

        joined = xasprintf("%s%s", before, line);
        if (*line && line[strlen(line) - 1] == '\\') {
            joined[strlen(joined) - 1] = '\0';
            continue;
        }
        result = read_line(reading, joined);
        *joined = '\0';
    }
    return result < 0 ? result : read_line(reading, joined);
}

int squid_config_read(struct import *import, struct squid_config *config, struct error *error)
{
    char built_in[] = "acl localhost src 127.0.0.1 ::1\n"
                      "acl to_localhost dst 127.0.0.0/8 0.0.0.0 ::1 ::\n"
                      "acl to_linklocal dst 169.254.0.0/16 fe80::/10\n"
                      "acl CONNECT method CONNECT\n";
    struct reading reading = {.import = import, .config = config, .error = error};

    *config = (struct squid_config){json_object(), json_array()};

    const int result = read_text(&reading, built_in);

    return result < 0 ? result : read_text(&reading, import->text);
}

void squid_config_clear(struct squid_config *config)
{
    json_decref(config->acls);
    json_decref(config->access);
}
