/* Git's framing over HTTP (gitprotocol-common, gitprotocol-http), for a fetch and a push. */
#pragma once

#include "workers/relay/bodies/body.h"

#define GIT_PACKET_MAX 65520 /* with the four digits of its length */

/* Borrowed bytes, with no NUL after them. */
struct git_text {
    const char *at;
    size_t size;
};

enum git_packet {
    GIT_LINE,
    GIT_FLUSH,
    GIT_DELIMITER,
    GIT_SHORT, /* the input ends before the packet does */
    GIT_BAD,
};

/* Takes a packet off the front of `input`. A line keeps its line feed. */
enum git_packet git_packet_take(struct git_text *input, struct git_text *line);
void git_packet_put(struct buffer *out, const char *prefix, const char *data, size_t size);

/* Each of these shortens `text` only if it returns true. */
bool git_text_skip(struct git_text *text, const char *prefix);
bool git_text_chomp(struct git_text *text);
/* A SHA-1 or SHA-256 object id. */
bool git_text_take_id(struct git_text *text, struct git_text *id);

bool git_text_is(struct git_text text, const char *other);
bool git_text_is_id(struct git_text text);
bool git_text_has_control(struct git_text text);

/* Whether it has one Content-Type, which is `type` to the letter. */
bool git_has_type(const struct body *body, const char *type);

/* NULL if it is a POST with no query that `has_type`, or else the fault. */
const char *git_request_fault(const struct body *body, bool has_type);
