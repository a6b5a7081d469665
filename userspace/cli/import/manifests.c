#include "cli/import/manifests.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "cli/import/document.h"

#define DIGITS "0123456789"
#define MAX_NAME_LENGTH 253

static const struct key object_keys[] = {
    {"apiVersion", KEY_TEXT},
    {"kind", KEY_TEXT},
    {"metadata", KEY_MAPPING},
    {"spec", KEY_MAPPING},
    {"specs", KEY_LIST},
    {"status", KEY_IGNORED},
    {0},
};

struct reading {
    struct import *import;
    const char *group;
    const struct key *spec_keys;
    struct manifests *manifests;
    json_t *seen; /* the set of each object's kind, namespace and name */
    struct error *error;
};

static void add_spec(const struct reading *reading, struct manifest manifest, const json_t *spec)
{
    static const char *const selectors[] = {"podSelector", "endpointSelector", "nodeSelector"};

    keys_check_section(reading->import, "spec", spec, reading->spec_keys);
    if (!json_is_object(spec))
        return;
    if (json_object_get(spec, "ingress") || json_object_get(spec, "ingressDeny"))
        import_skip(reading->import, IMPORT_ALLOW, "ingress",
                    "only egress is imported; `inbound` limits whose connections are answered");
    for (size_t i = 0; i < ARRAY_SIZE(selectors); i++)
        if (json_object_size(json_object_get(spec, selectors[i])) > 0)
            manifest.subject.selector = json_object_get(spec, selectors[i]);
    manifest.subject.is_node = json_is_object(json_object_get(spec, "nodeSelector"));
    manifest.spec = spec;
    APPEND(reading->manifests->all, reading->manifests->count, manifest);
}

static int add_policy(const struct reading *reading, const char *kind, const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const json_t *specs = json_object_get(object, "specs");
    const char *name = json_text(metadata, "name") ?: "";
    const char *namespace = json_text(metadata, "namespace") ?: "";
    const struct manifest manifest = {
        .name = name, .subject.namespace = strstr(kind, "Clusterwide") ? NULL : namespace};
    AUTO_FREE char *identity = xasprintf("%s %s/%s", kind, namespace, name);

    if (strlen(name) > MAX_NAME_LENGTH || strlen(namespace) > MAX_NAME_LENGTH)
        return error_set(reading->error, -EINVAL, "a %s has a name that is too long", kind);
    if (*name && json_object_get(reading->seen, identity))
        return error_set(reading->error, -EINVAL,
                         "it has the %s '%s' twice, and a cluster keeps only one", kind, name);
    json_object_set_new(reading->seen, identity, json_true());
    keys_check_section(reading->import, "a policy's top level", object, object_keys);
    add_spec(reading, manifest, json_object_get(object, "spec"));
    for (size_t i = 0; i < json_array_size(specs); i++)
        add_spec(reading, manifest, json_array_get(specs, i));
    return 0;
}

static void skip_foreign(struct import *import, const char *kind, const char *version)
{
    AUTO_FREE char *entry = xasprintf("a %s of %s", kind, version ? version : "no apiVersion");

    /* Only Kubernetes' own kind is known to deny nothing. */
    import_skip(import, string_equal(version, "networking.k8s.io/v1") ? IMPORT_ALLOW : IMPORT_DENY,
                entry, "it is in another format");
}

static int add_objects(const struct reading *reading, const json_t *objects, int depth);

static int add_object(const struct reading *reading, const json_t *object, int depth)
{
    const char *kind = json_text(object, "kind") ?: "", *version = json_text(object, "apiVersion");
    const json_t *items = json_is_array(object) ? object : json_object_get(object, "items");

    if (items && !json_object_get(object, "spec") && !json_object_get(object, "specs"))
        return add_objects(reading, items, depth + 1);
    if (!strstr(kind, "NetworkPolicy") && !strstr(kind, "EgressFirewall"))
        return 0;
    if (version && strncmp(version, reading->group, strlen(reading->group)) == 0)
        return add_policy(reading, kind, object);
    skip_foreign(reading->import, kind, version);
    return 0;
}

static int add_objects(const struct reading *reading, const json_t *objects, int depth)
{
    int result = 0;

    if (depth > DOCUMENT_MAX_DEPTH)
        return error_set(reading->error, -EINVAL, "it has " DOCUMENT_TOO_DEEP);
    for (size_t i = 0; result == 0 && i < json_array_size(objects); i++)
        result = add_object(reading, json_array_get(objects, i), depth);
    return result;
}

/* Whether every pod of `inner` is sure to be one of `outer`. */
static bool includes(const struct manifest_subject *outer, const struct manifest_subject *inner)
{
    return outer->is_node == inner->is_node &&
           (!outer->namespace || string_equal(outer->namespace, inner->namespace)) &&
           (!outer->selector || json_equal(outer->selector, inner->selector));
}

static bool has_egress(const struct manifest *manifest)
{
    return json_object_get(manifest->spec, "egress");
}

/* Finds the pods that every spec with egress rules is for, if it is clear that there are any. */
static bool find_common_subject(const struct manifests *manifests, struct manifest_subject *common)
{
    for (size_t i = 0; i < manifests->count; i++) {
        const struct manifest_subject *own = &manifests->all[i].subject;

        if (!has_egress(&manifests->all[i]))
            continue;
        common->namespace = common->namespace ? common->namespace : own->namespace;
        common->selector = common->selector ? common->selector : own->selector;
        common->is_node |= own->is_node;
    }
    for (size_t i = 0; i < manifests->count; i++)
        if (has_egress(&manifests->all[i]) && !includes(&manifests->all[i].subject, common))
            return false;
    return true;
}

static int choose_one(const struct import *import, const struct manifests *manifests,
                      const struct manifest **chosen, struct error *error)
{
    AUTO_JSON json_t *indexes = json_object();
    AUTO_JSON json_t *counts = json_object();
    json_t *index;

    for (size_t i = 0; i < manifests->count; i++) {
        if (!has_egress(&manifests->all[i]))
            continue;

        /* One object can have several specs, and a name can recur in other namespaces. */
        const char *name = manifests->all[i].name;
        const json_int_t count = json_number_at(counts, name) + 1;
        AUTO_FREE char *key = count == 1 ? xstrdup(name) : xasprintf("%s/%lld", name, count);

        json_object_set_new(counts, name, json_integer(count));
        json_object_set_new(indexes, key, json_integer((json_int_t)i));
    }

    const int result = import_choose(import, indexes, NULL, "egress policies", &index, error);

    if (result < 0)
        return result;
    *chosen = &manifests->all[json_integer_value(index)];
    return 0;
}

static int choose(const struct import *import, struct manifests *manifests, struct error *error)
{
    struct manifest_subject subject = {0};
    const struct manifest *only = NULL;

    if (import->select || !find_common_subject(manifests, &subject)) {
        const int result = choose_one(import, manifests, &only, error);

        if (result < 0)
            return result;
        subject = only->subject;
    }
    for (size_t i = 0; i < manifests->count; i++) {
        struct manifest *manifest = &manifests->all[i];

        manifest->is_chosen = only ? manifest == only : has_egress(manifest);
        manifest->applies = includes(&manifest->subject, &subject);
    }
    return 0;
}

int manifests_read(struct import *import, const char *group, const struct key *spec_keys,
                   struct manifests *manifests, struct error *error)
{
    AUTO_JSON json_t *seen = json_object();
    const struct reading reading = {import, group, spec_keys, manifests, seen, error};
    int result = document_read_yaml(import->text, &manifests->documents, error);

    if (result == 0)
        result = add_objects(&reading, manifests->documents, 0);
    if (result < 0)
        return result;
    if (manifests->count == 0)
        return error_set(error, -ENOENT, "it has no network policy with the apiVersion %s...",
                         group);
    return choose(import, manifests, error);
}

void manifests_clear(struct manifests *manifests)
{
    json_decref(manifests->documents);
    free(manifests->all);
}

static bool is_number(const char *text)
{
    return text && *text && !text[strspn(text, DIGITS)];
}

/* NULL if the port is named, or missing where it is needed. The caller frees it. */
static char *format_range(const json_t *port, bool is_cilium)
{
    const char *first = json_text(port, "port"), *last = json_text(port, "endPort");

    if (!last && (is_cilium ? string_equal(first, "0") : !first))
        return xstrdup("any");
    if (is_number(first) && (!last || is_number(last)))
        return xasprintf("%s-%s", first, last ? last : first);
    return NULL;
}

static void print_port(struct import *import, enum import_verb verb, const json_t *port,
                       const char *fallback, FILE *out)
{
    const char *protocol = json_text(port, "protocol") ?: fallback;
    const bool is_cilium = strcmp(fallback, "ANY") == 0;
    const bool is_any = is_cilium && strcasecmp(protocol, "ANY") == 0;
    const bool is_tcp = strcasecmp(protocol, "TCP") == 0, is_udp = strcasecmp(protocol, "UDP") == 0;
    AUTO_FREE char *range = format_range(port, is_cilium);

    if (!range || !(is_any || is_tcp || is_udp)) {
        AUTO_FREE char *entry = xasprintf("port %s/%s", json_text(port, "port") ?: "", protocol);

        import_skip(import, verb, entry, "a rule takes the numbers of TCP and UDP ports");
        return;
    }
    if (is_any || is_tcp)
        fprintf(out, " tcp %s", range);
    if (is_any || is_udp)
        fprintf(out, " udp %s", range);
    if (is_any && verb == IMPORT_DENY && strcmp(range, "any") == 0)
        fputs(" icmp", out);
}

void manifests_print_ports(struct import *import, enum import_verb verb, const json_t *list,
                           const char *protocol, FILE *out)
{
    static const struct key keys[] = {
        {"port", KEY_TEXT}, {"endPort", KEY_TEXT}, {"protocol", KEY_TEXT}, {0}};

    for (size_t i = 0; i < json_array_size(list); i++)
        if (keys_check_item(import, verb, json_array_get(list, i), keys))
            print_port(import, verb, json_array_get(list, i), protocol, out);
}
