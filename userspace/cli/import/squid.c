/*
 * Squid's http_access, where the first line that matches decides. A connection to port 80 is judged
 * as a plain request, and one to any other port as a CONNECT.
 */
#include "base/alloc.h"
#include "cli/import/squid_config.h"

#define HTTP_PORT 80
#define PORT_COUNT 65536

struct ports {
    bool has[PORT_COUNT];
};

/* What one http_access line matches. */
struct match {
    struct ports ports;
    const json_t *hosts;    /* an ACL, or NULL for every host */
    const json_t *excluded; /* an ACL, or NULL */
    const char *unknown;    /* an ACL that narrows the line in a way that cannot be expressed */
};

struct walk {
    struct import *import;
    struct squid_config config;
    struct ports open;   /* those that no line has yet denied for every host */
    const json_t *scope; /* an ACL outside of which a line has denied all, or NULL */
    json_t *denials;     /* [host, ports], which only matter where a later line allows the host */
};

static const char *value_at(const json_t *acl, size_t index)
{
    return json_string_value(json_array_get(json_object_get(acl, "values"), index));
}

static bool has_value(const json_t *acl, const char *wanted)
{
    for (size_t i = 0; value_at(acl, i); i++)
        if (strcasecmp(value_at(acl, i), wanted) == 0)
            return true;
    return false;
}

static bool read_port_acl(const json_t *acl, struct ports *ports)
{
    for (size_t i = 0; value_at(acl, i); i++) {
        char *end;
        const unsigned long first = strtoul(value_at(acl, i), &end, 10);
        const unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

        if (*end || first > last || last >= PORT_COUNT)
            return false;
        memset(&ports->has[first], true, last - first + 1);
    }
    return true;
}

/* The ports on which an ACL is true for every host. False if that is not all that it depends on. */
static bool read_condition(const struct walk *walk, const char *name, struct ports *ports)
{
    const json_t *acl = squid_config_acl(&walk->config, name);
    const char *client = walk->import->select;

    if (strcasecmp(name, "manager") == 0)
        return true;
    if (json_has_text(acl, "type", "port"))
        return read_port_acl(acl, ports);

    const bool is_connect =
        json_has_text(acl, "type", "method") && has_value(acl, "CONNECT") && !value_at(acl, 1);

    memset(ports->has, true, PORT_COUNT);
    ports->has[HTTP_PORT] = !is_connect;
    return is_connect || strcasecmp(name, "all") == 0 || (client && strcasecmp(name, client) == 0);
}

static void add_term(const struct walk *walk, const char *term, struct match *match)
{
    const bool is_negated = *term == '!';
    const json_t *acl = squid_config_acl(&walk->config, term + is_negated);
    const json_t **slot = is_negated ? &match->excluded : &match->hosts;
    AUTO_FREE struct ports *ports = xcalloc(1, sizeof(*ports));

    if (!*slot && (json_has_text(acl, "type", "dstdomain") || json_has_text(acl, "type", "dst")))
        *slot = acl;
    else if (!read_condition(walk, term + is_negated, ports))
        match->unknown = term;
    else
        for (size_t port = 0; port < PORT_COUNT; port++)
            match->ports.has[port] &= ports->has[port] != is_negated;
}

/* NULL for none. */
static char *format_ports(const struct ports *ports)
{
    char *text = NULL;

    for (size_t first = 1; first < PORT_COUNT; first++) {
        size_t last = first;

        if (!ports->has[first])
            continue;
        while (last + 1 < PORT_COUNT && ports->has[last + 1])
            last++;
        if (first == 1 && last + 1 == PORT_COUNT)
            return xstrdup("tcp any");

        AUTO_FREE char *shorter = text;

        text =
            xasprintf("%s%s%zu-%zu", shorter ? shorter : "tcp", shorter ? "," : " ", first, last);
        first = last;
    }
    return text;
}

static bool is_name(const char *host)
{
    return !strpbrk(host, "*:") && host[strspn(host, "0123456789./-")];
}

static bool is_below(const char *name, const char *domain)
{
    const size_t length = strlen(name), ending = strlen(domain);

    return *domain == '.' && length >= ending && strcasecmp(name + length - ending, domain) == 0;
}

static bool may_overlap(const char *a, const char *b)
{
    if (!is_name(a) || !is_name(b) || a[strlen(a) - 1] == '.' || b[strlen(b) - 1] == '.')
        return true;
    return strcasecmp(a + (*a == '.'), b + (*b == '.')) == 0 || is_below(a, b) || is_below(b, a);
}

static void allow_host(struct walk *walk, const char *host, const char *ports)
{
    import_rule(walk->import, IMPORT_ALLOW, host, ports);
    for (size_t i = 0; i < json_array_size(walk->denials);) {
        const json_t *denial = json_array_get(walk->denials, i);
        const char *denied = json_string_value(json_array_get(denial, 0));

        if (!may_overlap(host, denied)) {
            i++;
            continue;
        }
        import_rule(walk->import, IMPORT_DENY, denied,
                    json_string_value(json_array_get(denial, 1)));
        json_array_remove(walk->denials, i);
    }
}

static void hold_denials(const struct walk *walk, const json_t *acl, const char *ports)
{
    for (size_t i = 0; value_at(acl, i); i++)
        json_array_append_new(walk->denials,
                              json_pack("[os]", json_string_nocheck(value_at(acl, i)), ports));
}

static void apply_allow(struct walk *walk, const struct match *match, const char *ports,
                        const char *line)
{
    const json_t *hosts = match->hosts ? match->hosts : walk->scope;

    if (match->unknown) {
        AUTO_FREE char *reason =
            xasprintf("no rule can test %s; if it is true of the sandbox, name it with --select",
                      match->unknown);

        import_skip(walk->import, IMPORT_ALLOW, line, reason);
        return;
    }
    if (walk->scope && hosts != walk->scope) {
        import_skip(walk->import, IMPORT_ALLOW, line, "an earlier line limits it to other hosts");
        return;
    }
    hold_denials(walk, match->excluded, ports);
    if (!hosts)
        allow_host(walk, "*", ports);
    for (size_t i = 0; value_at(hosts, i); i++) {
        const char *host = value_at(hosts, i);

        if (strpbrk(host, "*?"))
            import_skip(walk->import, IMPORT_ALLOW, host, "Squid has no such wildcard");
        else if (json_has_text(hosts, "type", "dst") == is_name(host))
            import_skip(walk->import, IMPORT_ALLOW, host, "dst takes addresses, dstdomain names");
        else
            allow_host(walk, host, ports);
    }
}

/* Where it is unknown whether the line matches, it is taken to. */
static void apply_deny(struct walk *walk, const struct match *match, const char *ports,
                       const char *line)
{
    const bool is_scope = !match->hosts && match->excluded && !walk->scope;

    if (match->unknown || (match->excluded && !is_scope))
        import_skip(walk->import, IMPORT_ALLOW, line,
                    "a part of it is left out, so it denies more");
    if (match->hosts)
        hold_denials(walk, match->hosts, ports);
    else if (is_scope)
        walk->scope = match->excluded;
    else
        for (size_t port = 0; port < PORT_COUNT; port++)
            walk->open.has[port] &= !match->ports.has[port];
}

static void apply_line(struct walk *walk, const json_t *words)
{
    const char *verb = json_string_value(json_array_get(words, 0));
    AUTO_FREE struct match *match = xcalloc(1, sizeof(*match));
    AUTO_FREE char *line = xasprintf("http_access %s", verb);

    match->ports = walk->open;
    for (size_t i = 1; i < json_array_size(words); i++) {
        const char *term = json_string_value(json_array_get(words, i));
        AUTO_FREE char *shorter = line;

        line = xasprintf("%s %s", shorter, term);
        add_term(walk, term, match);
    }

    AUTO_FREE char *ports = format_ports(&match->ports);

    if (ports)
        (strcmp(verb, "allow") == 0 ? apply_allow : apply_deny)(walk, match, ports, line);
}

static int read_squid(struct import *import, struct error *error)
{
    AUTO_FREE struct walk *walk = xcalloc(1, sizeof(*walk));
    AUTO_JSON json_t *denials = json_array();
    int result = squid_config_read(import, &walk->config, error);
    const json_t *access = walk->config.access;
    const size_t count = json_array_size(access);

    walk->import = import;
    walk->denials = denials;
    memset(walk->open.has, true, PORT_COUNT);
    if (result == 0 && count == 0)
        result = error_set(error, -ENOENT, "it has no http_access line to say what is allowed");
    if (result == 0 && import->select && !squid_config_acl(&walk->config, import->select))
        result = error_set(error, -ENOENT, "it has no acl '%s'", import->select);
    for (size_t i = 0; result == 0 && i < count; i++)
        apply_line(walk, json_array_get(access, i));

    AUTO_FREE char *left = format_ports(&walk->open);

    if (result == 0 && left &&
        strcmp(json_string_value(json_array_get(json_array_get(access, count - 1), 0)), "deny") ==
            0)
        import_skip(import, IMPORT_ALLOW, "all that no line matches",
                    "Squid allows it after a last line that denies; say so with `allow all`");
    squid_config_clear(&walk->config);
    return result;
}

const struct import_format import_squid = {
    .name = "squid",
    .signature = "^[ \t]*(acl|http_access)[ \t]",
    .takes_select = true,
    .read = read_squid,
};
