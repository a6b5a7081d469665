/* The handlers of grants, leases, lockdowns and requests. */
#pragma once

#include "daemon/api/call.h"

call_handler api_grant, api_revoke, api_renew, api_lockdown, api_lockdown_labelled, api_unlock,
    api_unlock_labelled, api_list_requests, api_approve, api_reject;
