#include "workers/relay/inflater.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "workers/relay/fields.h"

#define FIELD "content-encoding"
#define GZIP_WRAPPER 16

struct inflater {
    z_stream stream;
    bool takes_members, has_ended;
};

static enum coding coding_named(const char *name)
{
    if (!*name || strcasecmp(name, "identity") == 0)
        return CODING_NONE;
    if (strcasecmp(name, "gzip") == 0 || strcasecmp(name, "x-gzip") == 0)
        return CODING_GZIP;
    return strcasecmp(name, "deflate") == 0 ? CODING_DEFLATE : CODING_UNKNOWN;
}

enum coding coding_of(const struct head *head)
{
    enum coding coding = CODING_NONE;

    for (size_t i = 0; i < head->count; i++) {
        const struct head_field field = head_at(head, i);

        if (field.name_length != strlen(FIELD) ||
            !fields_is_spelling(FIELD, field.name, field.name_length))
            continue;
        if (coding != CODING_NONE || !head_field_is(field, FIELD))
            return CODING_UNKNOWN;
        coding = coding_named(field.value);
    }
    return coding;
}

struct inflater *inflater_open(enum coding coding, bool takes_members)
{
    struct inflater *inflater = xcalloc(1, sizeof(*inflater));

    inflater->takes_members = takes_members && coding == CODING_GZIP;
    if (inflateInit2(&inflater->stream, MAX_WBITS + (coding == CODING_GZIP ? GZIP_WRAPPER : 0)))
        abort();
    return inflater;
}

void inflater_free(struct inflater *inflater)
{
    if (inflater)
        inflateEnd(&inflater->stream);
    free(inflater);
}

ssize_t inflater_run(struct inflater *inflater, struct span *input, char *output, size_t room)
{
    z_stream *stream = &inflater->stream;
    int result = Z_OK;

    stream->next_in = (const Bytef *)input->data;
    stream->avail_in = (uInt)input->size;
    stream->next_out = (Bytef *)output;
    stream->avail_out = (uInt)room;
    while (result != Z_BUF_ERROR && stream->avail_out &&
           (stream->avail_in || !inflater->has_ended)) {
        if (inflater->has_ended && (!inflater->takes_members || inflateReset(stream) != Z_OK))
            return -EBADMSG;
        result = inflate(stream, Z_SYNC_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return -EBADMSG;
        inflater->has_ended = result == Z_STREAM_END;
    }
    *input = (struct span){(const char *)stream->next_in, stream->avail_in};
    return (ssize_t)(room - stream->avail_out);
}

bool inflater_is_complete(const struct inflater *inflater)
{
    return inflater->has_ended || inflater->stream.total_in == 0;
}
