#include "model/config.h"

#include "base/alloc.h"
#include "base/inet.h"
#include "base/path.h"
#include "base/secret_read.h"
#include "model/workload_labels.h"
#include "verdict.h"

#define MAX_NAME_LENGTH 128
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static const char *const kind_names[] = {
    [KIND_CGROUP] = "cgroup",
    [KIND_RUN] = "run",
    [KIND_INTERFACE] = "interface",
    [KIND_DOCKER] = "docker",
    [KIND_CONTAINER] = "container",
    [KIND_UNIT] = "unit",
    [KIND_POD] = "pod",
};

enum sandbox_kind sandbox_config_kind(const struct sandbox_config *config)
{
    if (config->interface)
        return KIND_INTERFACE;
    return config->owner ? KIND_RUN : config->kind;
}

const char *sandbox_kind_name(enum sandbox_kind kind)
{
    return kind_names[kind];
}

const char *sandbox_mode_name(bool audit)
{
    return audit ? "audit" : "enforce";
}

int sandbox_name_check(const char *name, struct error *error)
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

int dns_listen_add(struct dns_listen *listen, const char *text, struct error *error)
{
    struct address address;
    uint16_t port = 0;

    if (inet_parse_endpoint(text, &address, &port) < 0 || address_is_loopback(&address))
        return error_set(error, -EINVAL,
                         "--dns-listen takes an address of the host that the guest can reach");

    struct address *place = address_is_v4(&address) ? &listen->v4 : &listen->v6;
    if (!address_is_loopback(place) || (port && listen->port && port != listen->port))
        return error_set(error, -EINVAL,
                         "--dns-listen takes one IPv4 and one IPv6 address, with one port");
    *place = address;
    listen->port = port ? port : listen->port;
    return 0;
}

static const struct field secret_fields[] = {
    FIELD("name", field_text, struct secret_binding, name, .is_required = true),
    FIELD("source", field_text, struct secret_binding, source),
    FIELD("placeholder", field_text, struct secret_binding, placeholder),
    {0},
};

struct secret_binding *secret_bindings_find(const struct secret_bindings *bindings,
                                            const char *name)
{
    for (size_t i = 0; i < bindings->count; i++)
        if (strcmp(bindings->items[i].name, name) == 0)
            return &bindings->items[i];
    return NULL;
}

struct secret_binding *secret_bindings_add(struct secret_bindings *bindings, const char *name)
{
    struct secret_binding *binding = secret_bindings_find(bindings, name);

    if (binding)
        return binding;
    bindings->items = xreallocarray(bindings->items, bindings->count + 1, sizeof(*binding));
    binding = &bindings->items[bindings->count++];
    *binding = (struct secret_binding){.name = xstrdup(name)};
    return binding;
}

void secret_bindings_remove(struct secret_bindings *bindings, const char *name)
{
    struct secret_binding *binding = secret_bindings_find(bindings, name);

    if (!binding)
        return;
    fields_clear(secret_fields, binding);
    *binding = bindings->items[--bindings->count];
}

/* No message quotes the text, which may be a value that was given by mistake. */
int secret_bindings_parse(struct secret_bindings *bindings, const char *text, struct error *error)
{
    const size_t length = strspn(text, ALPHANUMERIC "_");
    const char *source = length && text[length] == '=' ? text + length + 1 : NULL;
    const char *file = secret_spec_file(source), *rest = file ?: secret_spec_command(source);
    AUTO_FREE char *name = xasprintf("%.*s", (int)length, text);

    if (!rest || !*rest)
        return error_set(error, -EINVAL,
                         "--secret-from takes NAME=file:PATH or NAME=command:COMMAND");
    if (secret_bindings_find(bindings, name))
        return error_set(error, -EINVAL, "--secret-from is given twice for %s", name);

    /* A shell leaves a tilde alone in the middle of a word. */
    const char *home = file && strncmp(file, "~/", 2) == 0 ? getenv("HOME") : NULL;
    AUTO_FREE char *path = home ? xasprintf("%s%s", home, file + 1) : NULL;
    AUTO_FREE char *absolute = file ? path_absolute(path ?: file) : NULL;

    secret_bindings_add(bindings, name)->source =
        file ? xasprintf("file:%s", absolute) : xstrdup(source);
    return 0;
}

static bool is_absolute(const char *path)
{
    return !path || *path == '/';
}

int sandbox_label_parse(struct labels *labels, const char *text, struct error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return error_set(error, -EINVAL, "a label is KEY=VALUE, not '%s'", text);

    AUTO_FREE char *key = xasprintf("%.*s", (int)(equals - text), text);
    const char *earlier = labels_get(labels, key);

    if (earlier && strcmp(earlier, equals + 1) != 0)
        return error_set(error, -EINVAL, "'%s' is given twice, as '%s' and as '%s'", key, earlier,
                         equals + 1);
    labels_set(labels, key, equals + 1);
    if (labels->count > FIELDS_MAX_LABELS)
        return error_set(error, -EINVAL, "a sandbox has up to %d labels", FIELDS_MAX_LABELS);
    return 0;
}

int sandbox_config_check(const struct sandbox_config *config, struct error *error)
{
    if (config->is_unstarted &&
        (config->cgroup || config->interface || !config->workload || !config->name))
        return error_set(error, -EINVAL,
                         "an unstarted sandbox has a name, a workload and no target");
    if ((!config->is_unstarted && !config->cgroup == !config->interface) ||
        (config->interface && (config->netns || config->owner)))
        return error_set(error, -EINVAL, "a sandbox needs one target: a cgroup or an interface");
    if (!is_absolute(config->cgroup) || !is_absolute(config->netns) ||
        !is_absolute(config->workload_path) || !is_absolute(config->docker_socket))
        return error_set(error, -EINVAL, "a path of the sandbox is not absolute");
    if (config->owner > INT32_MAX || (config->owner && config->workload))
        return error_set(error, -EINVAL, "an owner is a process, with which its sandbox ends");
    if (config->labels.count > FIELDS_MAX_LABELS)
        return error_set(error, -EINVAL, "a sandbox has up to %d labels", FIELDS_MAX_LABELS);
    return config->name ? sandbox_name_check(config->name, error) : 0;
}

struct sandbox_config sandbox_config_copy(const struct sandbox_config *config)
{
    struct sandbox_config copy = *config;

    fields_own(sandbox_config_fields, &copy);
    return copy;
}

void sandbox_config_clear(struct sandbox_config *config)
{
    fields_clear(sandbox_config_fields, config);
    *config = (struct sandbox_config){0};
}

static int read_kind(const json_t *json, void *member, struct error *error)
{
    (void)error;
    for (enum sandbox_kind kind = 0; kind < ARRAY_SIZE(kind_names); kind++) {
        if (string_equal(json_string_value(json), kind_names[kind])) {
            *(enum sandbox_kind *)member = kind;
            return 0;
        }
    }
    return -EINVAL;
}

static json_t *write_kind(const void *member)
{
    return json_string(kind_names[*(const enum sandbox_kind *)member]);
}

static const struct field_type field_kind = {
    "cgroup, run, interface, docker, container, unit or pod", read_kind, write_kind, NULL, NULL};

static int read_mode(const json_t *json, void *member, struct error *error)
{
    (void)error;
    *(bool *)member = string_equal(json_string_value(json), sandbox_mode_name(true));
    return string_equal(json_string_value(json), sandbox_mode_name(*(bool *)member)) ? 0 : -EINVAL;
}

static json_t *write_mode(const void *member)
{
    return json_string(sandbox_mode_name(*(const bool *)member));
}

const struct field_type field_mode = {"enforce or audit", read_mode, write_mode, NULL, NULL};

/* Zero would read as no limit at all. */
static int read_seconds(const json_t *json, void *member, struct error *error)
{
    (void)error;
    *(uint32_t *)member = (uint32_t)json_integer_value(json);
    return json_integer_value(json) > 0 && json_integer_value(json) <= INT32_MAX ? 0 : -EINVAL;
}

static json_t *write_seconds(const void *member)
{
    return json_integer(*(const uint32_t *)member);
}

const struct field_type field_seconds = {"a whole number of seconds, from 1 to 2147483647",
                                         read_seconds, write_seconds, NULL, NULL};

static int read_resolver(const json_t *json, void *member, struct error *error)
{
    (void)error;
    if (!json_is_string(json))
        return -EINVAL;
    return name_server_parse(json_string_value(json), member);
}

static json_t *write_resolver(const void *member)
{
    const struct name_server *resolver = member;

    return resolver->port ? json_string(name_server_format(resolver).text) : json_null();
}

static const struct field_type field_resolver = {"ADDR, ADDR:PORT or [ADDR]:PORT", read_resolver,
                                                 write_resolver, NULL, NULL};

static int read_dns_listen(const json_t *json, void *member, struct error *error)
{
    const json_t *item;
    size_t index;

    json_array_foreach(json, index, item)
        if (!json_is_string(item) || dns_listen_add(member, json_string_value(item), error) < 0)
            return -EINVAL;
    return json_is_array(json) ? 0 : -EINVAL;
}

static json_t *write_dns_listen(const void *member)
{
    const struct dns_listen *listen = member;
    const struct address addresses[] = {listen->v4, listen->v6};
    json_t *json = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        if (!address_is_loopback(&addresses[i]))
            json_array_append_new(
                json,
                json_string(listen->port ? inet_format_endpoint(&addresses[i], listen->port).text
                                         : inet_format(&addresses[i]).text));
    return json;
}

static const struct field_type field_dns_listen = {"an array of ADDR[:PORT]", read_dns_listen,
                                                   write_dns_listen, NULL, NULL};

const struct field sandbox_sources_fields[] = {
    FIELD("policies", field_strings, struct sandbox_sources, policies, .is_always_written = true),
    FIELD("ceilings", field_strings, struct sandbox_sources, ceilings, .is_always_written = true),
    FIELD("allows", field_strings, struct sandbox_sources, allows, .is_always_written = true),
    FIELD("denies", field_strings, struct sandbox_sources, denies, .is_always_written = true),
    FIELD("asks", field_strings, struct sandbox_sources, asks, .is_always_written = true),
    FIELD("inspects", field_strings, struct sandbox_sources, inspects),
    FIELD("secrets", field_strings, struct sandbox_sources, secrets),
    FIELD("text", field_flag, struct sandbox_sources, is_text),
    {0},
};

static bool is_listed(const char *list, const struct label *label)
{
    AUTO_FREE char *pair = list ? xasprintf(",%s=%s,", label->key, label->value) : NULL;

    return list && strstr(list, pair);
}

static bool has_label(const struct sandbox_config *config, const struct label *wanted)
{
    const char *value = labels_get(&config->labels, wanted->key)
                            ?: labels_get(&config->workload_labels, wanted->key);

    return value ? string_equal(value, wanted->value) : is_listed(config->omitted_labels, wanted);
}

static bool may_have_label(const struct sandbox_config *config, const struct label *wanted)
{
    if (labels_get(&config->labels, wanted->key) ||
        labels_get(&config->workload_labels, wanted->key))
        return has_label(config, wanted);
    return has_label(config, wanted) || is_listed(config->image_labels, wanted) ||
           string_equal(config->image_labels, ANY_LABEL);
}

bool sandbox_config_may_have_labels(const struct sandbox_config *config,
                                    const struct labels *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (!may_have_label(config, &wanted->items[i]))
            return false;
    return true;
}

bool sandbox_config_has_labels(const struct sandbox_config *config, const struct labels *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (!has_label(config, &wanted->items[i]))
            return false;
    return true;
}

json_t *sandbox_config_describe_labels(const struct sandbox_config *config)
{
    AUTO_JSON json_t *workloads = field_labels.write(&config->workload_labels);
    json_t *labels = field_labels.write(&config->labels);

    json_object_update_missing(labels, workloads);
    return labels;
}

bool container_name_is(const char *name, const char *word)
{
    return name && string_equal(name, word) && !string_abbreviates_id(word, word) &&
           !strpbrk(word, "/@");
}

bool sandbox_config_has_name(const struct sandbox_config *config, const char *word, uint32_t uid)
{
    if (!config->member_uid || !config->name || !word || !strchr(word, '@'))
        return config->member_uid == uid && string_equal(config->name, word);

    AUTO_FREE char *whole = xasprintf("%s@%u", config->name, config->member_uid);
    return sandbox_config_is_seen_by(config, uid) && strcmp(whole, word) == 0;
}

#define CONFIG(key, type, ...) FIELD(key, type, struct sandbox_config, __VA_ARGS__)

const struct field sandbox_config_fields[] = {
    CONFIG("name", field_text, name),
    CONFIG("kind", field_kind, kind),
    CONFIG("member_uid", field_count, member_uid),
    CONFIG("cgroup", field_text, cgroup),
    CONFIG("netns", field_text, netns),
    CONFIG("interface", field_text, interface),
    CONFIG("dns_listen", field_dns_listen, dns_listen),
    CONFIG("mode", field_mode, audit),
    CONFIG("for", field_seconds, lease_seconds),
    CONFIG("resolver", field_resolver, resolver),
    CONFIG("search", field_text, search),
    HOSTS_FIELD(struct sandbox_config, hosts),
    CONFIG("hosts_file", field_text, hosts_file),
    CONFIG("labels", field_labels, labels),
    CONFIG("omitted_labels", field_text, omitted_labels),
    CONFIG("workload_labels", field_workload_labels, workload_labels),
    CONFIG("image_labels", field_text, image_labels),
    CONFIG("notice", field_text, notice),
    CONFIG("sources", field_struct, sources, .fields = sandbox_sources_fields),
    CONFIG("ca_cert", field_text, relay.ca_cert),
    CONFIG("ca_key", field_text, relay.ca_key),
    CONFIG("upstream_ca", field_text, relay.upstream_ca),
    CONFIG("sign_key", field_text, relay.sign_key),
    CONFIG("sign_agent", field_text, relay.sign_agent),
    CONFIG("proxy", field_text, relay.proxy),
    CONFIG("http_proxy", field_text, relay.http_proxy),
    CONFIG("no_proxy", field_text, relay.no_proxy),
    CONFIG("other_proxies", field_strings, relay.other_proxies),
    CONFIG("secrets", field_list, secrets, .fields = secret_fields,
           .item_size = sizeof(struct secret_binding)),
    CONFIG("workload", field_text, workload),
    CONFIG("workload_path", field_text, workload_path),
    CONFIG("unstarted", field_flag, is_unstarted),
    CONFIG("container", field_text, container),
    CONFIG("container_name", field_text, container_name),
    CONFIG("pod", field_text, pod),
    CONFIG("pod_containers", field_workload_labels, pod_containers),
    CONFIG("namespace", field_text, pod_namespace),
    CONFIG("docker_socket", field_text, docker_socket),
    CONFIG("docker_name", field_text, docker_name),
    CONFIG("docker_started", field_text, docker_started),
    CONFIG("podman_network", field_text, podman_network),
    CONFIG("owner", field_count, owner),
    CONFIG("exposed", field_strings, exposed),
    CONFIG("brokered", field_flag, is_brokered),
    CONFIG("unbrokered", field_text, unbrokered),
    {0},
};
