#include "cli/import/manifests.h"

#include "base/alloc.h"
#include "base/inet.h"
#include "cli/import/document.h"
#include "policy/guard.h"

#define DIGITS "0123456789"

static void add_spec(json_t *all, const json_t *object, json_t *spec)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const char *name = json_text(metadata, "name"), *space = json_text(metadata, "namespace");

    if (json_is_object(spec))
        json_array_append_new(all, json_pack("{ss ss sO}", "name", name ? name : "", "namespace",
                                             space ? space : "", "spec", spec));
}

static void add_object(struct import *import, const char *group, const json_t *object, json_t *all)
{
    const char *kind = json_text(object, "kind"), *version = json_text(object, "apiVersion");
    const json_t *specs = json_object_get(object, "specs");

    if (!kind || !strstr(kind, "NetworkPolicy") || json_object_get(object, "items"))
        return;
    if (!version || strncmp(version, group, strlen(group)) != 0) {
        AUTO_FREE char *entry = xasprintf("a %s of %s", kind, version ? version : "no apiVersion");

        /* Only Kubernetes' own kind is known to deny nothing. */
        import_skip(import,
                    json_has_text(object, "apiVersion", "networking.k8s.io/v1") ? IMPORT_ALLOW
                                                                                : IMPORT_DENY,
                    entry, "it is in another format");
        return;
    }
    add_spec(all, object, json_object_get(object, "spec"));
    for (size_t i = 0; i < json_array_size(specs); i++)
        add_spec(all, object, json_array_get(specs, i));
}

/* NULL when the spec is for every pod of its namespace. */
static json_t *selector_of(const json_t *entry)
{
    static const char *const keys[] = {"podSelector", "endpointSelector", "nodeSelector"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        json_t *selector = json_object_get(json_object_get(entry, "spec"), keys[i]);

        if (json_object_size(selector) > 0)
            return selector;
    }
    return NULL;
}

static bool is_for_same_pods(const json_t *entries)
{
    const json_t *selector = NULL, *entry;
    size_t index;

    json_array_foreach(entries, index, entry) {
        const json_t *own = selector_of(entry);

        if (!json_has_text(json_array_get(entries, 0), "namespace",
                           json_text(entry, "namespace")) ||
            (own && selector && !json_equal(own, selector)))
            return false;
        selector = own ? own : selector;
    }
    return true;
}

static int choose(const struct import *import, const json_t *all, json_t **chosen,
                  struct error *error)
{
    AUTO_JSON json_t *allowing = json_array();
    AUTO_JSON json_t *named = json_object();
    json_t *entry;
    size_t index;

    json_array_foreach(all, index, entry) {
        const char *name = json_text(entry, "name");

        if (!json_object_get(json_object_get(entry, "spec"), "egress"))
            continue;

        /* One object can have several specs, and a name can recur in other namespaces. */
        AUTO_FREE char *key = xstrdup(name);

        for (int n = 2; json_object_get(named, key); n++) {
            free(key);
            key = xasprintf("%s/%d", name, n);
        }
        json_object_set(named, key, entry);
        json_array_append(allowing, entry);
    }
    if (!import->select && is_for_same_pods(allowing)) {
        *chosen = TAKE_PTR(allowing);
        return 0;
    }

    const int result = import_choose(import, named, NULL, "egress policies", &entry, error);

    if (result == 0)
        *chosen = json_pack("[O]", entry);
    return result;
}

int manifests_read(struct import *import, const char *group, json_t **all, json_t **chosen,
                   struct error *error)
{
    AUTO_JSON json_t *documents = NULL;
    const int result = document_read_yaml(import->text, &documents, error);
    const json_t *document, *entry;
    size_t index;

    if (result < 0)
        return result;
    *all = json_array();
    json_array_foreach(documents, index, document) {
        const json_t *items = json_object_get(document, "items");

        add_object(import, group, document, *all);
        for (size_t i = 0; i < json_array_size(items); i++)
            add_object(import, group, json_array_get(items, i), *all);
    }
    if (json_array_size(*all) == 0)
        return error_set(error, -ENOENT, "it has no network policy with the apiVersion %s...",
                         group);
    json_array_foreach(*all, index, entry) {
        const json_t *spec = json_object_get(entry, "spec");

        if (json_object_get(spec, "ingress") || json_object_get(spec, "ingressDeny"))
            import_skip(import, IMPORT_ALLOW, "ingress",
                        "only egress is imported; `inbound` limits whose connections are answered");
    }
    return choose(import, *all, chosen, error);
}

bool manifests_check_keys(struct import *import, enum import_verb verb, const json_t *object,
                          const char *const *known)
{
    const char *key;
    json_t *value;

    if (!json_is_object(object)) {
        import_skip(import, verb, "an item of a rule", "it is not a mapping");
        return false;
    }
    json_object_foreach((json_t *)object, key, value) {
        const char *const *match = known;

        while (*match && strcmp(*match, key) != 0)
            match++;
        if (!*match) {
            AUTO_FREE char *entry = xasprintf("an item with %s", key);

            import_skip(import, verb, entry, "a policy has nothing that means the same");
            return false;
        }
    }
    return true;
}

bool manifests_check_list(struct import *import, enum import_verb verb, const json_t *object,
                          const char *key)
{
    if (document_is_list(json_object_get(object, key)))
        return true;
    import_skip(import, verb, key, "it is not a list");
    return false;
}

static bool is_number(const json_t *value)
{
    const char *text = json_string_value(value);

    return text && *text && !text[strspn(text, DIGITS)];
}

static void append_ports(char **ports, const char *protocol, const char *range)
{
    AUTO_FREE char *shorter = *ports;

    *ports = xasprintf("%s %s %s", shorter ? shorter : "", protocol, range);
}

void manifests_add_port(struct import *import, enum import_verb verb, const json_t *port,
                        const char *protocol, char **ports)
{
    if (!manifests_check_keys(import, verb, port,
                              (const char *[]){"port", "endPort", "protocol", NULL}))
        return;

    const json_t *first = json_object_get(port, "port"), *last = json_object_get(port, "endPort");
    const bool has_any = strcmp(protocol, "ANY") == 0;
    AUTO_FREE char *range = NULL;

    if (json_text(port, "protocol"))
        protocol = json_text(port, "protocol");

    const bool is_any = has_any && strcasecmp(protocol, "ANY") == 0;
    const bool is_tcp = strcasecmp(protocol, "TCP") == 0, is_udp = strcasecmp(protocol, "UDP") == 0;

    if (!last && (!first || (has_any && json_has_text(port, "port", "0"))))
        range = xstrdup("any");
    else if (is_number(first) && (!last || is_number(last)))
        range =
            xasprintf("%s-%s", json_string_value(first), json_string_value(last ? last : first));

    if (!range || !(is_any || is_tcp || is_udp)) {
        AUTO_FREE char *entry = xasprintf(
            "port %s/%s", json_is_string(first) ? json_string_value(first) : "", protocol);

        import_skip(import, verb, entry, "a rule takes the numbers of TCP and UDP ports");
        return;
    }
    if (is_any || is_tcp)
        append_ports(ports, "tcp", range);
    if (is_any || is_udp)
        append_ports(ports, "udp", range);
}

/* Host bits are dropped, as both tools do. */
static int parse_block(const char *cidr, struct prefix *prefix)
{
    AUTO_FREE char *copy = xstrdup(cidr ? cidr : "");
    char *length = copy;
    const unsigned offset = strchr(copy, ':') ? 0 : ADDRESS_V4_OFFSET_BITS;
    struct address address;

    if (inet_parse(strsep(&length, "/"), &address) < 0 ||
        (length && (!*length || length[strspn(length, DIGITS)])))
        return -EINVAL;

    const unsigned long bits = length ? strtoul(length, NULL, 10) : ADDRESS_BITS - offset;

    if (bits > ADDRESS_BITS - offset)
        return -EINVAL;
    *prefix = prefix_around(&address, offset + (unsigned)bits);
    return 0;
}

struct subtraction {
    struct import *import;
    enum import_verb verb;
    const char *ports;
    enum address_class address_class; /* of the whole block */
    struct prefix *holes;
    size_t hole_count;
};

/* A `deny` for each hole would also close what other rules open there, so the block is split. */
static void subtract(const struct subtraction *job, struct prefix part)
{
    bool has_hole = false;

    /* A small part would open a guarded range that the whole block leaves closed. */
    if (job->verb == IMPORT_ALLOW && guard_find(&part, false).address_class > job->address_class)
        return;
    for (size_t i = 0; i < job->hole_count; i++) {
        if (prefix_contains(&job->holes[i], &part))
            return;
        has_hole |= prefix_contains(&part, &job->holes[i]);
    }
    if (!has_hole) {
        import_rule(job->import, job->verb, prefix_format(&part).text, job->ports);
        return;
    }

    const unsigned bit = part.bits++;

    subtract(job, part);
    part.address.bytes[bit / 8] |= 0x80 >> bit % 8;
    subtract(job, part);
}

void manifests_import_block(struct import *import, enum import_verb verb, const char *cidr,
                            const json_t *except, const char *ports)
{
    const size_t count = json_array_size(except);
    AUTO_FREE struct prefix *holes = xcalloc(count, sizeof(*holes));
    struct prefix block;
    bool is_valid = parse_block(cidr, &block) == 0 && document_is_list(except);

    for (size_t i = 0; i < count && is_valid; i++)
        is_valid = parse_block(json_string_value(json_array_get(except, i)), &holes[i]) == 0;
    if (!is_valid) {
        import_skip(import, verb, cidr ? cidr : "a block", "it or an exception is not a prefix");
        return;
    }
    if (verb == IMPORT_ALLOW && count == 0 && (block.bits == 0 || strcmp(cidr, "0.0.0.0/0") == 0))
        import_skip(import, verb, "the private addresses in a /0", "add `allow @private` for them");
    subtract(&(struct subtraction){import, verb, ports, guard_find(&block, false).address_class,
                                   holes, count},
             block);
}

void manifests_import_everywhere(struct import *import, enum import_verb verb, const char *ports)
{
    import_rule(import, verb, "0.0.0.0/0", ports);
    import_rule(import, verb, "::/0", ports);
    if (verb == IMPORT_ALLOW)
        import_class(import, verb, "@private", ports);
}

void manifests_note_lookups(struct import *import)
{
    if (import->has_address_allow)
        import_skip(import, IMPORT_ALLOW, "lookups",
                    "address rules allow none; allow each name, or `@internet udp 53` for all");
}
