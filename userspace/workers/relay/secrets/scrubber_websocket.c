/*
 * Scrubs each message of a WebSocket (RFC 6455) as one body.
 *
 * A frame's header gives its length before its end is known. The last frame of a message holds
 * nothing back, so its length is known too. Any other is cut into one frame for each piece that the
 * scrubber releases. That way a ping never waits behind held bytes.
 */
#include "workers/relay/secrets/scrubber.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/buffer.h"

enum {
    FRAME_FINAL = 0x80,
    FRAME_RESERVED = 0x70,
    FRAME_CONTROL = 0x08,
    FRAME_OPCODE = 0x0f,
    FRAME_MASKED = 0x80, /* in the second byte */
};

enum opcode {
    OPCODE_CONTINUATION,
    OPCODE_TEXT,
    OPCODE_BINARY
};

#define MAX_SHORT_LENGTH 125 /* and of a control frame */
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127
#define MAX_HEADER 10

struct websocket {
    struct stage stage;
    struct stage *scrubber;
    size_t held; /* by it */

    bool is_in_message;
    enum opcode opcode; /* for the next data frame that goes out */

    uint8_t header[MAX_HEADER];
    size_t header_size;
    uint64_t remaining; /* of the payload, once the header is whole */
    char control[MAX_SHORT_LENGTH];
    size_t control_size;

    /* The output is the first `unchanged` bytes of `input`, until it differs and is in `copy`. */
    struct span input;
    size_t unchanged;
    struct buffer copy;
};

static void emit(struct websocket *ws, const void *data, size_t size)
{
    if (!size)
        return;
    if (!buffer_size(&ws->copy)) {
        const char *next = ws->input.data + ws->unchanged;

        if (size <= ws->input.size - ws->unchanged && (data == next || !memcmp(data, next, size))) {
            ws->unchanged += size;
            return;
        }
        buffer_append(&ws->copy, ws->input.data, ws->unchanged);
    }
    buffer_append(&ws->copy, data, size);
}

static void emit_header(struct websocket *ws, uint8_t first, uint64_t length)
{
    uint8_t header[MAX_HEADER] = {first, (uint8_t)length};
    size_t size = 2;

    if (length > MAX_SHORT_LENGTH) {
        header[1] = length > UINT16_MAX ? LENGTH_IN_8_BYTES : LENGTH_IN_2_BYTES;
        size += length > UINT16_MAX ? 8 : 2;
    }
    for (size_t i = size; i > 2; i--, length >>= 8)
        header[i - 1] = (uint8_t)length;
    emit(ws, header, size);
}

static bool is_header_whole(const struct websocket *ws)
{
    const uint8_t length = ws->header[1];

    return ws->header_size == (length == LENGTH_IN_8_BYTES   ? 10
                               : length == LENGTH_IN_2_BYTES ? 4
                                                             : 2);
}

static const char *start_frame(struct websocket *ws)
{
    const enum opcode opcode = ws->header[0] & FRAME_OPCODE;
    const bool is_final = ws->header[0] & FRAME_FINAL;

    ws->remaining = ws->header_size == 2 ? ws->header[1] : 0;
    for (size_t i = 2; i < ws->header_size; i++)
        ws->remaining = ws->remaining << 8 | ws->header[i];
    if (ws->header[0] & FRAME_RESERVED || ws->header[1] & FRAME_MASKED)
        return "a WebSocket frame is compressed or masked, so it cannot be searched for secrets";
    if (ws->header[0] & FRAME_CONTROL)
        return is_final && ws->remaining <= MAX_SHORT_LENGTH
                   ? NULL
                   : "a WebSocket control frame is too long or fragmented";
    if (opcode > OPCODE_BINARY || ws->is_in_message != (opcode == OPCODE_CONTINUATION) ||
        ws->remaining > INT64_MAX)
        return "a WebSocket frame is malformed or out of order";

    if (!ws->is_in_message)
        ws->opcode = opcode;
    ws->is_in_message = !is_final;
    if (is_final)
        emit_header(ws, FRAME_FINAL | ws->opcode, ws->held + ws->remaining);
    return NULL;
}

static void pass_control(struct websocket *ws, struct span piece)
{
    memcpy(ws->control + ws->control_size, piece.data, piece.size);
    ws->control_size += piece.size;
    if (ws->remaining)
        return;
    scrubber_scrub(ws->control, ws->control_size);
    emit_header(ws, ws->header[0], ws->control_size);
    emit(ws, ws->control, TAKE(ws->control_size, 0));
}

static void pass_data(struct websocket *ws, struct span piece)
{
    ws->held += piece.size;
    ws->scrubber->pass(ws->scrubber, &piece, !ws->is_in_message && !ws->remaining);
    ws->held -= piece.size;
    if (ws->is_in_message && piece.size)
        emit_header(ws, TAKE(ws->opcode, OPCODE_CONTINUATION), piece.size);
    emit(ws, piece.data, piece.size);
}

/* What is held when the connection ends belongs to a broken message, which no client delivers. */
static const char *pass(struct stage *stage, struct span *bytes, bool is_last)
{
    struct websocket *ws = (struct websocket *)stage;

    (void)is_last;
    buffer_clear(&ws->copy);
    ws->input = *bytes;
    ws->unchanged = 0;
    for (size_t at = 0; at < bytes->size;) {
        if (!is_header_whole(ws)) {
            ws->header[ws->header_size++] = bytes->data[at++];
            if (!is_header_whole(ws))
                continue;

            const char *fault = start_frame(ws);

            if (fault)
                return fault;
        }

        const struct span piece = {bytes->data + at, MIN(bytes->size - at, ws->remaining)};

        at += piece.size;
        ws->remaining -= piece.size;
        (ws->header[0] & FRAME_CONTROL ? pass_control : pass_data)(ws, piece);
        if (!ws->remaining)
            ws->header_size = 0;
    }
    bytes->size = ws->unchanged;
    if (buffer_size(&ws->copy))
        *bytes = (struct span){buffer_data(&ws->copy), buffer_size(&ws->copy)};
    return NULL;
}

static void free_websocket(struct stage *stage)
{
    struct websocket *ws = (struct websocket *)stage;

    ws->scrubber->free(ws->scrubber);
    buffer_clear(&ws->copy);
    free(ws);
}

struct stage *scrubber_open_websocket(void)
{
    struct websocket *ws = xcalloc(1, sizeof(*ws));

    ws->stage = (struct stage){.pass = pass, .free = free_websocket};
    ws->scrubber = scrubber_open();
    return &ws->stage;
}
