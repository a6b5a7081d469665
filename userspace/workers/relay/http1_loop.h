/* Runs an HTTP/1 session from the loop, and takes its requests to their server. */
#pragma once

#include "workers/relay/http1_session.h"

/* Takes the streams. `server` may be NULL. */
struct http1_session *http1_loop_start(struct stream *client, struct stream *server,
                                       const struct site *site, http1_route *route);

/* Moves what can be moved, and frees a session that is over. Ends every call from the loop. */
void http1_loop_run(void *context);

/* Names the site of the next request. False if that is another, whose server is yet to be dialled.
 */
bool http1_loop_aim(struct http1_session *session, const char *name, uint16_t port);

/* Has the request judged at `session->site`, and sends it or answers it. */
void http1_loop_admit(struct http1_session *session);
