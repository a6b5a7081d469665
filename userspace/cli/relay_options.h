/* The options that configure a sandbox's relay: its authority, its signing key, and a company's
 * proxy. */
#pragma once

#include "model/config.h"

/* The paths that the options gave, or NULL. */
struct relay_files {
    const char *ca_cert, *ca_key, *upstream_ca, *sign_key;
};

/* Each returns 0, or a negative errno and a message that has no password. */

/* Takes the password out of `argument`, where ps, sudo's log and the sandbox's init would show it.
 */
int relay_options_take_proxy(struct relay_config *relay, char *argument, struct error *error);

int relay_options_read(const struct relay_files *files, struct relay_config *relay,
                       struct error *error);

/* Fills in what no option gave from the caller's HTTPS_PROXY and its kin. */
void relay_options_inherit(struct relay_config *relay, const struct strings *environment,
                           bool is_quiet);

/* Lists the proxies that those variables name and the relay does not use. The last does this too.
 */
void relay_options_note_others(struct relay_config *relay, const struct strings *environment,
                               bool is_quiet);

/* The URLs of the proxies that a sandbox with this relay uses, that of daemon.conf included. */
struct strings relay_options_proxies(const struct relay_config *relay);
