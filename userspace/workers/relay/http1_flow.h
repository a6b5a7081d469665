/*
 * The two directions of an HTTP/1 session. Each function takes one step, and returns how much work
 * that was, in bytes, or 0 if it has to wait. Either may end the session.
 */
#pragma once

#include "workers/relay/http1_session.h"

#define HTTP1_STEP 256 /* the work of a step, beside its bytes */

size_t http1_step_up(struct http1_session *session);
size_t http1_step_down(struct http1_session *session);

/* Goes on with the reply whose head has been read. */
void http1_take_final_reply(struct http1_session *session);
