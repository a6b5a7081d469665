/*
 * An input is a client's requests, one after another. The dispatcher and the parsers behind it are
 * the daemon's own. The sandboxes are stand-ins in memory, which open no path and touch no cgroup.
 */
#include "fuzz.h"

#include <utlist.h>

#include "api/protocol.h"
#include "daemon/requests.h"
#include "policy/grant.h"
#include "sandbox/spec.h"

struct sandbox {
    struct sandboxes *all;
    struct sandbox_spec spec;
    struct sandbox *next;
};

struct sandboxes {
    struct sandbox *list;
};

int eventlog_failure(const struct eventlog *log)
{
    (void)log;
    return 0;
}

void sandboxes_poll(struct sandboxes *all)
{
    (void)all;
}

void sandboxes_flush(struct sandboxes *all)
{
    (void)all;
}

struct sandbox *sandboxes_next(const struct sandboxes *all, const struct sandbox *previous)
{
    return previous ? previous->next : all->list;
}

struct sandbox *sandboxes_find(const struct sandboxes *all, const char *name)
{
    struct sandbox *sandbox = all->list;

    while (sandbox && !(sandbox->spec.name && strcmp(sandbox->spec.name, name) == 0))
        sandbox = sandbox->next;
    return sandbox;
}

json_t *sandbox_summary(struct sandbox *sandbox)
{
    return json_deep_copy(sandbox->spec.json);
}

json_t *sandbox_status(struct sandbox *sandbox)
{
    return sandbox_summary(sandbox);
}

/* What a client says of itself and its sandbox goes into the log, and must not break its line. */
static void check_event(const struct sandbox *sandbox, const json_t *by)
{
    AUTO_JSON json_t *details = json_pack("{s:o}", "by", json_deep_copy(by));
    const struct record record = {.type = RECORD_ATTACH,
                                  .sandbox = sandbox->spec.name,
                                  .labels = sandbox->spec.labels,
                                  .details = details};
    struct evbuffer *line = evbuffer_new();

    record_format(&record, 1, "host", line);

    const size_t size = evbuffer_get_length(line);
    const char *text = (const char *)evbuffer_pullup(line, -1);
    AUTO_JSON json_t *event = json_loadb(text, size, 0, NULL);

    REQUIRE(json_is_object(event) && memchr(text, '\n', size) == text + size - 1);
    evbuffer_free(line);
}

static int take_policy(struct sandbox *sandbox, const char *packed, const json_t *by,
                       json_t **summary, struct error *error)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    const int result = policy_unpack(packed, &policy, error);

    check_event(sandbox, by);
    if (result == 0)
        *summary = sandbox_summary(sandbox);
    return result;
}

int sandbox_move(struct sandbox *sandbox, const char *netns, json_t *labels, struct error *error)
{
    (void)sandbox, (void)labels;
    return netns ? 0 : error_set(error, -EINVAL, "no namespace");
}

int sandbox_report_refusal(struct sandbox *sandbox, const json_t *request, struct error *error)
{
    (void)sandbox;
    return json_text(request, "reason") ? 0 : error_set(error, -EINVAL, "no reason");
}

void docker_service_detach(struct docker_service *service, const char *name, json_t *detached)
{
    (void)service, (void)name, (void)detached;
}

int sandboxes_control(struct sandboxes *all, const json_t *request, const json_t *by,
                      json_t **result, struct error *error)
{
    AUTO_FREE char *rule = NULL;
    const char *text = json_text(request, "rule");
    const int status = grant_normalize(text ? text : "", &rule, error);

    (void)all, (void)by;
    if (status == 0)
        *result = json_string(rule);
    return status;
}

static void discard(struct sandbox *sandbox)
{
    LL_DELETE(sandbox->all->list, sandbox);
    sandbox_spec_clear(&sandbox->spec);
    free(sandbox);
}

int sandbox_attach(struct sandboxes *all, const json_t *json, const char *packed, const json_t *by,
                   json_t **summary, struct error *error)
{
    struct sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
    int result = sandbox_spec_parse(json, &sandbox->spec, error);

    sandbox->all = all;
    LL_PREPEND(all->list, sandbox);
    if (result == 0)
        result = take_policy(sandbox, packed, by, summary, error);
    if (result < 0)
        discard(sandbox);
    return result;
}

int sandbox_reload(struct sandbox *sandbox, const json_t *changes, const char *packed,
                   const json_t *by, json_t **summary, struct error *error)
{
    (void)changes;
    return take_policy(sandbox, packed, by, summary, error);
}

int sandbox_detach(struct sandbox *sandbox, const json_t *by, json_t **summary, struct error *error)
{
    (void)error;
    check_event(sandbox, by);
    *summary = sandbox_summary(sandbox);
    discard(sandbox);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *peer = json_pack("{s:i, s:i, s:s}", "uid", 0, "pid", 1, "comm", "fuzz");
    struct sandboxes all = {0};
    const struct services services = {.sandboxes = &all};
    struct evbuffer *in = evbuffer_new(), *out = evbuffer_new();

    evbuffer_add(in, data, size);
    for (;;) {
        CLEANUP(protocol_reader_clear) struct protocol_reader reader = {0};
        AUTO_JSON json_t *request = NULL;
        struct error error;
        const int result = protocol_read(&reader, in, &request, &error);

        if (result == -EAGAIN)
            break;

        AUTO_JSON json_t *reply = result < 0 ? requests_refusal(result, &error)
                                             : requests_answer(&services, request, peer);

        REQUIRE(!json_object_get(reply, "result") != !json_text(reply, "error"));
        REQUIRE(protocol_write(reply, out) == 0);
    }
    evbuffer_free(in);
    evbuffer_free(out);
    for (struct sandbox *sandbox = all.list, *next; sandbox; sandbox = next) {
        next = sandbox->next;
        discard(sandbox);
    }
    return 0;
}
