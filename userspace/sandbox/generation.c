#include "sandbox/generation.h"

#include "sandbox/controls/grants.h"
#include "sandbox/intake/intake.h"
#include "sandbox/maps/addresses.h"
#include "sandbox/state.h"

int generation_prepare(struct sandbox *sandbox, const char *packed, struct generation *next,
                       struct error *error)
{
    struct sandboxes *all = sandbox->all;

    *next = (struct generation){
        .sandbox = sandbox,
        .learned = {.tables = &all->tables, .generation = kernel_new_id(&all->kernel)},
    };

    int result = ruleset_acquire(&all->tables, packed, &next->ruleset, error);
    if (result < 0)
        return result;

    for (const struct learned_address *entry = sandbox->learned.addresses; entry;
         entry = entry->hh.next) {
        const struct learned_times times = learned_times(&sandbox->learned, entry);

        for (size_t i = 0; i < entry->pair_count && result == 0; i++)
            result = addresses_admit(sandbox, next->ruleset->policy, &next->learned,
                                     entry->pairs[i].name->text, &entry->address, times);
    }
    return result < 0 ? error_errno(error, result, "cannot write the learned addresses") : 0;
}

void generation_commit(struct generation *next)
{
    struct sandbox *sandbox = next->sandbox;
    const struct generation old = {sandbox, sandbox->ruleset, sandbox->learned};
    const union view view = {
        .generation = next->learned.generation,
        .table = next->ruleset->table,
        .audit = sandbox->spec.audit,
    };

    /* First, since it reports what is pending under the old policy. */
    if (sandbox->network.lookups)
        lookups_set_policy(sandbox->network.lookups, next->ruleset->policy, sandbox->spec.audit);
    sandbox->ruleset = next->ruleset;
    sandbox->learned = next->learned;

    /* Never cleared, so that a sandbox whose state is lost stays closed. */
    if (sandbox->spec.owner)
        sandbox->slot->inbound_closed = true;
    __atomic_store_n(&sandbox->slot->view.word, view.word, __ATOMIC_SEQ_CST);
    *next = old;
}

void generation_clear(struct generation *generation)
{
    if (!generation->sandbox)
        return;
    learned_clear(&generation->learned);
    state_release_policy(generation->ruleset);
    ruleset_release(&generation->sandbox->all->tables, TAKE_PTR(generation->ruleset));
}

int generation_swap(struct sandbox *sandbox, const json_t *changes, const char *packed,
                    struct generation *old, struct error *error)
{
    /* What the old policy decided is logged under its digest. That can add to the spec. */
    intake_drain(sandbox);

    CLEANUP(sandbox_spec_clear) struct sandbox_spec spec = {0};
    AUTO_JSON json_t *json = json_copy(sandbox->spec.json);

    json_object_update(json, (json_t *)changes);

    AUTO_FREE char *whole = grants_pack(packed, json);
    int result = sandbox_spec_parse(json, &spec, error);

    if (result == 0)
        result = generation_prepare(sandbox, whole, old, error);
    if (result == 0)
        result = state_save(sandbox, &spec, old->ruleset, whole, error);
    if (result < 0)
        return result;

    sandbox_spec_clear(&sandbox->spec);
    sandbox->spec = TAKE(spec, (struct sandbox_spec){0});
    generation_commit(old);
    if (controls_are_in_use(sandbox))
        controls_wake(sandbox);
    return 0;
}
