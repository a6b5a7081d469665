/* A request's body, kept back so that a rule can read it, a person see it, or a 401 repeat it. */
#pragma once

#include "workers/relay/bodies/body.h"
#include "workers/relay/gate.h"
#include "workers/relay/inflater.h"

/* Starts zeroed. */
struct hold {
    struct buffer bytes; /* as they came */
    bool is_whole;

    struct inflater *inflater;
    size_t inflated; /* of `bytes` */
    struct buffer decoded;

    unsigned tried;  /* the BODY_BIT() of each format whose reader has had its say */
    size_t next_try; /* the size at which to show the readers a start again */
    struct request_content content;
};

/* False if the relay holds too much already, for all its requests. */
bool hold_add(struct hold *hold, struct span bytes);

/* Reads it as each of these formats, into `content`. False while that needs more of it. */
bool hold_read(struct hold *hold, const struct gate_request *request, unsigned formats);

/*
 * What it is with its coding undone, at least `size` if it has as much. No data if it has none, or
 * if that would leave out a text in gzip's own header.
 */
struct span hold_decode(struct hold *hold, const struct gate_request *request, size_t size);

/* Words a refusal in the protocol of one of these formats. False if the plain one must do. */
bool hold_refuse(struct hold *hold, const struct gate_request *request, unsigned formats,
                 const struct refusal *refusal, struct own_reply *reply);

/* Gives up the bytes, and keeps `content`. */
void hold_release(struct hold *hold);
void hold_clear(struct hold *hold);
