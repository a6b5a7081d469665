#include "datapath/tables.h"

#include <arpa/inet.h>
#include <assert.h>
#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/task.h"

/* Fewer are written in less time than it takes to step off the loop and on again. */
#define MANY_ENTRIES 256

static int write_batch(int map, const void *keys, const void *values, size_t size)
{
    uint32_t count = (uint32_t)size;

    if (count >= MANY_ENTRIES)
        return OFF_LOOP(bpf_map_update_batch(map, keys, values, &count, NULL));
    return count ? bpf_map_update_batch(map, keys, values, &count, NULL) : 0;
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
    AUTO_FREE struct port_key *keys = NULL;
    AUTO_FREE struct port_value *values = NULL;
    size_t key_count = 0, value_count = 0;

    for (size_t i = 0; i < class->ports.count; i++) {
        const struct port_span *span = &class->ports.spans[i];

        span_keys(class->id, span, &keys, &key_count);
        while (value_count < key_count)
            APPEND(values, value_count,
                   (struct port_value){.action = (uint8_t)span->action,
                                       .inspected = span->is_inspected,
                                       .conditions = span->conditions});
        task_yield();
    }
    return write_batch(tables->kernel.maps[MAP_PORTS], keys, values, key_count);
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
        class->id = size ? kernel_new_id(&tables->kernel) : 0;
        class->ports.spans = memcpy(xcalloc(size, 1), spans, size);
        class->ports.count = ports->count;
        /* No one finds it before it is whole. If its twin was made meanwhile, both serve. */
        result = write_port_class(tables, class);
        HASH_ADD_KEYPTR(hh, tables->classes, class->ports.spans, size, class);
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
    garbage_add(tables->garbage, MAP_PORTS, keys, sizeof(*keys), count);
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
    const int map = tables->kernel.maps[MAP_NAMES];
    struct admitted_name *name;

    HASH_FIND_STR(tables->names, text, name);
    if (!name) {
        const struct name_key key = name_key(text);
        const size_t size = strlen(text) + 1;
        uint32_t id;

        if (bpf_map_lookup_elem(map, &key, &id) < 0) {
            id = kernel_new_id(&tables->kernel);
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
    bpf_map_delete_elem(tables->kernel.maps[MAP_NAMES], &key);
    HASH_DEL(tables->names, name);
    free(name);
}

const struct admitted_name *admitted_name_find(const struct tables *tables, const char *text)
{
    const struct admitted_name *name;

    HASH_FIND_STR(tables->names, text, name);
    return name;
}

static void list_entries(const struct policy_table *compiled, struct rule_table *table,
                         struct rule_value *values)
{
    for (size_t i = 0; i < compiled->prefix_count; i++) {
        const struct policy_prefix *prefix = &compiled->prefixes[i];

        values[table->prefix_count] = (struct rule_value){
            .ports = table->classes[prefix->ports]->id,
            .host_ports = table->classes[prefix->host_ports]->id,
            .address_class = prefix->address_class,
            .name_rules = compiled->name_rules_place,
        };
        table->prefixes[table->prefix_count++] =
            (struct rule_key){32U + prefix->bits, table->id, prefix->address};
        task_yield();
    }
    for (size_t i = 0; i < compiled->inbound_count; i++) {
        const struct policy_inbound *peers = &compiled->inbound[i];

        values[table->prefix_count] = (struct rule_value){
            .admits = peers->admits,
            .admits_listed = peers->admits_listed,
            .admits_host = compiled->admits_host,
        };
        table->prefixes[table->prefix_count++] =
            (struct rule_key){32U + peers->bits, table->id | INBOUND_TABLE, peers->address};
        task_yield();
    }
}

static int write_name_rules(const struct tables *tables, const struct policy_table *compiled,
                            struct rule_table *table)
{
    AUTO_FREE uint32_t *classes = xcalloc(compiled->name_rule_count, sizeof(*classes));

    table->names = xcalloc(compiled->name_rule_count, sizeof(*table->names));
    for (size_t i = 0; i < compiled->name_rule_count; i++, task_yield()) {
        classes[i] = table->classes[compiled->name_rules[i].ports]->id;
        table->names[table->name_count++] = (struct name_rule_key){
            KEY_BITS(struct name_rule_key), table->id, compiled->name_rules[i].hash};
    }
    return write_batch(tables->kernel.maps[MAP_NAME_RULES], table->names, classes,
                       table->name_count);
}

int rule_table_write(struct tables *tables, const struct policy_table *compiled, uint32_t id,
                     struct rule_table *table, struct error *error)
{
    const size_t count = compiled->prefix_count + compiled->inbound_count;
    AUTO_FREE struct rule_value *values = xcalloc(count, sizeof(*values));
    int result = 0;

    table->id = id;
    table->classes = xcalloc(compiled->portmap_count, sizeof(struct port_class *));
    table->prefixes = xcalloc(count, sizeof(*table->prefixes));
    for (size_t i = 0; i < compiled->portmap_count && result == 0; i++)
        result = port_class_acquire(tables, &compiled->portmaps[i],
                                    &table->classes[table->class_count++]);
    if (result == 0)
        result = write_name_rules(tables, compiled, table);
    if (result == 0) {
        list_entries(compiled, table, values);
        result = write_batch(tables->kernel.maps[MAP_RULES], table->prefixes, values, count);
    }
    return result < 0 ? error_errno(error, result, "cannot write the rules to the kernel's map")
                      : 0;
}

void rule_table_clear(struct tables *tables, struct rule_table *table)
{
    const struct rule_table old = TAKE(*table, (struct rule_table){0});

    garbage_add(tables->garbage, MAP_RULES, old.prefixes, sizeof(*old.prefixes), old.prefix_count);
    garbage_add(tables->garbage, MAP_NAME_RULES, old.names, sizeof(*old.names), old.name_count);
    for (size_t i = 0; i < old.class_count; i++) {
        port_class_release(tables, old.classes[i]);
        task_yield();
    }
    free(old.classes);
}
