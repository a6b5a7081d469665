/*
 * Squid's first match wins, and a policy's `deny` always does. So a denied host becomes a rule only
 * where its own line or a later one allows it.
 */
#pragma once

#include "cli/import/import.h"

/* Starts zeroed. Lines are numbered from 1. */
struct squid_denials {
    struct squid_denial {
        const json_t *acl;
        char *ports;
        size_t line;
    } * all;
    size_t count;

    /* Each of these gives the last line that allows... */
    json_t *allowed;     /* ...this name, or with a leading dot this domain */
    json_t *within;      /* ...anything in this domain, itself included */
    size_t last_general; /* ...`*` or an address, either of which may be any host */
    size_t last;         /* ...anything */
};

void squid_denials_hold(struct squid_denials *denials, const json_t *acl, const char *ports,
                        size_t line);
void squid_denials_note_allow(struct squid_denials *denials, const char *host, size_t line);

/* Adds the denials that matter. */
void squid_denials_import(const struct squid_denials *denials, struct import *import);
void squid_denials_clear(struct squid_denials *denials);

/* Whether a value is a plain name or a domain, and so not an address or a pattern. */
bool squid_is_name(const char *host);
