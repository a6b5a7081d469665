/*
 * An input is "METHOD TARGET", a newline and a body. Routing, the reading of bodies, the check of a
 * config and the loading of policies are the daemon's own. The handlers are stand-ins that open no
 * path, and so are the kernel's rule tables and the store.
 */
#include "fuzz.h"
#include "rule_tables.h"

#include "api/errors.h"
#include "daemon/api/baselines.h"
#include "daemon/api/controls.h"
#include "daemon/api/directory.h"
#include "daemon/api/events.h"
#include "daemon/api/held.h"
#include "daemon/api/routes.h"
#include "daemon/api/sandboxes.h"
#include "daemon/policies.h"
#include "policy/grant.h"

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __wrap_store_save_policy(const char *key, const char *packed, struct error *error);

/* What is stored must open again. */
int __wrap_store_save_policy(const char *key, const char *packed, struct error *error)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;

    (void)key;
    REQUIRE(policy_unpack(packed, &policy, error) == 0);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int api_attach(struct call *call)
{
    const struct api_attach *request = call->body;
    CLEANUP(policies_releasep) struct shared_policy *shared = NULL;

    return sandbox_config_check(&request->config, &call->error)
               ?: policies_acquire(&(struct policy_recipe){.given = &request->policy}, &shared,
                                   &call->error);
}

/* No body gets a sandbox out from under its ceiling without saying so. */
int api_reload(struct call *call)
{
    const struct api_reload *request = call->body;
    const struct api_policy first = {.text = (char[]){""}, .ceiling = (char[]){"allow a.test"}};
    CLEANUP(policies_releasep) struct shared_policy *old = NULL;
    CLEANUP(policies_releasep) struct shared_policy *new = NULL;

    REQUIRE(policies_acquire(&(struct policy_recipe){.given = &first}, &old, &call->error) == 0);

    const struct policy_recipe recipe = {
        .given = &request->policy, .ceiling_of = request->replaces_ceiling ? NULL : old->policy};
    const int result = policies_acquire(&recipe, &new, &call->error);

    REQUIRE(result < 0 || request->replaces_ceiling || policy_has_ceiling(new->policy));
    return result;
}

int api_grant(struct call *call)
{
    AUTO_FREE char *rule = NULL;

    return grant_normalize(((const struct api_control *)call->body)->rule, &rule, &call->error);
}

static int succeed(struct call *call)
{
    (void)call;
    return 0;
}

#define STAND_IN(name) int name(struct call *call) __attribute__((alias("succeed")))

STAND_IN(api_list);
STAND_IN(api_show);
STAND_IN(api_detach);
STAND_IN(api_detach_all);
STAND_IN(api_revoke);
STAND_IN(api_renew);
STAND_IN(api_lockdown);
STAND_IN(api_unlock);
STAND_IN(api_authority);
STAND_IN(api_put_secrets);
STAND_IN(api_move);
STAND_IN(api_relabel);
STAND_IN(api_resume);
STAND_IN(api_note_gap);
STAND_IN(api_note_refusal);
STAND_IN(api_lockdown_labelled);
STAND_IN(api_unlock_labelled);
STAND_IN(api_list_requests);
STAND_IN(api_read_held_body);
STAND_IN(api_approve);
STAND_IN(api_reject);
STAND_IN(api_stream_events);
STAND_IN(api_flush_events);
STAND_IN(api_put_listing);
STAND_IN(api_put_container);
STAND_IN(api_remove_container);
STAND_IN(api_put_baselines);
STAND_IN(api_get_baselines);
STAND_IN(api_traffic);

static int answer(const struct route *route, struct call *call, const uint8_t *data, size_t size)
{
    CLEANUP(evbuffer_freep) struct evbuffer *bytes = evbuffer_new();
    void *body = NULL;

    evbuffer_add(bytes, data, size);

    int result = routes_read_body(route, false, bytes, &body, &call->error);
    if (result == 0) {
        /* Replies, events and the state file repeat what the body said. */
        AUTO_JSON json_t *again = route->body ? fields_write(route->body, body) : json_object();

        REQUIRE(again);
        call->body = body;
        result = route->handle(call);
    }
    routes_free_body(route, body);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct tables tables;
    const uint8_t *end = memchr(data, '\n', size);
    const size_t head = end ? (size_t)(end - data) : size, skipped = head + (end != NULL);
    AUTO_FREE char *line = fuzz_text(data, head);
    char *target = line;
    const char *method = strsep(&target, " ");
    struct call call = {0};
    int result;

    policies_open(&tables);

    const struct route *route = routes_find(method, target ?: "", &call, &result);
    if (route)
        result = answer(route, &call, data + skipped, size - skipped);
    if (result < 0) {
        AUTO_JSON json_t *reply = api_error_to_json(result, &call.error);

        REQUIRE(reply && *call.error.text);
    }
    evhttp_clear_headers(&call.query);
    json_decref(call.reply);
    free(call.name);
    return 0;
}
