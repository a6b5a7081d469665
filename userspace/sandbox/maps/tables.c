#include "sandbox/maps/tables.h"

#include <arpa/inet.h>
#include <assert.h>
#include <bpf/bpf.h>
#include <sha2.h>

#include "base/alloc.h"

void tables_retire(struct tables *tables, enum kernel_map map, void *keys, size_t key_size,
                   size_t count)
{
    garbage_add(tables->garbage, map, keys, key_size, tables->closing ? 0 : count);
}

/* Appends the fewest prefixes that cover a span. */
static void span_keys(uint32_t id, const struct port_span *span, struct port_key **keys,
                      size_t *count)
{
    for (uint32_t point = span->first; point <= span->last;) {
        uint32_t wild = point ? (uint32_t)__builtin_ctz(point) : PORT_POINT_BITS;

        while (point + (1U << wild) - 1 > span->last)
            wild--;
        APPEND(*keys, *count,
               (struct port_key){32 + PORT_POINT_BITS - wild, id, htonl(point << 8)});
        point += 1U << wild;
    }
}

static int write_port_class(const struct tables *tables, const struct port_class *class)
{
    int result = 0;

    for (size_t i = 0; i < class->ports.count && result == 0; i++) {
        const struct port_span *span = &class->ports.spans[i];
        const struct port_value value = {.action = (uint8_t)span->action, .terms = span->terms};
        AUTO_FREE struct port_key *keys = NULL;
        size_t count = 0;

        span_keys(class->id, span, &keys, &count);
        for (size_t k = 0; k < count && result == 0; k++)
            result =
                bpf_map_update_elem(tables->kernel->maps[MAP_PORTS], &keys[k], &value, BPF_ANY);
    }
    return result;
}

int port_class_acquire(struct tables *tables, const struct portmap *ports, struct port_class **out)
{
    const size_t size = ports->count * sizeof(*ports->spans);
    const void *spans = size ? (const void *)ports->spans : "";
    struct port_class *class;
    int result = 0;

    HASH_FIND(hh, tables->classes, spans, size, class);
    if (!class) {
        class = xcalloc(1, sizeof(*class));
        class->id = size ? kernel_new_id(tables->kernel) : 0;
        class->ports.spans = memcpy(xcalloc(size, 1), spans, size);
        class->ports.count = ports->count;
        HASH_ADD_KEYPTR(hh, tables->classes, class->ports.spans, size, class);
        result = write_port_class(tables, class);
    }
    class->users++;
    if (result < 0)
        port_class_release(tables, class);
    else
        *out = class;
    return result;
}

void port_class_release(struct tables *tables, struct port_class *class)
{
    struct port_key *keys = NULL;
    size_t count = 0;

    if (!class || --class->users > 0)
        return;
    for (size_t i = 0; i < class->ports.count; i++)
        span_keys(class->id, &class->ports.spans[i], &keys, &count);
    tables_retire(tables, MAP_PORTS, keys, sizeof(*keys), count);
    assert(tables->classes); /* it holds every class that has a user */
    HASH_DEL(tables->classes, class);
    free(class->ports.spans);
    free(class);
}

static struct name_key name_key(const char *text)
{
    struct name_key key = {.bits = KEY_BITS(struct name_key)};

    memcpy(key.name, text, strnlen(text, sizeof(key.name) - 1));
    return key;
}

int admitted_name_acquire(struct tables *tables, const char *text, struct admitted_name **out)
{
    const int map = tables->kernel->maps[MAP_NAMES];
    struct admitted_name *name;

    HASH_FIND_STR(tables->names, text, name);
    if (!name) {
        const struct name_key key = name_key(text);
        const size_t size = strlen(text) + 1;
        uint32_t id;

        if (bpf_map_lookup_elem(map, &key, &id) < 0) {
            id = kernel_new_id(tables->kernel);
            if (bpf_map_update_elem(map, &key, &id, BPF_ANY) < 0)
                return -errno;
        }
        name = xcalloc(1, sizeof(*name) + size);
        name->id = id;
        memcpy(name->text, text, size);
        HASH_ADD_STR(tables->names, text, name);
    }
    name->users++;
    *out = name;
    return 0;
}

void admitted_name_release(struct tables *tables, struct admitted_name *name)
{
    if (!name || --name->users > 0)
        return;

    /* At once, not as garbage: the same key may be needed again a moment later. */
    const struct name_key key = name_key(name->text);
    if (!tables->closing)
        bpf_map_delete_elem(tables->kernel->maps[MAP_NAMES], &key);
    HASH_DEL(tables->names, name);
    free(name);
}

static int write_rules(struct tables *tables, struct ruleset *ruleset)
{
    CLEANUP(policy_table_clear) struct policy_table table = {0};
    int result = policy_compile(ruleset->policy, &table, &(struct error){0});

    if (result < 0)
        return result;

    uint32_t count = (uint32_t)(table.prefix_count + table.inbound_count);
    AUTO_FREE struct rule_value *values = xcalloc(count, sizeof(*values));

    ruleset->table = kernel_new_id(tables->kernel);
    ruleset->classes = xcalloc(table.portmap_count, sizeof(struct port_class *));
    ruleset->prefixes = xcalloc(count, sizeof(*ruleset->prefixes));

    for (size_t i = 0; i < table.portmap_count && result == 0; i++)
        result = port_class_acquire(tables, &table.portmaps[i],
                                    &ruleset->classes[ruleset->class_count++]);
    if (result < 0)
        return result;
    for (size_t i = 0; i < table.prefix_count; i++) {
        const struct policy_prefix *prefix = &table.prefixes[i];

        values[ruleset->prefix_count] = (struct rule_value){
            .ports = ruleset->classes[prefix->ports]->id,
            .host_ports = ruleset->classes[prefix->host_ports]->id,
            .guard = prefix->guard,
            .names_add_terms = table.names_add_terms,
        };
        ruleset->prefixes[ruleset->prefix_count++] =
            (struct rule_key){32U + prefix->bits, ruleset->table, prefix->address};
    }
    for (size_t i = 0; i < table.inbound_count; i++) {
        const struct policy_inbound *peers = &table.inbound[i];

        values[ruleset->prefix_count] = (struct rule_value){
            .admits = peers->admits,
            .admits_listed = peers->admits_listed,
            .admits_host = table.admits_host,
        };
        ruleset->prefixes[ruleset->prefix_count++] =
            (struct rule_key){32U + peers->bits, ruleset->table | INBOUND_TABLE, peers->address};
    }
    return bpf_map_update_batch(tables->kernel->maps[MAP_RULES], ruleset->prefixes, values, &count,
                                NULL);
}

int ruleset_acquire(struct tables *tables, const char *packed, struct ruleset **out,
                    struct error *error)
{
    char key[SHA256_DIGEST_STRING_LENGTH];
    struct ruleset *ruleset;
    int result = 0;

    SHA256Data((const uint8_t *)packed, strlen(packed), key);
    HASH_FIND_STR(tables->rulesets, key, ruleset);
    if (!ruleset) {
        struct policy *policy;

        result = policy_unpack(packed, &policy, error);
        if (result < 0)
            return result;
        ruleset = xcalloc(1, sizeof(*ruleset));
        ruleset->policy = policy;
        memcpy(ruleset->key, key, sizeof(key));
        HASH_ADD_STR(tables->rulesets, key, ruleset);
        result = write_rules(tables, ruleset);
    }
    ruleset->users++;
    if (result < 0) {
        ruleset_release(tables, ruleset);
        return error_errno(error, result, "cannot write the rules to the kernel's map");
    }
    *out = ruleset;
    return 0;
}

void ruleset_release(struct tables *tables, struct ruleset *ruleset)
{
    if (!ruleset || --ruleset->users > 0)
        return;
    tables_retire(tables, MAP_RULES, ruleset->prefixes, sizeof(*ruleset->prefixes),
                  ruleset->prefix_count);
    for (size_t i = 0; i < ruleset->class_count; i++)
        port_class_release(tables, ruleset->classes[i]);
    HASH_DEL(tables->rulesets, ruleset);
    policy_free(ruleset->policy);
    free(ruleset->classes);
    free(ruleset);
}
