#include "daemon/api/scope.h"

#include "api/member.h"
#include "model/name_search.h"

int scope_read(struct call *call, struct event_filter *filter)
{
    const char *word = evhttp_find_header(&call->query, "sandbox");

    filter->member_uid = call->by.uid;
    if (word && !*word)
        return error_set(&call->error, -EINVAL, "'sandbox' must be a name or an id");
    if (word)
        filter->sandbox = OFF_LOOP(member_numeric_name(word));
    for (const struct evkeyval *pair = call->query.tqh_first; pair; pair = pair->next.tqe_next)
        if (strcmp(pair->key, "label") == 0 &&
            sandbox_label_parse(&filter->labels, pair->value, &call->error) < 0)
            return -EINVAL;
    if (!word)
        return 0;

    struct sandbox *meant;
    const int result = sandboxes_resolve(filter->sandbox, call->by.uid, &meant, &call->error);

    filter->ignores_container_names =
        meant && name_rank_of(&meant->config, meant->id, filter->sandbox, call->by.uid) >
                     NAME_RANK_CONTAINER_NAME;
    return result;
}

static bool is_selected(const struct event_filter *filter, const struct sandbox *sandbox)
{
    const struct sandbox_config *config = &sandbox->config;
    const enum name_rank least =
        filter->ignores_container_names ? NAME_RANK_WORKLOAD : NAME_RANK_CONTAINER_NAME;

    return sandbox_config_is_seen_by(config, filter->member_uid) &&
           sandbox_config_has_labels(config, &filter->labels) &&
           (!filter->sandbox ||
            name_rank_of(config, sandbox->id, filter->sandbox, filter->member_uid) >= least);
}

int scope_select(struct call *call, const struct labels *labels, struct selection *chosen)
{
    CLEANUP(event_filter_clear) struct event_filter filter = {0};
    const int result = scope_read(call, &filter);

    if (result < 0)
        return result;
    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next)
        if (is_selected(&filter, sandbox) &&
            (!labels || sandbox_config_has_labels(&sandbox->config, labels)))
            selection_add(chosen, sandbox);
    return 0;
}
