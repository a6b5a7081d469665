/*
 * A gRPC message has no line's end, and its client may send nothing more until it has all of it.
 * So nothing is held back where one ends. gRPC-Web and Connect frame their messages alike.
 */
#include "workers/relay/secrets/scrubber.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

#define PREFIX_BYTES 5 /* flags, and the length */

struct grpc {
    struct stage stage;
    struct stage *scrubber;
    size_t prefix_size; /* so far */
    uint32_t remaining; /* of the message, once the prefix is whole */
};

static void follow(struct grpc *grpc, struct span bytes)
{
    for (size_t at = 0; at < bytes.size;) {
        if (grpc->prefix_size == PREFIX_BYTES) {
            const size_t size = MIN(bytes.size - at, grpc->remaining);

            at += size;
            grpc->remaining -= size;
        } else {
            grpc->remaining =
                grpc->prefix_size++ ? grpc->remaining << 8 | (uint8_t)bytes.data[at] : 0;
            at++;
        }
        if (grpc->prefix_size == PREFIX_BYTES && !grpc->remaining)
            grpc->prefix_size = 0;
    }
}

static const char *pass(struct stage *stage, struct span *bytes, bool is_last)
{
    struct grpc *grpc = (struct grpc *)stage;

    follow(grpc, *bytes);
    return grpc->scrubber->pass(grpc->scrubber, bytes, is_last || !grpc->prefix_size);
}

static void free_grpc(struct stage *stage)
{
    struct grpc *grpc = (struct grpc *)stage;

    grpc->scrubber->free(grpc->scrubber);
    free(grpc);
}

struct stage *scrubber_open_grpc(void)
{
    struct grpc *grpc = xcalloc(1, sizeof(*grpc));

    *grpc = (struct grpc){.stage = {.pass = pass, .free = free_grpc}, .scrubber = scrubber_open()};
    return &grpc->stage;
}
