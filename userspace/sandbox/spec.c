#include "sandbox/spec.h"

#include <string.h>

#include "base/inet.h"
#include "verdict.h"

#define MAX_NAME_LENGTH 128
#define MAX_LABELS 64
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static int check_name(const char *name, struct error *error)
{
    const size_t length = strlen(name);

    if (length > MAX_NAME_LENGTH || strspn(name, ALPHANUMERIC) == 0 ||
        strspn(name, ALPHANUMERIC "._-") != length)
        return error_set(
            error, -EINVAL,
            "a sandbox's name starts with a letter or digit, and has up to %d letters, digits, '.', '_' and '-'",
            MAX_NAME_LENGTH);
    return 0;
}

static int check_labels(json_t *labels, struct error *error)
{
    const char *key;
    json_t *value;

    if (!json_is_object(labels) || json_object_size(labels) > MAX_LABELS)
        return error_set(error, -EINVAL, "a sandbox has up to %d labels", MAX_LABELS);
    json_object_foreach(labels, key, value)
        if (!*key || !json_is_string(value))
            return error_set(error, -EINVAL, "a label is KEY=VALUE");
    return 0;
}

static int parse_dns_listen(const json_t *list, struct dns_place *place, struct error *error)
{
    const json_t *item;
    size_t index;

    json_array_foreach(list, index, item) {
        struct address address;
        uint16_t port = 0;

        if (!json_is_string(item) ||
            inet_parse_endpoint(json_string_value(item), &address, &port) < 0 ||
            address_is_loopback(&address))
            return error_set(error, -EINVAL,
                             "--dns-listen takes an address of the host that the guest can reach");

        struct address *slot = address_is_v4(&address) ? &place->v4 : &place->v6;
        if (!address_is_loopback(slot) || (port && place->port && port != place->port))
            return error_set(error, -EINVAL,
                             "--dns-listen takes one IPv4 and one IPv6 address, with one port");
        *slot = address;
        place->port = port ? port : place->port;
    }
    return 0;
}

static int parse_target(struct sandbox_spec *spec, struct error *error)
{
    if (!spec->cgroup == !spec->interface || (spec->interface && (spec->netns || spec->owner)))
        return error_set(error, -EINVAL, "bad description of a sandbox: it needs one target");
    if (spec->interface) {
        spec->kind = "interface";
        spec->target = spec->interface;
        return parse_dns_listen(json_object_get(spec->json, "dns_listen"), &spec->dns_listen,
                                error);
    }
    spec->kind = json_text(spec->json, "kind");
    if (!spec->kind || check_name(spec->kind, error) < 0)
        spec->kind = spec->owner ? "run" : "cgroup";
    spec->container = json_text(spec->json, "container");
    spec->pod = json_text(spec->json, "pod");
    spec->pod_namespace = json_text(spec->json, "namespace");
    spec->target = spec->cgroup;
    if (*spec->cgroup != '/' || (spec->netns && *spec->netns != '/') || spec->owner < 0)
        return error_set(error, -EINVAL, "bad description of a sandbox: a path is not absolute");
    return 0;
}

static int parse_members(struct sandbox_spec *spec, struct error *error)
{
    const char *mode = "enforce", *resolver = NULL;
    json_t *labels = NULL;
    json_error_t fault;

    if (json_unpack_ex(spec->json, &fault, 0, "{s?s, s?s, s?s, s?s, s?s, s?s, s?o, s?i}", "cgroup",
                       &spec->cgroup, "netns", &spec->netns, "interface", &spec->interface, "name",
                       &spec->name, "mode", &mode, "resolver", &resolver, "labels", &labels,
                       "owner", &spec->owner) < 0)
        return error_set(error, -EINVAL, "bad description of a sandbox: %s", fault.text);
    if (parse_target(spec, error) < 0)
        return -EINVAL;
    spec->audit = strcmp(mode, "audit") == 0;
    if (!spec->audit && strcmp(mode, "enforce") != 0)
        return error_set(error, -EINVAL, "the mode is 'enforce' or 'audit'");
    if (resolver) {
        spec->resolver.port = DNS_PORT;
        if (inet_parse_endpoint(resolver, &spec->resolver.address, &spec->resolver.port) < 0)
            return error_set(error, -EINVAL, "a resolver is ADDR, ADDR:PORT or [ADDR]:PORT");
    }
    if (labels && check_labels(labels, error) < 0)
        return -EINVAL;
    spec->labels = json_object_size(labels) ? labels : NULL;
    return spec->name ? check_name(spec->name, error) : 0;
}

int sandbox_spec_parse(const json_t *json, struct sandbox_spec *spec, struct error *error)
{
    *spec = (struct sandbox_spec){.json = json_deep_copy(json)};

    const int result = parse_members(spec, error);
    if (result < 0)
        sandbox_spec_clear(spec);
    return result;
}

void sandbox_spec_clear(struct sandbox_spec *spec)
{
    json_decref(spec->json);
    *spec = (struct sandbox_spec){0};
}

int sandbox_spec_check(const json_t *json, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec spec = {0};

    return sandbox_spec_parse(json, &spec, error);
}
