#include "daemon/api/author.h"

#include <pwd.h>

#include "api/author.h"
#include "api/client.h"
#include "base/alloc.h"

#define ACCOUNT_BYTES 4096

static int read_header(struct call *call, const char *name, char **text)
{
    const char *value = evhttp_find_header(evhttp_request_get_input_headers(call->http), name);
    size_t size = 0;

    if (!value || !*value)
        return 0;
    *text = evhttp_uridecode(value, false, &size);
    return *text && strlen(*text) == size
               ? 0
               : error_set(&call->error, -EINVAL, "the header %s has a NUL byte", name);
}

static char *account_name(uid_t uid)
{
    struct passwd account, *found = NULL;
    char buffer[ACCOUNT_BYTES];

    getpwuid_r(uid, &account, buffer, sizeof(buffer), &found);
    return found ? xstrdup(found->pw_name) : NULL;
}

int call_read_author(struct call *call)
{
    struct actor *by = &call->by;

    if (evhttp_request_get_command(call->http) == EVHTTP_REQ_GET)
        return 0;
    /* Root's lockdown must not wait for a directory server. */
    by->user = by->uid == 0 ? xstrdup("root") : OFF_LOOP(account_name(by->uid));

    /* From anyone but root, these headers would pass for facts. */
    int result = by->uid == 0 ? read_header(call, API_SUDO_USER, &by->sudo_user) : 0;

    if (result == 0 && by->uid == 0)
        result = read_header(call, API_KUBERNETES_USER, &by->kubernetes_user);
    if (result == 0)
        result = read_header(call, API_BY, &by->name) ?: read_header(call, API_NOTE, &by->note);
    return result
               ?: author_check(&(struct author){by->name, by->note, by->kubernetes_user},
                               &call->error);
}
