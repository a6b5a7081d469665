/* What HTTP's header fields mean to the relay, in any version. Names come in any case. */
#pragma once

#include "workers/relay/gate.h"

#define HEAD_MAX_BYTES (128 * 1024) /* of a request's or a reply's line and fields, or trailers */
#define HEAD_MAX_FIELDS 1000

/*
 * Whether a server may take `name` for `known`, which is as long and in lower case. CGI and its
 * heirs turn '-' into '_', and PHP also '.', so they cannot tell those apart.
 */
bool fields_is_spelling(const char *known, const char *name, size_t length);

bool fields_overrides_method(const char *name, size_t length);

#define WHY_NO_TRAILERS                                                                            \
    "it has trailers, which are refused where a host has a secret or a request is held"

/* Sets `has_override` or `has_path_override` if the field asks for another method or path. */
void fields_note_override(struct gate_request *request, const char *name, size_t length);

/* Whether a request's trailers may have it: some servers merge them into the head, once judged. */
bool fields_may_trail(const char *name, size_t length);

/*
 * Reads HOST[:PORT] into a name as struct site has it, or an address with no brackets. Leaves
 * `port` alone if there is none. False if it is malformed.
 */
bool fields_parse_authority(const char *text, size_t length, char host[NAME_SIZE], uint16_t *port);
