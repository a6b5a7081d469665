#include "daemon/api/routes.h"

#include "api/baseline_messages.h"
#include "base/alloc.h"
#include "daemon/api/baselines.h"
#include "daemon/api/controls.h"
#include "daemon/api/directory.h"
#include "daemon/api/events.h"
#include "daemon/api/held.h"
#include "daemon/api/sandboxes.h"

#define MAX_PLAIN_BODY_BYTES (1 << 20)

#define BODY(fields, type) .body = (fields), .body_size = sizeof(struct type)
#define QUERY(...)                                                                                 \
    .query = (const char *const[])                                                                 \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define MEMBERS(use, ...)                                                                          \
    .members = MEMBERS_##use, .member_keys = (const char *const[])                                 \
    {                                                                                              \
        __VA_ARGS__ __VA_OPT__(, ) NULL                                                            \
    }

static int api_version(struct call *call)
{
    call->reply = json_pack("{s:s}", "version", EGRESSCTL_VERSION);
    return 0;
}

static int api_description(struct call *call)
{
    static const char text[] = {
#include "openapi.inc"
    };

    call->reply = OFF_LOOP(json_loadb(text, sizeof(text), 0, NULL));
    return 0;
}

/* clang-format off */
static const struct route routes[] = {
    {"GET", "/v1/version", .handle = api_version, MEMBERS(READ)},
    {"GET", "/v1/openapi.json", .handle = api_description, MEMBERS(READ)},
    {"GET", "/v1/sandboxes", api_list, QUERY("stopped", "sandbox", "label"), MEMBERS(READ)},
    {"POST", "/v1/sandboxes", api_attach, BODY(api_attach_fields, api_attach), .takes_policy = true, MEMBERS(NEVER)},
    {"DELETE", "/v1/sandboxes", .handle = api_detach_all, MEMBERS(RESTRICT)},
    {"GET", "/v1/sandboxes/*", api_show, SANDBOX_LOCKED, QUERY("brief"), MEMBERS(READ)},
    {"GET", "/v1/sandboxes/*/traffic", api_traffic, SANDBOX_HELD, MEMBERS(READ)},
    {"DELETE", "/v1/sandboxes/*", api_detach, SANDBOX_LOCKED, QUERY("unless_locked"), MEMBERS(RESTRICT)},
    {"POST", "/v1/sandboxes/*/reload", api_reload, SANDBOX_HELD, BODY(api_reload_fields, api_reload), .takes_policy = true, MEMBERS(WIDEN, "policy", "ceiling", "packed_policy", "replace_ceiling", "sources", "mode")},
    {"POST", "/v1/sandboxes/*/grant", api_grant, SANDBOX_LOCKED, BODY(api_grant_fields, api_control), MEMBERS(WIDEN, "rule", "for")},
    {"POST", "/v1/sandboxes/*/revoke", api_revoke, SANDBOX_LOCKED, BODY(api_revoke_fields, api_control), .is_urgent = true, MEMBERS(RESTRICT, "rule")},
    {"POST", "/v1/sandboxes/*/renew", api_renew, SANDBOX_LOCKED, BODY(api_renew_fields, api_control), MEMBERS(WIDEN, "for")},
    {"POST", "/v1/sandboxes/*/lockdown", api_lockdown, SANDBOX_HELD, .is_urgent = true, MEMBERS(RESTRICT)},
    {"POST", "/v1/sandboxes/*/unlock", api_unlock, .sandbox = SANDBOX_LOCKED, MEMBERS(WIDEN)},
    {"POST", "/v1/sandboxes/*/ca", api_authority, .sandbox = SANDBOX_LOCKED, MEMBERS(WIDEN)},
    {"PUT", "/v1/sandboxes/*/secrets", api_put_secrets, SANDBOX_HELD, BODY(api_secrets_fields, api_secrets), MEMBERS(NEVER)},
    {"POST", "/v1/sandboxes/*/move", api_move, SANDBOX_LOCKED, BODY(api_move_fields, api_move), MEMBERS(NEVER)},
    {"POST", "/v1/sandboxes/*/relabel", api_relabel, SANDBOX_LOCKED, BODY(api_relabel_fields, api_relabel), MEMBERS(NEVER)},
    {"POST", "/v1/sandboxes/*/resume", api_resume, SANDBOX_LOCKED, BODY(api_resume_fields, api_resume), MEMBERS(NEVER)},
    {"POST", "/v1/sandboxes/*/gaps", api_note_gap, SANDBOX_LOCKED, BODY(api_gap_fields, api_gap), MEMBERS(NEVER)},
    {"POST", "/v1/sandboxes/*/refusals", api_note_refusal, SANDBOX_HELD, BODY(api_refusal_fields, api_refusal), MEMBERS(NEVER)},
    {"POST", "/v1/lockdown", api_lockdown_labelled, BODY(api_selection_fields, api_control), .is_urgent = true, MEMBERS(RESTRICT, "labels", "all")},
    {"POST", "/v1/unlock", api_unlock_labelled, BODY(api_selection_fields, api_control), MEMBERS(WIDEN, "labels", "all")},
    {"GET", "/v1/requests", api_list_requests, QUERY("sandbox", "label"), MEMBERS(READ)},
    {"GET", "/v1/requests/*/body", api_read_held_body, QUERY("after"), MEMBERS(READ)},
    {"POST", "/v1/requests/*/approve", api_approve, BODY(api_approve_fields, api_control), MEMBERS(WIDEN, "for", "grant", "dry_run")},
    {"POST", "/v1/requests/*/reject", .handle = api_reject, MEMBERS(RESTRICT)},
    {"GET", "/v1/events", api_stream_events, QUERY("after", "last", "follow", "sandbox", "label"), MEMBERS(STREAM)},
    {"POST", "/v1/events/flush", .handle = api_flush_events, MEMBERS(READ)},
    {"GET", "/v1/baselines", .handle = api_get_baselines, MEMBERS(READ)},
    {"PUT", "/v1/baselines", api_put_baselines, BODY(api_put_baselines_fields, api_baselines), MEMBERS(STORE, "document", "revision")},
    {"PUT", "/v1/directory", api_put_listing, BODY(api_listing_fields, api_listing), MEMBERS(NEVER)},
    {"PUT", "/v1/directory/*", api_put_container, BODY(api_container_fields, api_container), MEMBERS(NEVER)},
    {"DELETE", "/v1/directory/*", .handle = api_remove_container, MEMBERS(NEVER)},
};
/* clang-format on */

/* Sets `name` to the segment that stands for the pattern's star. */
static bool matches(const char *pattern, const char *path, size_t path_length, char **name)
{
    const size_t head = strcspn(pattern, "*");

    if (!pattern[head])
        return path_length == head && strncmp(pattern, path, head) == 0;
    if (path_length < head || strncmp(pattern, path, head) != 0)
        return false;

    const char *tail = pattern + head + 1;
    const size_t length = strcspn(path + head, "/?");
    if (head + length + strlen(tail) != path_length ||
        strncmp(path + head + length, tail, strlen(tail)) != 0)
        return false;

    AUTO_FREE char *encoded = xasprintf("%.*s", (int)length, path + head);
    size_t size = 0;
    free(TAKE(*name, evhttp_uridecode(encoded, false, &size)));
    return *name && size == strlen(*name);
}

/* The handler checks the others' values. */
static bool is_flag(const char *key)
{
    return strcmp(key, "stopped") == 0 || strcmp(key, "brief") == 0 || strcmp(key, "follow") == 0 ||
           strcmp(key, "unless_locked") == 0;
}

static bool is_listed(const char *const *keys, const char *key)
{
    while (keys && *keys && strcmp(*keys, key) != 0)
        keys++;
    return keys && *keys;
}

static int read_query(const struct route *route, const char *text, struct call *call)
{
    /* A value would end at its NUL, and select what was not asked for. */
    if (strstr(text, "%00") || evhttp_parse_query_str(text, &call->query) < 0)
        return error_set(&call->error, -EINVAL, "the query is not NAME=VALUE&...");
    for (const struct evkeyval *pair = call->query.tqh_first; pair; pair = pair->next.tqe_next) {
        if (!is_listed(route->query, pair->key))
            return error_set(&call->error, -EINVAL, "there is no parameter '%.40s'", pair->key);
        if (strcmp(pair->key, "label") != 0 &&
            evhttp_find_header(&call->query, pair->key) != pair->value)
            return error_set(&call->error, -EINVAL, "'%s' is given twice", pair->key);
        if (is_flag(pair->key) && strcmp(pair->value, "true") != 0 &&
            strcmp(pair->value, "false") != 0)
            return error_set(&call->error, -EINVAL, "'%s' must be true or false", pair->key);
    }
    return 0;
}

const struct route *routes_find(const char *method, const char *target, struct call *call,
                                int *failure)
{
    const size_t length = strcspn(target, "?");

    *failure = error_set(&call->error, -ENOENT, "there is no such path; see /v1/openapi.json");
    for (const struct route *route = routes; route < routes + ARRAY_SIZE(routes); route++) {
        if (!matches(route->path, target, length, &call->name))
            continue;
        if (strcmp(route->method, method) != 0) {
            *failure = error_set(&call->error, -EBADRQC, "that path takes another method");
            continue;
        }
        *failure = read_query(route, target + length + (target[length] == '?'), call);
        return *failure < 0 ? NULL : route;
    }
    return NULL;
}

static size_t take_bytes(void *into, size_t size, void *bytes)
{
    return (size_t)evbuffer_remove(bytes, into, size);
}

static int check_member_keys(const struct route *route, json_t *json, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach(json, key, value)
        if (!is_listed(route->member_keys, key))
            return error_set(error, -EPERM, "only root may send '%.40s'", key);
    return 0;
}

int routes_read_body(const struct route *route, bool is_members, struct evbuffer *bytes,
                     void **body, struct error *error)
{
    static const struct field none[] = {{0}};
    const struct field *fields = route->body ?: none;
    const size_t size = evbuffer_get_length(bytes);
    json_error_t fault = {0};

    if (size > (route->takes_policy ? API_MAX_BODY_BYTES : MAX_PLAIN_BODY_BYTES))
        return error_set(error, -E2BIG, "the body is larger than this request's limit");

    AUTO_JSON json_t *json =
        size ? json_load_callback(take_bytes, bytes, JSON_REJECT_DUPLICATES, &fault)
             : json_object();
    if (!json)
        return error_set(error, -EINVAL, "the body is not JSON: %s", fault.text);
    *body = xcalloc(1, route->body_size);
    if (fields_check_known(fields, json, error) < 0)
        return -EINVAL;
    if (is_members && check_member_keys(route, json, error) < 0)
        return -EPERM;
    return fields_read(fields, json, *body, error);
}

void routes_free_body(const struct route *route, void *body)
{
    if (body && route->body)
        fields_clear(route->body, body);
    free(body);
}
