/* Gives bytes to a reader of git's bodies, as the relay does. */
#pragma once

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/bodies/body.h"

static inline struct head_field type_field(const void *fields, size_t index)
{
    const char *type = ((const char *const *)fields)[index];

    return (struct head_field){"Content-Type", type, strlen("Content-Type"), strlen(type)};
}

static inline const struct head *head_for(const struct body_reader *reader)
{
    static const char *const types[] = {"application/x-git-upload-pack-request",
                                        "application/x-git-receive-pack-request",
                                        "application/vnd.git-lfs+json; charset=utf-8"};
    static const struct head heads[] = {
        {&types[0], 1, type_field}, {&types[1], 1, type_field}, {&types[2], 1, type_field}};

    return &heads[reader == &git_fetch_reader ? 0 : reader == &git_push_reader ? 1 : 2];
}

static inline struct body body_for(const struct body_reader *reader, const void *data, size_t size)
{
    return (struct body){"POST", "/acme/app", head_for(reader), data, size, true};
}

/* From a copy of just that size, so that ASan sees a read past the end. */
static inline enum body_progress read_as(const struct body_reader *reader, const void *data,
                                         size_t size, bool is_whole,
                                         struct request_content *content)
{
    AUTO_FREE char *copy = memcpy(xcalloc(size ?: 1, 1), data, size);
    struct body body = body_for(reader, copy, size);

    body.is_whole = is_whole;
    return reader->read(&body, content);
}

/* A word for each ref, with `-` before a deletion, and then `options`. The caller frees it. */
static inline char *describe_push(const struct request_content *content)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < content->ref_count; i++)
        fprintf(out, "%s%s ", content->refs[i].is_deletion ? "-" : "", content->refs[i].name);
    fputs(content->has_push_options ? "options " : "", out);
    return text_stream_close(&stream);
}
