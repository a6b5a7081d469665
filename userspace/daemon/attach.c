#include "daemon/attach.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/audit.h"
#include "daemon/lifecycle.h"
#include "daemon/members/bounds.h"
#include "daemon/plan.h"
#include "daemon/relay/authority.h"
#include "daemon/relay/bindings.h"
#include "daemon/relay/proxy.h"
#include "model/workload.h"

void attached_clear(struct attached *attached)
{
    strings_clear(&attached->warnings);
    sandbox_unlockp(&attached->sandbox);
}

/* Returns the workload's sandbox, locked, having noticed if its cgroup is gone; or NULL. */
static struct sandbox *lock_last(const char *workload)
{
    for (struct sandbox *last; (last = sandboxes_find_workload(workload));) {
        if (!sandbox_lock(last))
            continue;
        lifecycle_tend(last);
        if (last->phase != SANDBOX_ENDED)
            return last;
        sandbox_unlock(last);
    }
    return NULL;
}

static int refuse_running(const struct sandbox *last, struct error *error)
{
    return error_set(error, -EEXIST, "%s is already in the sandbox %s", last->config.workload,
                     last->config.name);
}

static int inherit(struct plan *plan, struct error *error)
{
    const struct sandbox *last = plan->last;

    if (last->phase != SANDBOX_STOPPED)
        return refuse_running(last, error);
    plan->keeps_rules = workload_keeps_rules(&plan->state, &last->state);
    if (plan->keeps_rules) {
        CLEANUP(policies_releasep) struct shared_policy *offered = TAKE_PTR(plan->policy);
        const int result =
            policies_acquire(&(struct policy_recipe){.rules_of = last->policy->policy,
                                                     .ceiling_of = offered->policy},
                             &plan->policy, error);

        if (result < 0)
            return result;
    }
    /* The workload may have been made to trust it. */
    if (!plan->config.relay.ca_cert && !authority_is_installed_for(&plan->config)) {
        string_set(&plan->config.relay.ca_cert, last->config.relay.ca_cert);
        string_set(&plan->config.relay.ca_key, last->config.relay.ca_key);
    }
    workload_inherit(&plan->config, &plan->state, &last->config, &last->state);
    return 0;
}

static int bind_secrets(struct plan *plan, const struct api_secrets *values,
                        struct strings *warnings, struct error *error)
{
    plan->supply = supply_new();
    return bindings_make(&plan->config, plan->last ? &plan->last->config : NULL,
                         plan->policy->policy, values, plan->supply, warnings, error)
               ?: bindings_fit_policy(&plan->config, &plan->policy, error);
}

static int acquire_policy(const struct api_attach *request, struct shared_policy **policy,
                          struct error *error)
{
    CLEANUP(bounds_clear) struct bounds bounds = {0};
    const int result = bounds_for_attach(request, &bounds, error);
    const struct policy_recipe recipe = {.given = &request->policy, .bounds = bounds.policy};

    return result < 0 ? result : policies_acquire(&recipe, policy, error);
}

int attach_sandbox(struct tables *tables, const struct api_attach *request, const struct actor *by,
                   struct attached *attached, struct error *error)
{
    CLEANUP(plan_clear)
    struct plan plan = {
        .config = sandbox_config_copy(&request->config), .tables = tables, .by = by};
    int result = sandbox_config_check(&plan.config, error);

    if (result >= 0)
        result = acquire_policy(request, &plan.policy, error);
    if (result >= 0)
        result = bindings_check(request, plan.policy->policy, error);
    if (result < 0)
        return result;
    /* A path that this mount namespace lacks would pass for a removal at the first stop. */
    if (plan.config.workload_path && OFF_LOOP(access(plan.config.workload_path, F_OK)) < 0)
        string_set(&plan.config.workload_path, NULL);
    plan.config.sources.is_text |= !request->policy.packed;
    plan.state = OFF_LOOP(
        workload_first_state(&plan.config, request->policy.packed ?: request->policy.text ?: ""));

    CLEANUP(sandbox_unlockp) struct sandbox *last = plan.last = lock_last(plan.config.workload);
    if (last && plan.config.is_unstarted)
        return refuse_running(last, error);
    result = last ? inherit(&plan, error) : 0;
    if (result == 0)
        result = bind_secrets(&plan, &request->values, &attached->warnings, error)
 ?: proxy_choose(&plan.config, &attached->warnings, error)
                     ?: authority_provide(&plan.config, plan.policy->policy, error);
    if (result < 0)
        return result;
    if (plan.config.is_unstarted)
        return plan_keep_for_first_start(&plan, attached, error);
    prefetch_look_up(&plan.prefetch, &plan.config, plan.policy->policy, by ? (pid_t)by->pid : 0,
                     &attached->warnings);
    return plan_carry_out(&plan, attached, error);
}

static void replace(char **place, const char *text)
{
    if (text)
        string_set(place, text);
}

void attach_relabel(struct sandbox_config *config, const struct api_relabel *identity)
{
    string_set(&config->container_name, identity->container_name);
    labels_clear(&config->workload_labels);
    config->workload_labels = labels_copy(&identity->workload_labels);
    string_set(&config->omitted_labels, identity->omitted_labels);
    string_set(&config->image_labels, identity->image_labels);
    labels_clear(&config->pod_containers);
    config->pod_containers = labels_copy(&identity->pod_containers);
}

int attach_again(struct sandbox *last, const struct api_resume *request, struct attached *attached,
                 struct error *error)
{
    lifecycle_tend(last);
    if (last->phase == SANDBOX_ENDED || !last->config.workload)
        return error_set(error, -ENOENT, "%s has no workload to resume", last->config.name);
    if (last->phase != SANDBOX_STOPPED)
        return refuse_running(last, error);

    CLEANUP(plan_clear)
    struct plan plan = {.config = sandbox_config_copy(&last->config),
                        .state = sandbox_state_copy(&last->state),
                        .policy = policies_hold(last->policy),
                        .tables = last->slot.tables,
                        .last = last,
                        .keeps_rules = true,
                        .must_hold = true};
    const uint64_t gap_ms = request->gap_ms, asked_ns = clock_ns(CLOCK_MONOTONIC);

    plan.config.is_unstarted = false;
    string_set(&plan.config.cgroup, request->cgroup);
    string_set(&plan.config.netns, request->netns);
    plan.config.hosts = hosts_copy(&request->hosts);
    replace(&plan.config.workload, request->workload);
    replace(&plan.config.container, request->container);
    replace(&plan.config.docker_name, request->docker_name);
    replace(&plan.config.docker_started, request->docker_started);
    if (request->identity.container_name)
        attach_relabel(&plan.config, &request->identity);

    int result = sandbox_config_check(&plan.config, error);
    if (result == 0)
        result = plan_carry_out(&plan, attached, error);
    if (result == 0 && request->docker_started)
        audit_change(
            attached->sandbox, RECORD_GAP,
            (struct change){.enforced = &(bool){true},
                            .started = request->docker_started,
                            .gap_ms = &(uint64_t){gap_ms + (clock_ns(CLOCK_MONOTONIC) - asked_ns) /
                                                               NS_PER_MS}});
    return result;
}
