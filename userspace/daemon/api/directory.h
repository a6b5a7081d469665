/* The requests of egressctl-docker. */
#pragma once

#include "api/directory_messages.h"
#include "daemon/api/call.h"

call_handler api_put_container, api_remove_container, api_put_listing;
