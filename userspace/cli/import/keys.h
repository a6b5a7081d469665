/* The keys that a part of another tool's file may have. Any other could be a restriction. */
#pragma once

#include "cli/import/import.h"

enum key_type {
    KEY_IGNORED,   /* it narrows nothing, whatever its value */
    KEY_RESTRICTS, /* unless it is off or empty, in a way that a policy cannot express */
    KEY_TEXT,
    KEY_BOOLEAN,
    KEY_LIST,
    KEY_MAPPING,
    KEY_CHECKED_LATER, /* it has several forms, which its reader tells apart */
};

/* A list of these ends in one with no name. A null value passes for any type. */
struct key {
    const char *name;
    enum key_type type;
};

/*
 * For settings that bear on every rule. A key that is unknown, restricts or has the wrong type is
 * reported, and turns every `allow` into a comment. `section` may be absent.
 */
void keys_check_section(struct import *import, const char *name, const json_t *section,
                        const struct key *known);

/* For a part of one rule. Reports such a key and returns false, and the caller leaves it out. */
bool keys_check_item(struct import *import, enum import_verb verb, const json_t *item,
                     const struct key *known);
