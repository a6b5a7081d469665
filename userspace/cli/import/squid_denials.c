#include "cli/import/squid_denials.h"

#include <ctype.h>

#include "base/alloc.h"
#include "cli/import/squid_config.h"

#define MAX_NAME_LENGTH 254 /* with a leading dot */

bool squid_is_name(const char *host)
{
    const char *end = host;

    while (isalnum((unsigned char)*end) || (*end && strchr("-_.", *end)))
        end++;
    return !*end && end - host <= MAX_NAME_LENGTH && host[strspn(host, "0123456789.-")];
}

/* In lower case, with no final dot. The caller frees it. */
static char *key_of(const char *name)
{
    char *key = squid_lower_case(name), *last = key + strlen(key) - 1;

    if (*last == '.')
        *last = '\0';
    return key;
}

static void set_line(json_t **lines, const char *key, size_t line)
{
    if (!*lines)
        *lines = json_object();
    json_object_set_new(*lines, key, json_integer((json_int_t)line));
}

static bool is_since(const json_t *lines, const char *key, size_t line)
{
    return (size_t)json_number_at(lines, key) >= line;
}

void squid_denials_hold(struct squid_denials *denials, const json_t *acl, const char *ports,
                        size_t line)
{
    APPEND(denials->all, denials->count, (struct squid_denial){acl, xstrdup(ports), line});
}

void squid_denials_note_allow(struct squid_denials *denials, const char *host, size_t line)
{
    denials->last = line;
    if (!squid_is_name(host)) {
        denials->last_general = line;
        return;
    }

    AUTO_FREE char *key = key_of(host);

    set_line(&denials->allowed, key, line);
    set_line(&denials->within, key + (*key == '.'), line);
    for (const char *dot = key; (dot = strchr(dot + 1, '.'));)
        set_line(&denials->within, dot + 1, line);
}

static bool is_name_allowed_since(const struct squid_denials *denials, const char *name,
                                  size_t line)
{
    AUTO_FREE char *key = key_of(name);
    AUTO_FREE char *domain = xasprintf("%s%s", *key == '.' ? "" : ".", key);

    if (denials->last_general >= line ||
        is_since(*key == '.' ? denials->within : denials->allowed, domain + 1, line))
        return true;
    for (const char *dot = domain; dot; dot = strchr(dot + 1, '.'))
        if (is_since(denials->allowed, dot, line))
            return true;
    return false;
}

static void deny_address(struct import *import, const char *value, const char *ports)
{
    const bool is_all = strcmp(value, "all") == 0;
    const bool has_v4 = is_all || strcmp(value, "ipv4") == 0;
    const bool has_v6 = is_all || strcmp(value, "ipv6") == 0;

    if (has_v4)
        import_rule(import, IMPORT_DENY, "0.0.0.0/0", ports);
    if (has_v6)
        import_rule(import, IMPORT_DENY, "::/0", ports);
    if (has_v4 || has_v6)
        return;
    if (squid_is_name(value))
        import_skip(import, IMPORT_DENY, value, "dst denies every name that has its addresses");
    else
        import_rule(import, IMPORT_DENY, value, ports);
}

static void import_denial(const struct squid_denials *denials, const struct squid_denial *denial,
                          struct import *import)
{
    const char *host;

    for (size_t i = 0; (host = squid_acl_value(import, denial->acl, i)); i++) {
        if (json_has_text(denial->acl, "type", "dst"))
            deny_address(import, host, denial->ports);
        else if (!squid_is_name(host) || is_name_allowed_since(denials, host, denial->line))
            import_rule(import, IMPORT_DENY, host, denial->ports);
    }
}

void squid_denials_import(const struct squid_denials *denials, struct import *import)
{
    for (size_t i = 0; i < denials->count && denials->all[i].line <= denials->last; i++)
        import_denial(denials, &denials->all[i], import);
}

void squid_denials_clear(struct squid_denials *denials)
{
    for (size_t i = 0; i < denials->count; i++)
        free(denials->all[i].ports);
    free(denials->all);
    json_decref(denials->allowed);
    json_decref(denials->within);
}
