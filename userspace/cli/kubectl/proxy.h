/*
 * The API server, through one `kubectl proxy`. kubectl reads the kubeconfig and does all the
 * authentication. It ends when this process does, however that ends.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

/* For the main thread. `flags` are kubectl's own. */
int proxy_start(const struct strings *flags, int timeout_ms, struct error *error);

/* Until this, kubectl's messages are shown, and a request has time for a person to log in. */
void proxy_end_login(void);

/* Returns a descriptor. */
int proxy_connect(struct error *error);

/*
 * A GET, or with a body a POST. A refusal is -EACCES (401), -EPERM (403), -ENOENT (404), -EAGAIN
 * (429) or -EIO, with the server's message.
 */
int proxy_call(const char *path, const json_t *body, json_t **reply, struct error *error);
int proxy_explain_refusal(int status, const char *body, struct error *error);

/* Calls `take` with each item of a list, a page at a time. `path` ends in '?' or in a query. */
int proxy_list(const char *path, bool is_metadata_only, void (*take)(void *context, json_t *item),
               void *context, struct error *error);

/* For a path or a query. The caller frees it. */
char *proxy_escape(const char *text);
