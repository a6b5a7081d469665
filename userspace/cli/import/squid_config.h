/* Reads squid.conf, with the files that it includes or quotes. */
#pragma once

#include "cli/import/import.h"

struct squid_config {
    json_t *acls;   /* from a name in lower case to {"type", "values"} */
    json_t *access; /* each http_access line as an array of its words, from "allow" or "deny" */
};

/* An ACL whose file cannot be read gets the type "unreadable". The caller clears `config`. */
int squid_config_read(struct import *import, struct squid_config *config, struct error *error);
void squid_config_clear(struct squid_config *config);

const json_t *squid_config_acl(const struct squid_config *config, const char *name);

#define SQUID_TOO_MANY "its lines use long ACLs too many times for a file of this size"

/* A value of an ACL. NULL past the last, or once so many were read that the input is refused. */
const char *squid_acl_value(struct import *import, const json_t *acl, size_t index);

/* The caller frees it. */
char *squid_lower_case(const char *name);
