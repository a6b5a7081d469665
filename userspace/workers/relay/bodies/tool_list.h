/* Takes the tools that may not be called out of an MCP server's replies. */
#pragma once

#include "workers/relay/head.h"
#include "workers/relay/stage.h"

typedef bool tool_test(const char *tool, void *context);

/*
 * For the reply with this head, or NULL if it can list no tool. `request_method` is the HTTP
 * method, and `calls_tool` says that the request was a tools/call.
 */
struct stage *tool_list_open(const char *request_method, bool calls_tool, const struct head *reply,
                             tool_test *is_shown, void *context);
