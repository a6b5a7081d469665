#include "daemon/reload.h"

#include "base/alloc.h"
#include "daemon/audit.h"
#include "daemon/controls/controls.h"
#include "daemon/intake/decisions.h"
#include "daemon/intake/under_grant.h"
#include "daemon/members/bounds.h"
#include "daemon/members/refit.h"
#include "daemon/persist.h"
#include "daemon/relay/authority.h"
#include "daemon/relay/bindings.h"
#include "daemon/relay/relay.h"
#include "daemon/swap.h"
#include "policy/request.h"

static bool has_rules(const struct api_reload *request)
{
    return request->policy.text || request->policy.packed;
}

static int check(const struct sandbox *sandbox, const struct api_reload *request,
                 struct error *error)
{
    if (request->mode && strcmp(request->mode, sandbox_mode_name(true)) != 0 &&
        strcmp(request->mode, sandbox_mode_name(false)) != 0)
        return error_set(error, -EINVAL, "'mode' must be enforce or audit");
    if (!has_rules(request) && (request->policy.ceiling || request->replaces_ceiling))
        return error_set(error, -EINVAL, "a ceiling is replaced together with a policy");
    if (request->keeps_rules && !request->replaces_ceiling)
        return error_set(error, -EINVAL, "'keep_rules' needs 'replace_ceiling'");
    if ((!has_rules(request) || request->keeps_rules) && sandbox->damage)
        return error_set(error, -EINVAL, "%s has lost its policy; reload it with --policy",
                         sandbox->config.name);
    if ((sandbox->state.has_ceiling || sandbox->config.sources.ceilings.count) && sandbox->damage &&
        !policy_has_ceiling(sandbox->policy->policy) && !request->replaces_ceiling)
        return error_set(error, -EPERM, "%s has lost its ceiling too, so it needs that again",
                         sandbox->config.name);
    return 0;
}

static struct sandbox_sources sources_after(const struct sandbox *sandbox,
                                            const struct api_reload *request)
{
    struct sandbox_sources sources = request->sources;

    sources.is_text |= !request->policy.packed;
    if (!request->replaces_ceiling)
        sources.ceilings = sandbox->config.sources.ceilings;
    return sources;
}

/* The pod does not trust this one, so the names that are now inspected close. */
static int provide_late_authority(struct sandbox *sandbox, const struct policy *policy,
                                  struct error *error)
{
    if (!authority_is_agents(&sandbox->config) || sandbox->config.relay.ca_cert ||
        !policy_relay_needs(policy).decrypts)
        return 0;

    const int result = authority_make(&sandbox->config.relay, error);

    relay_send_setup(sandbox);
    return result;
}

static int apply(struct sandbox *held, struct shared_policy *shared,
                 const struct api_reload *request, const struct actor *by, int *cut,
                 struct error *error)
{
    const bool is_archived = audit_archive(shared, held->config.member_uid);
    CLEANUP(sandbox_unlockp) struct sandbox *sandbox = sandbox_lock(held);

    if (!sandbox)
        return error_set(error, -ESTALE, "%s has ended meanwhile", held->config.name);
    controls_catch_up(sandbox);

    AUTO_FREE char *previous = xstrdup(policy_digest(sandbox->policy->policy));
    const struct sandbox_sources sources = sources_after(sandbox, request);
    const bool audit = string_equal(request->mode, sandbox_mode_name(true));
    struct swap swap = {.policy = has_rules(request) ? shared : NULL,
                        .sources = &sources,
                        .audit = request->mode ? &audit : NULL};
    const int result =
        provide_late_authority(sandbox, shared->policy, error) ?: swap_apply(sandbox, &swap, error);

    if (result < 0)
        return result;
    audit_policy_change(sandbox, RECORD_RELOAD,
                        (struct change){.by = by, .previous_policy = previous}, is_archived);
    *cut = decisions_cut_connections(sandbox, swap.applied_ns);
    swap_finish(sandbox, &swap);
    if (sandbox->state.grants.count)
        under_grant_report_again(sandbox);
    return 0;
}

static int keep_rules(const struct shared_policy *old, struct shared_policy **new,
                      struct error *error)
{
    CLEANUP(policies_releasep) struct shared_policy *offered = TAKE_PTR(*new);

    return policies_acquire(
        &(struct policy_recipe){.rules_of = old->policy, .ceiling_of = offered->policy}, new,
        error);
}

static int reload_alone(struct sandbox *sandbox, const struct api_reload *request,
                        const struct actor *by, struct reloaded *reloaded, struct error *error)
{
    CLEANUP(policies_releasep) struct shared_policy *old = policies_hold(sandbox->policy);
    CLEANUP(policies_releasep) struct shared_policy *new = NULL;
    CLEANUP(bounds_clear) struct bounds bounds = {0};
    int result =
        check(sandbox, request, error) ?: bounds_for_reload(sandbox, request, &bounds, error);
    const struct policy_recipe recipe = {.given = &request->policy,
                                         .ceiling_of =
                                             request->replaces_ceiling ? NULL : old->policy,
                                         .bounds = bounds.policy};

    if (result == 0 && has_rules(request))
        result = policies_acquire(&recipe, &new, error)
                     ?: (request->keeps_rules ? keep_rules(old, &new, error) : 0)
                     ?: bindings_fit_policy(&sandbox->config, &new, error);
    if (result < 0)
        return result;
    new = new ?: policies_hold(old);
    result = apply(sandbox, new, request, by, &reloaded->cut, error);
    if (result == 0)
        reloaded->difference = OFF_LOOP(policy_difference(old->policy, new->policy));
    return result;
}

int reload_policy(struct sandbox *sandbox, const struct api_reload *request, const struct actor *by,
                  struct reloaded *reloaded, struct error *error)
{
    /* One at a time, so that each keeps the ceiling that the one before it left. */
    task_lock(&sandbox->reloading);

    const int result = reload_alone(sandbox, request, by, reloaded, error);
    task_unlock(&sandbox->reloading);
    if (sandbox->config.member_uid)
        refit_soon();
    return result;
}

int reload_namespace(struct sandbox *sandbox, const struct api_move *request, struct error *error)
{
    struct backend *backend = sandbox->backend;

    if (!backend || !backend->ops->move || sandbox->slot.pinned->host_network ||
        *request->netns != '/')
        return error_set(
            error, -EINVAL,
            "only a running sandbox with a network of its own can be moved, to an absolute path");

    AUTO_FREE char *other = TAKE(sandbox->config.netns, xstrdup(request->netns));
    const int result = backend->ops->move(backend, error);

    if (result < 0) {
        other = TAKE(sandbox->config.netns, other);
        return result;
    }
    labels_clear(&sandbox->config.labels);
    sandbox->config.labels = labels_copy(&request->labels);
    persist(sandbox);
    return 0;
}
