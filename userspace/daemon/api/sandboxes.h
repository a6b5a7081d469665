/* The handlers that start, show, change and end sandboxes. */
#pragma once

#include "daemon/api/call.h"

call_handler api_list, api_show, api_traffic, api_attach, api_resume, api_reload, api_authority,
    api_put_secrets, api_relabel, api_move, api_detach, api_detach_all, api_note_gap,
    api_note_refusal;
