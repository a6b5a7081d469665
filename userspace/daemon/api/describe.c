#include "daemon/api/describe.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/inet.h"
#include "base/secret_read.h"
#include "daemon/addresses.h"
#include "daemon/audit.h"
#include "daemon/intake/decisions.h"
#include "daemon/intake/intake.h"
#include "daemon/relay/proxy.h"
#include "daemon/relay/relay.h"
#include "daemon/relay/supply.h"
#include "daemon/traffic/measure.h"
#include "daemon/traffic/traffic.h"
#include "events/text.h"
#include "policy/request.h"

/* Past this many, only the rules that have decided something are listed. */
#define MAX_IDLE_RULES 1000

#define NUMBER(value) ((json_int_t)(value))

json_t *describe_deadline(uint64_t until_ns)
{
    return until_ns ? json_integer(NUMBER(clock_seconds_until(until_ns))) : NULL;
}

json_t *describe_strings(const struct strings *strings)
{
    json_t *list = json_array();

    for (size_t i = 0; i < strings->count; i++)
        json_array_append_new(list, text_to_json(strings->items[i]));
    return list;
}

json_t *describe_member(const struct sandbox *sandbox)
{
    return sandbox->config.member_uid ? json_integer(sandbox->config.member_uid) : NULL;
}

json_t *describe_request(const struct sandbox *sandbox, const struct request *request)
{
    const struct sandbox_config *config = &sandbox->config;
    const bool has_labels = config->labels.count || config->workload_labels.count;

    return json_pack("{s:s, s:s, s:s, s:s*, s:s*, s:s*, s:o*, s:s, s:s, s:o, s:I, s:o*, s:o*}",
                     "id", request->id, "sandbox", config->name, "sandbox_id", sandbox->id,
                     "container_name", config->container_name, "pod", config->pod, "namespace",
                     config->pod_namespace, "labels",
                     has_labels ? sandbox_config_describe_labels(config) : NULL, "name",
                     request->name, "rule", request->rule, "origin", text_to_json(request->origin),
                     "created", (json_int_t)request->created, "expires_in",
                     describe_deadline(request->until_ns), "member_uid", describe_member(sandbox));
}

static struct slot_counters counters_of(const struct sandbox *sandbox)
{
    return sandbox->backend ? slot_read_counters(&sandbox->slot) : sandbox->final_counters;
}

json_t *describe_summary(const struct sandbox *sandbox)
{
    const struct sandbox_config *config = &sandbox->config;
    const struct policy *policy = sandbox_policy(sandbox);
    const struct slot_counters counters = counters_of(sandbox);
    const struct traffic_sum traffic = traffic_total(sandbox);
    json_t *totals =
        json_pack("{s:I, s:I, s:I, s:I, s:I}", "allowed", NUMBER(counters.allowed), "denied",
                  NUMBER(counters.denied), "incidental", NUMBER(counters.incidental), "audited",
                  NUMBER(counters.audited), "lost", NUMBER(counters.lost));
    json_t *summary = json_pack(
        "{s:s, s:s, s:s, s:o, s:s, s:s, s:I, s:o, s:o, s:I, s:o, s:b, s:o*, s:b, s:o*}", "name",
        config->name, "id", sandbox->id, "kind", sandbox_kind_name(config->kind), "target",
        text_to_json(sandbox_config_target(config)), "mode", sandbox_mode_name(config->audit),
        "policy", policy_digest(policy), "rule_count", NUMBER(policy_rule_count(policy)), "sources",
        fields_write(sandbox_sources_fields, &config->sources), "labels",
        sandbox_config_describe_labels(config), "created", NUMBER(sandbox->created), "totals",
        totals, "ceiling", policy_has_ceiling(policy), "damage",
        sandbox->damage ? text_to_json(sandbox->damage) : NULL, "locked",
        sandbox_is_locked_down(sandbox), "lease", describe_deadline(sandbox->state.lease_end_ns));

    json_object_update_new(totals, traffic_describe_sum(&traffic));
    json_object_update_new(
        summary, json_pack("{s:o*, s:s*, s:s*, s:s*, s:s*, s:s*, s:s*}", "stopped",
                           sandbox->phase == SANDBOX_STOPPED ? json_true() : NULL, "workload",
                           config->workload, "workload_path", config->workload_path, "container",
                           config->container, "docker_socket", config->docker_socket, "docker_name",
                           config->docker_name, "docker_started", config->docker_started));
    json_object_update_new(summary, json_pack("{s:s*, s:s*, s:s*, s:o*}", "container_name",
                                              config->container_name, "pod", config->pod,
                                              "namespace", config->pod_namespace, "workload_labels",
                                              config->workload_labels.count
                                                  ? field_labels.write(&config->workload_labels)
                                                  : NULL));
    json_object_set_new(summary, "omitted_labels", json_string(config->omitted_labels));
    json_object_set_new(summary, "notice", json_string(config->notice));
    json_object_set_new(summary, "locked_by_label",
                        sandbox->state.label_locked_ns ? json_true() : NULL);
    json_object_set_new(summary, "unstarted", config->is_unstarted ? json_true() : NULL);
    json_object_set_new(summary, "image_labels", json_string(config->image_labels));
    if (config->pod_containers.count)
        json_object_set_new(summary, "pod_containers", field_labels.write(&config->pod_containers));
    json_object_set_new(summary, "podman_network", json_string(config->podman_network));
    json_object_set_new(summary, "member_uid", describe_member(sandbox));
    return summary;
}

static json_t *reasons(const struct sandbox *sandbox)
{
    const struct slot_counters counters = counters_of(sandbox);
    json_t *counts = json_object();

    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (counters.reasons[reason])
            json_object_set_new(counts, reason_name(reason),
                                json_integer(NUMBER(counters.reasons[reason])));
    return counts;
}

static json_t *rules(const struct sandbox *sandbox)
{
    const struct policy *policy = sandbox_policy(sandbox);
    CLEANUP(ids_clear) struct ids listed = {0};
    json_t *list = json_array();

    for (size_t i = 0; i < MIN(policy_rule_count(policy), MAX_IDLE_RULES); i++)
        ids_add(&listed, i);
    for (const struct rule_count *each = sandbox->rule_counts; each; each = each->hh.next) {
        const size_t rule = policy_find_rule(policy, each->rule);

        if (rule != POLICY_NO_RULE && rule >= MAX_IDLE_RULES)
            ids_add(&listed, rule);
        task_yield();
    }
    ids_sort(&listed);
    for (size_t i = 0; i < listed.count; i++, task_yield()) {
        AUTO_FREE char *text = policy_rule_text(policy, listed.items[i]);
        AUTO_FREE char *origin = policy_rule_origin(policy, listed.items[i]);

        json_array_append_new(list, json_pack("{s:s, s:s, s:I}", "rule", text, "origin", origin,
                                              "count", NUMBER(decisions_by_rule(sandbox, text))));
    }
    return list;
}

static json_t *learned(const struct sandbox *sandbox, bool in_hosts)
{
    json_t *list = json_array();

    for (const struct learned_pair *pair = sandbox->generation.learned.pairs; pair;
         pair = pair->hh.next, task_yield()) {
        const struct address *address = &pair->key.address;

        if (pair->in_hosts != in_hosts)
            continue;

        const uint64_t seconds = clock_seconds_until(addresses_expiry(sandbox, address));

        json_array_append_new(
            list, json_pack("{s:s, s:s, s:o*}", "name", pair->name->text, "address",
                            inet_format(address).text, "expires_in",
                            in_hosts ? NULL : json_integer(NUMBER(MIN(seconds, INT32_MAX)))));
    }
    return list;
}

static json_t *grants(const struct grants *all)
{
    json_t *list = json_array();

    for (size_t i = 0; i < all->count; i++) {
        const struct grant *grant = &all->items[i];
        /* One that an older release stored has no author. */
        json_t *by =
            grant->by.uid || grant->by.user ? fields_write(grantor_fields, &grant->by) : NULL;

        json_array_append_new(list, json_pack("{s:s, s:o*, s:s*, s:o*, s:s*}", "rule", grant->rule,
                                              "expires_in", describe_deadline(grant->until_ns),
                                              "request_id", grant->request_id, "by", by, "note",
                                              grant->note));
    }
    return list;
}

static uint64_t uploaded(const struct sandbox *sandbox, uint64_t meter)
{
    const struct uploads *kept = &sandbox->state.uploads;

    for (size_t i = 0; !sandbox->backend && i < kept->count; i++)
        if (kept->items[i].meter == meter)
            return kept->items[i].sent;
    return sandbox->backend ? slot_uploaded(&sandbox->slot, meter) : 0;
}

static json_t *uploads(const struct sandbox *sandbox)
{
    const struct policy *policy = sandbox_policy(sandbox);
    json_t *list = json_array();

    for (size_t i = 0; (i = policy_next_capped_rule(policy, i)) != POLICY_NO_RULE; i++) {
        const struct cap cap = policy_rule_cap(policy, i);
        const uint64_t sent = uploaded(sandbox, cap.meter);
        AUTO_FREE char *rule = policy_rule_text(policy, i);

        json_array_append_new(list, json_pack("{s:s, s:I, s:I, s:I}", "rule", rule, "limit",
                                              NUMBER(cap.limit), "sent", NUMBER(sent), "left",
                                              NUMBER(cap.limit - MIN(sent, cap.limit))));
        task_yield();
    }
    return list;
}

static const char *zone(const struct sandbox *sandbox)
{
    const uint64_t entered = sandbox->backend ? slot_zone(&sandbox->slot) : sandbox->state.zone;

    if (!entered)
        return NULL;
    return policy_zone_name(sandbox_policy(sandbox), entered)
               ?: "(one that the policy no longer has)";
}

static json_t *resolver(const struct sandbox *sandbox)
{
    const struct dns_servers servers =
        sandbox->lookups ? lookups_upstreams(sandbox->lookups) : (struct dns_servers){0};
    json_t *list = json_array(), *unusable = json_array();

    for (size_t i = 0; i < servers.count; i++) {
        const struct name_server_text server = name_server_format(&servers.list[i]);
        struct error why;

        json_array_append_new(list, json_string(server.text));
        if (name_server_check(&servers.list[i], &why) < 0)
            json_array_append_new(unusable,
                                  json_pack("{s:s, s:s}", "server", server.text, "why", why.text));
    }
    return json_pack("{s:i, s:o, s:o}", "port",
                     sandbox->lookups ? sandbox->slot.pinned->dns_port : 0, "upstreams", list,
                     "unusable", unusable);
}

static json_t *coverage(const struct sandbox *sandbox)
{
    const struct backend *backend = sandbox->backend;
    CLEANUP(strings_clear) struct strings layers = {0};
    CLEANUP(labels_clear) struct labels gaps = {0};
    json_t *list = json_array();

    if (sandbox->lookups)
        strings_add(&layers, "dns");
    if (backend) {
        backend->ops->list_layers(backend, &layers);
        backend->ops->list_gaps(backend, true, &gaps);
    }
    for (size_t i = 0; i < gaps.count; i++)
        json_array_append_new(
            list, json_pack("{s:s, s:s}", "what", gaps.items[i].key, "why", gaps.items[i].value));
    return json_pack("{s:o, s:o}", "layers", describe_strings(&layers), "not_covered", list);
}

json_t *describe_proxy(const struct sandbox *sandbox)
{
    if (!sandbox->proxy)
        return NULL;

    const bool is_for_all = sandbox->proxy->setup.proxies[PROXY_FOR_ALL].is_set;
    AUTO_FREE char *url =
        proxy_url_format(&sandbox->proxy->urls[is_for_all ? PROXY_FOR_ALL : PROXY_FOR_HTTP]);

    return text_to_json(url);
}

json_t *describe_secrets(const struct sandbox *sandbox)
{
    const struct secret_bindings *bindings = &sandbox->config.secrets;
    json_t *list = bindings->count ? json_array() : NULL;

    for (size_t i = 0; i < bindings->count; i++) {
        const struct relay_secret secret = supply_secret(sandbox, i);
        const char *unknown = sandbox->supply ? "pending" : "stopped";
        const char *state = secret.fault ? "failed" : unknown;
        AUTO_FREE char *source = secret_spec_redact(bindings->items[i].source);

        json_array_append_new(list,
                              json_pack("{s:s, s:o, s:s, s:s, s:o*, s:I}", "name", secret.name,
                                        "source", text_to_json(source), "placeholder",
                                        secret.placeholder, "state", secret.value ? "ready" : state,
                                        "fault", secret.fault ? text_to_json(secret.fault) : NULL,
                                        "asked", NUMBER(secret.state.asked)));
    }
    return list;
}

static json_t *relay(const struct sandbox *sandbox)
{
    const pid_t pid = relay_pid(sandbox);

    if (!sandbox->relay)
        return NULL;
    return json_pack("{s:o*, s:b, s:o*}", "pid", pid ? json_integer(pid) : NULL, "inspects",
                     policy_relay_needs(sandbox_policy(sandbox)).inspects, "proxy",
                     describe_proxy(sandbox));
}

json_t *describe_status(struct sandbox *sandbox)
{
    intake_drain(sandbox);

    const int failure = audit_flush();
    json_t *traffic = traffic_describe(sandbox), *status = describe_summary(sandbox);

    json_object_set_new(status, "traffic", traffic);
    json_object_set_new(status, "reasons", reasons(sandbox));
    json_object_update_new(status, coverage(sandbox));
    json_object_update_new(status, json_pack("{s:o*, s:o*}", "relay", relay(sandbox), "secrets",
                                             describe_secrets(sandbox)));
    json_object_update_new(
        status, json_pack("{s:o, s:o, s:o, s:o, s:s*, s:o, s:o, s:s*}", "resolver",
                          resolver(sandbox), "rules", rules(sandbox), "learned",
                          learned(sandbox, false), "hosts", learned(sandbox, true), "zone",
                          zone(sandbox), "grants", grants(&sandbox->state.grants), "uploads",
                          uploads(sandbox), "events_error", failure ? strerror(-failure) : NULL));
    return status;
}
