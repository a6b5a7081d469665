/*
 * Squid's http_access, where the first line that matches decides. A connection to port 80 is judged
 * as a plain request, and one to any other port as a CONNECT.
 */
#include "base/alloc.h"
#include "cli/import/squid_config.h"
#include "cli/import/squid_denials.h"
#include "policy/portmap.h"
#include "verdict.h"

/* What one http_access line matches. A port map here holds plain port numbers, from 1. */
struct match {
    struct portmap ports;
    const json_t *hosts;    /* an ACL, or NULL for every host */
    const json_t *excluded; /* an ACL, or NULL */
    const char *unknown;    /* an ACL that narrows the line in a way that cannot be expressed */
};

struct walk {
    struct import *import;
    struct squid_config config;
    size_t line;         /* which http_access line this is, from 1 */
    struct portmap open; /* the ports that no line has yet denied for every host */
    const json_t *scope; /* an ACL outside of which a line has denied all, or NULL */
    struct squid_denials denials;
};

static void walk_clear(struct walk *walk)
{
    squid_denials_clear(&walk->denials);
    portmap_clear(&walk->open);
    squid_config_clear(&walk->config);
}

static void add_ports(struct portmap *ports, uint32_t first, uint32_t last)
{
    if (first <= last)
        portmap_append(ports, first, last, ACTION_ALLOW);
}

static struct portmap other_ports(const struct portmap *ports)
{
    struct portmap others = {0};
    uint32_t next = 1;

    for (size_t i = 0; i < ports->count; i++) {
        add_ports(&others, next, ports->spans[i].first - 1);
        next = ports->spans[i].last + 1;
    }
    add_ports(&others, next, UINT16_MAX);
    return others;
}

/* Leaves in `ports` those that are in `given`, or those that are not. */
static void keep_ports(struct import *import, struct portmap *ports, const struct portmap *given,
                       bool is_negated)
{
    CLEANUP(portmap_clear) struct portmap before = TAKE(*ports, (struct portmap){0});
    CLEANUP(portmap_clear) struct portmap others = other_ports(given);

    if (import_spend(import, before.count * IMPORT_STEP, SQUID_TOO_MANY))
        *ports = portmap_limit(&before, is_negated ? &others : given);
}

/* NULL for none. */
static char *format_ports(const struct portmap *ports)
{
    struct text_stream stream;

    if (ports->count == 0)
        return NULL;
    if (ports->spans[0].first == 1 && ports->spans[0].last == UINT16_MAX)
        return xstrdup("tcp any");

    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < ports->count; i++)
        fprintf(out, "%s%u-%u", i ? "," : "tcp ", ports->spans[i].first, ports->spans[i].last);
    return text_stream_close(&stream);
}

static bool read_port_acl(struct import *import, const json_t *acl, struct portmap *ports)
{
    const char *value;

    for (size_t i = 0; (value = squid_acl_value(import, acl, i)); i++) {
        char *end;
        const unsigned long first = strtoul(value, &end, 10);
        const unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

        if (*end || first > last || last > UINT16_MAX)
            return false;
        add_ports(ports, first ? first : 1, last);
    }
    portmap_join(ports);
    return true;
}

static bool is_connect_acl(struct import *import, const json_t *acl)
{
    const char *method;
    size_t count = 0;

    if (!json_has_text(acl, "type", "method"))
        return false;
    for (; (method = squid_acl_value(import, acl, count)); count++)
        if (strcasecmp(method, "CONNECT") != 0)
            return false;
    return count > 0;
}

/* The ports on which an ACL is true for every host. False if that is not all that it depends on. */
static bool read_condition(const struct walk *walk, const char *name, struct portmap *ports)
{
    const json_t *acl = squid_config_acl(&walk->config, name);
    const char *client = walk->import->select;

    if (strcasecmp(name, "manager") == 0)
        return true;
    if (json_has_text(acl, "type", "port"))
        return read_port_acl(walk->import, acl, ports);
    if (is_connect_acl(walk->import, acl)) {
        add_ports(ports, 1, HTTP_PORT - 1);
        add_ports(ports, HTTP_PORT + 1, UINT16_MAX);
        return true;
    }
    add_ports(ports, 1, UINT16_MAX);
    return strcasecmp(name, "all") == 0 || (client && strcasecmp(name, client) == 0);
}

static void add_term(const struct walk *walk, const char *term, struct match *match)
{
    const bool is_negated = *term == '!';
    const json_t *acl = squid_config_acl(&walk->config, term + is_negated);
    const json_t **slot = is_negated ? &match->excluded : &match->hosts;
    CLEANUP(portmap_clear) struct portmap ports = {0};

    if (!*slot && (json_has_text(acl, "type", "dstdomain") || json_has_text(acl, "type", "dst")))
        *slot = acl;
    else if (!read_condition(walk, term + is_negated, &ports))
        match->unknown = term;
    else
        keep_ports(walk->import, &match->ports, &ports, is_negated);
}

static void allow_host(struct walk *walk, const char *host, const char *ports)
{
    import_rule(walk->import, IMPORT_ALLOW, host, ports);
    squid_denials_note_allow(&walk->denials, host, walk->line);
}

static bool is_address(const char *host)
{
    return strchr(host, ':') || !host[strspn(host, "0123456789./-")];
}

static void allow_hosts(struct walk *walk, const json_t *acl, const char *ports)
{
    const bool takes_addresses = json_has_text(acl, "type", "dst");
    const char *host;

    for (size_t i = 0; (host = squid_acl_value(walk->import, acl, i)); i++) {
        if (strpbrk(host, "*?"))
            import_skip(walk->import, IMPORT_ALLOW, host, "Squid has no such wildcard");
        else if (takes_addresses ? !is_address(host) : !squid_is_name(host))
            import_skip(walk->import, IMPORT_ALLOW, host,
                        "dst takes addresses, and dstdomain names in ASCII");
        else
            allow_host(walk, host, ports);
    }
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
    if (match->excluded)
        squid_denials_hold(&walk->denials, match->excluded, ports, walk->line);
    if (hosts)
        allow_hosts(walk, hosts, ports);
    else
        allow_host(walk, "*", ports);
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
        squid_denials_hold(&walk->denials, match->hosts, ports, walk->line);
    else if (is_scope)
        walk->scope = match->excluded;
    else
        keep_ports(walk->import, &walk->open, &match->ports, true);
}

static bool is_allow(const json_t *words)
{
    return strcmp(json_string_value(json_array_get(words, 0)), "allow") == 0;
}

static void apply_line(struct walk *walk, const json_t *words)
{
    struct match match = {0};
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fprintf(out, "http_access %s", is_allow(words) ? "allow" : "deny");
    portmap_append_all(&match.ports, &walk->open);
    for (size_t i = 1; i < json_array_size(words); i++) {
        const char *term = json_string_value(json_array_get(words, i));

        fprintf(out, " %s", term);
        add_term(walk, term, &match);
    }

    AUTO_FREE char *line = text_stream_close(&stream);
    AUTO_FREE char *ports = format_ports(&match.ports);

    if (ports)
        (is_allow(words) ? apply_allow : apply_deny)(walk, &match, ports, line);
    portmap_clear(&match.ports);
}

static int read_squid(struct import *import, struct error *error)
{
    CLEANUP(walk_clear) struct walk walk = {.import = import};
    const int result = squid_config_read(import, &walk.config, error);
    const json_t *access = walk.config.access;
    const size_t count = json_array_size(access);

    if (result < 0)
        return result;
    if (count == 0)
        return error_set(error, -ENOENT, "it has no http_access line to say what is allowed");
    if (import->select && !squid_config_acl(&walk.config, import->select))
        return error_set(error, -ENOENT, "it has no acl '%s'", import->select);
    add_ports(&walk.open, 1, UINT16_MAX);
    for (walk.line = 1; walk.line <= count; walk.line++)
        if (import_spend(import, walk.open.count * IMPORT_STEP, SQUID_TOO_MANY))
            apply_line(&walk, json_array_get(access, walk.line - 1));
    squid_denials_import(&walk.denials, import);
    if (walk.open.count > 0 && !is_allow(json_array_get(access, count - 1)))
        import_skip(import, IMPORT_ALLOW, "all that no line matches",
                    "Squid allows it after a last line that denies; say so with `allow all`");
    return 0;
}

const struct import_format import_squid = {
    .name = "squid",
    .signature = "^[ \t]*(acl|http_access)[ \t]",
    .takes_select = true,
    .read = read_squid,
};
