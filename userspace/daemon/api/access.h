/* What a caller may ask and is shown. To a member, another's sandbox does not exist. */
#pragma once

#include "daemon/api/routes.h"

/* For a task. Whether the caller may use the route now, with a body of this size. */
int access_check(const struct route *route, struct call *call, size_t body_bytes);

/* For a task. The sandbox that the call's `name` means to its caller. */
int access_find_sandbox(struct call *call, struct sandbox **found);

/* Takes the paths that members have named out of a reply to root, who must never open them. */
void access_hide_sources(struct call *call);
