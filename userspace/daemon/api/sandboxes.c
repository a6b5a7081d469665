#include "daemon/api/sandboxes.h"

#include <sys/param.h>

#include "daemon/api/describe.h"
#include "daemon/api/scope.h"
#include "daemon/attach.h"
#include "daemon/audit.h"
#include "daemon/controls/controls.h"
#include "daemon/controls/halt.h"
#include "daemon/intake/intake.h"
#include "daemon/lifecycle.h"
#include "daemon/persist.h"
#include "daemon/relay/authority.h"
#include "daemon/relay/relay.h"
#include "daemon/relay/supply.h"
#include "daemon/reload.h"
#include "daemon/traffic/measure.h"
#include "daemon/traffic/traffic.h"

int api_list(struct call *call)
{
    CLEANUP(selection_clear) struct selection all = {0};
    const bool with_stopped = call_has_flag(call, "stopped");
    const int result = scope_select(call, NULL, &all);

    traffic_refresh(&all);
    call->reply = json_array();
    for (size_t i = 0; i < all.count; i++, task_yield())
        if (all.items[i]->phase == SANDBOX_RUNNING ||
            (with_stopped && all.items[i]->phase == SANDBOX_STOPPED))
            json_array_append_new(call->reply, describe_summary(all.items[i]));
    return result;
}

int api_show(struct call *call)
{
    const bool is_brief = call_has_flag(call, "brief");

    if (is_brief)
        traffic_refresh(&(struct selection){&call->sandbox, 1});
    call->reply = is_brief ? describe_summary(call->sandbox) : describe_status(call->sandbox);
    return 0;
}

int api_traffic(struct call *call)
{
    call->reply = traffic_describe(call->sandbox);
    return 0;
}

static int reply_attached(struct call *call, int result, const struct attached *attached)
{
    if (result < 0)
        return result;
    call->reply = describe_summary(attached->sandbox);
    json_object_update_new(call->reply, json_pack("{s:o*, s:s*, s:o*}", "secrets",
                                                  describe_secrets(attached->sandbox), "ca",
                                                  attached->sandbox->config.relay.ca_cert, "proxy",
                                                  describe_proxy(attached->sandbox)));
    if (attached->cut >= 0)
        json_object_set_new(call->reply, "cut", json_integer(attached->cut));
    return json_object_set_new(call->reply, "warnings", describe_strings(&attached->warnings));
}

int api_attach(struct call *call)
{
    CLEANUP(attached_clear) struct attached attached = {0};
    const int result = attach_sandbox(call->tables, call->body, &call->by, &attached, &call->error);

    return reply_attached(call, result, &attached);
}

int api_resume(struct call *call)
{
    CLEANUP(attached_clear) struct attached attached = {0};
    const int result = attach_again(call->sandbox, call->body, &attached, &call->error);

    return reply_attached(call, result, &attached);
}

int api_reload(struct call *call)
{
    struct reloaded reloaded = {0};
    const int result = reload_policy(call->sandbox, call->body, &call->by, &reloaded, &call->error);
    AUTO_FREE char *difference = reloaded.difference;

    if (result < 0)
        return result;
    call->reply = describe_summary(call->sandbox);
    json_object_set_new(call->reply, "cut", json_integer(MAX(reloaded.cut, 0)));
    return json_object_set_new(call->reply, "difference",
                               OFF_LOOP(json_string_nocheck(difference)));
}

static int make_authority(struct sandbox *sandbox, struct error *error)
{
    struct relay_config *relay = &sandbox->config.relay, made = {0};

    if (sandbox->config.interface)
        return error_set(error, -EINVAL,
                         "the requests of a guest behind an interface cannot be inspected");
    if (authority_is_installed_for(&sandbox->config))
        return error_set(
            error, -EINVAL,
            "%s has no certificate authority, since it was started with no rule that inspects TLS",
            sandbox->config.name);

    int result = authority_make(&made, error);
    AUTO_FREE char *cert = made.ca_cert, *key = made.ca_key;
    struct stored_sandbox view = persist_view(sandbox);

    view.config.relay.ca_cert = cert;
    view.config.relay.ca_key = key;
    result = result ?: persist_ahead(sandbox, &view, error);
    if (result < 0)
        return result;
    relay->ca_cert = TAKE_PTR(cert);
    relay->ca_key = TAKE_PTR(key);
    relay_send_setup(sandbox);
    return 0;
}

int api_authority(struct call *call)
{
    const struct relay_config *relay = &call->sandbox->config.relay;
    const int result = relay->ca_cert ? 0 : make_authority(call->sandbox, &call->error);

    if (result == 0)
        call->reply = json_pack("{s:s}", "ca", relay->ca_cert);
    return result;
}

int api_put_secrets(struct call *call)
{
    const int result = supply_take(call->sandbox, call->body, &call->error);

    call->reply = json_pack("{s:o}", "secrets", describe_secrets(call->sandbox) ?: json_array());
    return result;
}

int api_move(struct call *call)
{
    const int result = reload_namespace(call->sandbox, call->body, &call->error);

    call->reply = describe_summary(call->sandbox);
    return result;
}

int api_relabel(struct call *call)
{
    struct sandbox *sandbox = call->sandbox;

    controls_catch_up(sandbox);

    CLEANUP(labels_clear) struct labels old = labels_copy(&sandbox->config.workload_labels);
    attach_relabel(&sandbox->config, call->body);

    const int result = halt_follow_label(sandbox, &call->by, &call->error);
    /* A lockdown that could not be lifted keeps its label, so that the caller tries again. */
    if (result < 0)
        old = TAKE(sandbox->config.workload_labels, old);
    persist(sandbox);
    call->reply = describe_summary(sandbox);
    return MIN(result, 0);
}

int api_detach(struct call *call)
{
    struct sandbox *sandbox = call->sandbox;

    if (call_has_flag(call, "unless_locked")) {
        controls_catch_up(sandbox);
        if (sandbox_is_locked_down(sandbox))
            return error_set(&call->error, -EEXIST, "%s is locked down", sandbox->config.name);
        sandbox->is_going_free = true;
    }

    const int result = lifecycle_detach(sandbox, &call->by, &call->error);

    sandbox->is_going_free &= result == 0;
    call->reply = describe_summary(sandbox);
    return result;
}

/* Goes on past a failure, so that one sandbox that is slow to end holds up no other. */
int api_detach_all(struct call *call)
{
    CLEANUP(selection_clear) struct selection all = {0};
    int result = scope_select(call, NULL, &all);

    call->reply = json_array();
    for (size_t i = 0; i < all.count; i++, task_yield()) {
        CLEANUP(sandbox_unlockp) struct sandbox *sandbox = sandbox_lock(all.items[i]);
        const int failure = sandbox ? lifecycle_detach(sandbox, &call->by, &call->error) : 0;

        if (failure < 0)
            result = failure;
        else if (sandbox)
            json_array_append_new(call->reply, describe_summary(sandbox));
    }
    return result;
}

int api_note_gap(struct call *call)
{
    const struct api_gap *gap = call->body;

    string_set(&call->sandbox->config.docker_started, gap->docker_started);
    persist(call->sandbox);
    audit_change(call->sandbox, RECORD_GAP,
                 (struct change){
                     .enforced = &(bool){false}, .started = gap->docker_started, .why = gap->why});
    call->reply = json_object();
    return 0;
}

int api_note_refusal(struct call *call)
{
    call->reply = json_object();
    if (!call->sandbox->backend)
        return error_set(&call->error, -ENOENT, "%s is not running", call->sandbox->config.name);
    return intake_refusal(call->sandbox, call->body, &call->error);
}
