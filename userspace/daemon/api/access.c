#include "daemon/api/access.h"

#include "api/member.h"
#include "daemon/members/ceiling.h"
#include "daemon/members/quota.h"

/* Room for a member's longest rule. A handler reads such a body on the loop. */
#define MAX_CONTROL_BYTES (32 << 10)

int access_check(const struct route *route, struct call *call, size_t body_bytes)
{
    if (call->by.uid == 0)
        return 0;
    if (body_bytes > MAX_CONTROL_BYTES && !route->takes_policy && route->members != MEMBERS_STORE)
        return error_set(&call->error, -EDQUOT,
                         "a member's body for this request may have %d bytes", MAX_CONTROL_BYTES);
    switch (route->members) {
    case MEMBERS_READ:
    case MEMBERS_STREAM:
    case MEMBERS_RESTRICT:
        return 0;
    case MEMBERS_STORE:
        return quota_spend(call->by.uid, body_bytes, &call->error);
    case MEMBERS_WIDEN:
        return host_ceiling_check(&call->error)
                   ?: quota_spend(call->by.uid, body_bytes, &call->error);
    case MEMBERS_NEVER:
        return error_set(&call->error, -EPERM,
                         "only root may do this; a member gets a sandbox from 'egressctl run'");
    case MEMBERS_UNDECIDED:
        break;
    }
    return error_set(&call->error, -EIO, "the table of routes does not say if members may do this");
}

static const struct sandbox *find_members_namesake(const char *name)
{
    for (const struct sandbox *each = sandboxes_first(); each; each = each->next)
        if (each->config.member_uid && string_equal(each->config.name, name))
            return each;
    return NULL;
}

int access_find_sandbox(struct call *call, struct sandbox **found)
{
    int result = sandboxes_resolve(call->name, call->by.uid, found, &call->error);

    if (result == 0 && !*found && strchr(call->name, '@')) {
        AUTO_FREE char *numeric = OFF_LOOP(member_numeric_name(call->name));

        result = sandboxes_resolve(numeric, call->by.uid, found, &call->error);
    }
    if (result < 0 || *found)
        return result;

    const struct sandbox *namesake = call->by.uid ? NULL : find_members_namesake(call->name);

    if (namesake)
        error_set(&call->error, 0,
                  "no sandbox of root's is named '%s'; a member's is NAME@USER, such as '%s@%u'",
                  call->name, call->name, namesake->config.member_uid);
    else
        error_set(&call->error, 0, "no sandbox is named '%s'; 'egressctl list' shows them",
                  call->name);
    return -ENOENT;
}

static void hide_sources(json_t *sandbox)
{
    if (json_object_get(sandbox, "member_uid") && json_object_get(sandbox, "sources"))
        json_object_set_new(
            sandbox, "sources",
            fields_write(sandbox_sources_fields, &(struct sandbox_sources){.is_text = true}));
}

void access_hide_sources(struct call *call)
{
    json_t *item;
    size_t index;

    if (call->by.uid != 0)
        return;
    hide_sources(call->reply);
    json_array_foreach(call->reply, index, item)
        hide_sources(item);
}
