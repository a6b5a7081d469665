#include "daemon/requests.h"

#include <string.h>

#include "api/protocol.h"
#include "events/text.h"

struct call {
    const struct services *services;
    const json_t *request;
    const json_t *by;
    struct sandbox *sandbox; /* the one that "name" names, for the commands that need it */
};

static int packed_policy(const struct call *call, const char **packed, struct error *error)
{
    *packed = json_text(call->request, "policy");
    return *packed ? 0 : error_set(error, -EPROTO, "the request has no policy");
}

static int answer_attach(const struct call *call, json_t **result, struct error *error)
{
    const char *packed;
    const int status = packed_policy(call, &packed, error);

    if (status < 0)
        return status;
    return sandbox_attach(call->services->sandboxes, json_object_get(call->request, "spec"), packed,
                          call->by, result, error);
}

static int answer_reload(const struct call *call, json_t **result, struct error *error)
{
    const char *packed;
    const int status = packed_policy(call, &packed, error);

    if (status < 0)
        return status;
    return sandbox_reload(call->sandbox, json_object_get(call->request, "changes"), packed,
                          call->by, result, error);
}

static int answer_move(const struct call *call, json_t **result, struct error *error)
{
    const int status = sandbox_move(call->sandbox, json_text(call->request, "netns"),
                                    json_object_get(call->request, "labels"), error);

    if (status == 0)
        *result = sandbox_summary(call->sandbox);
    return status;
}

/* Goes on past a failure, so that one sandbox that is slow to end holds up no other. */
static int answer_detach(const struct call *call, json_t **result, struct error *error)
{
    const struct sandboxes *all = call->services->sandboxes;
    const bool every = json_is_true(json_object_get(call->request, "all"));
    const char *name = json_text(call->request, "name");
    AUTO_JSON json_t *detached = json_array();
    int status = 0;

    if (!every && !name)
        return error_set(error, -EPROTO, "the request names no sandbox");

    struct sandbox *sandbox = every ? sandboxes_next(all, NULL) : sandboxes_find(all, name);
    while (sandbox) {
        struct sandbox *next = every ? sandboxes_next(all, sandbox) : NULL;
        json_t *summary = NULL;
        const int failure = sandbox_detach(sandbox, call->by, &summary, error);

        if (failure < 0)
            status = failure;
        else
            json_array_append_new(detached, summary);
        sandbox = next;
    }
    if (status == 0 && (every || !json_array_size(detached)))
        docker_service_detach(call->services->docker, every ? NULL : name, detached);
    if (status == 0)
        *result = json_pack("{s:O}", "detached", detached);
    return status;
}

static int answer_list(const struct call *call, json_t **result, struct error *error)
{
    json_t *list = json_array();

    (void)error;
    for (struct sandbox *each = NULL; (each = sandboxes_next(call->services->sandboxes, each));)
        json_array_append_new(list, sandbox_summary(each));
    *result = json_pack("{s:o}", "sandboxes", list);
    return 0;
}

static int answer_summary(const struct call *call, json_t **result, struct error *error)
{
    (void)error;
    *result = sandbox_summary(call->sandbox);
    return 0;
}

static int answer_status(const struct call *call, json_t **result, struct error *error)
{
    const int failure = eventlog_failure(call->services->log);

    (void)error;
    *result = sandbox_status(call->sandbox);
    if (failure)
        json_object_set_new(*result, "events_error", json_string(strerror(-failure)));
    return 0;
}

static int answer_refusal(const struct call *call, json_t **result, struct error *error)
{
    const int status = sandbox_report_refusal(call->sandbox, call->request, error);

    if (status == 0)
        *result = json_object();
    return status;
}

static int answer_flush(const struct call *call, json_t **result, struct error *error)
{
    sandboxes_flush(call->services->sandboxes);

    const int failure = eventlog_failure(call->services->log);
    if (failure)
        return error_errno(error, failure, "the daemon cannot write its events");
    *result = json_object();
    return 0;
}

static int answer_ping(const struct call *call, json_t **result, struct error *error)
{
    (void)call, (void)error;
    *result = json_object();
    return 0;
}

static int answer_control(const struct call *call, json_t **result, struct error *error)
{
    return sandboxes_control(call->services->sandboxes, call->request, call->by, result, error);
}

static const struct handler {
    const char *command;
    int (*answer)(const struct call *call, json_t **result, struct error *error);
    bool needs_sandbox;
} handlers[] = {
    {"attach", answer_attach, false},    {"reload", answer_reload, true},
    {"move", answer_move, true},         {"detach", answer_detach, false},
    {"list", answer_list, false},        {"summary", answer_summary, true},
    {"status", answer_status, true},     {"flush", answer_flush, false},
    {"ping", answer_ping, false},        {"grant", answer_control, false},
    {"revoke", answer_control, false},   {"renew", answer_control, false},
    {"lockdown", answer_control, false}, {"unlock", answer_control, false},
    {"pending", answer_control, false},  {"approve", answer_control, false},
    {"reject", answer_control, false},   {"refusal", answer_refusal, true},
};

static const struct handler *find_handler(const char *command)
{
    for (size_t i = 0; command && i < ARRAY_SIZE(handlers); i++)
        if (strcmp(handlers[i].command, command) == 0)
            return &handlers[i];
    return NULL;
}

static int dispatch(struct call *call, json_t **result, struct error *error)
{
    const struct handler *handler = find_handler(json_text(call->request, "command"));
    const char *name = json_text(call->request, "name");

    if (!handler ||
        json_integer_value(json_object_get(call->request, "version")) != PROTOCOL_VERSION)
        return error_set(
            error, -EPROTO,
            "the running daemon (version " EGRESSCTL_VERSION
            ") does not know this request; 'egressctl daemon --stop' makes way for a newer one, and enforcement stays");

    sandboxes_poll(call->services->sandboxes);
    if (handler->needs_sandbox) {
        call->sandbox = name ? sandboxes_find(call->services->sandboxes, name) : NULL;
        if (!call->sandbox)
            return error_set(error, -ENOENT,
                             "no sandbox is named '%s'; 'egressctl list' shows them",
                             name ? name : "");
    }
    return handler->answer(call, result, error);
}

json_t *requests_refusal(int code, const struct error *error)
{
    return json_pack("{s:o, s:i}", "error", text_to_json(error->text), "errno", -code);
}

json_t *requests_answer(const struct services *services, const json_t *request, const json_t *peer)
{
    AUTO_JSON json_t *by = json_deep_copy(peer);
    struct call call = {.services = services, .request = request, .by = by};
    json_t *result = NULL;
    struct error error;

    if (json_text(request, "sudo_user"))
        json_object_set(by, "sudo_user", json_object_get(request, "sudo_user"));

    const int status = dispatch(&call, &result, &error);
    if (status < 0)
        return requests_refusal(status, &error);
    return json_pack("{s:o?}", "result", result);
}
