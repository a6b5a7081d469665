/* Gives JSON bodies to their readers and to the filter of tools, for unit tests and fuzzers. */
#pragma once

#include <sys/param.h>

#include "base/alloc.h"
#include "base/json.h"
#include "workers/relay/bodies/body.h"
#include "workers/relay/bodies/tool_list.h"

#define JSON_TYPE "Content-Type", "application/json"

/* The arguments are names and values in turn. */
#define HEAD(...) head_of((const char *const[]){__VA_ARGS__, NULL})

static inline struct head_field field_of(const void *fields, size_t index)
{
    const char *const *pair = (const char *const *)fields + 2 * index;

    return (struct head_field){pair[0], pair[1], strlen(pair[0]), strlen(pair[1])};
}

static inline struct head head_of(const char *const *texts)
{
    struct head head = {.fields = texts, .at = field_of};

    while (texts[2 * head.count])
        head.count++;
    return head;
}

static inline struct body post_of(const struct head *head, const void *data, size_t size)
{
    return (struct body){"POST", "/", head, data, size, .is_whole = true};
}

/* The reader's refusal, or NULL if it has none. */
static inline json_t *refusal_of(const struct body_reader *reader, const struct body *body,
                                 unsigned *status)
{
    struct own_reply reply = {0};

    if (!reader->refuse(body, "no-rule", "Refused \"it\".\nAsk.\n", &reply))
        return NULL;

    json_t *json = json_loadb(buffer_data(&reply.body), buffer_size(&reply.body), 0, NULL);

    *status = reply.status;
    buffer_clear(&reply.body);
    return json;
}

static inline bool starts_with_get(const char *tool, void *context)
{
    (void)context;
    return strncmp(tool, "get", 3) == 0;
}

static inline struct stage *open_filter(const char *type)
{
    const struct head head = HEAD("Content-Type", type);

    return tool_list_open("POST", false, &head, starts_with_get, NULL);
}

/*
 * Passes a reply in pieces of 1 to `most` bytes, and appends what comes out. Returns why it broke
 * off, or NULL.
 */
static inline const char *filter_reply(const char *type, struct span reply, size_t most,
                                       struct buffer *out)
{
    struct stage *stage = open_filter(type);
    const char *fault = NULL;

    for (size_t done = 0, turn = reply.size; !fault && done < reply.size; turn = turn * 31 + 7) {
        struct span piece = {reply.data + done, MIN(most - turn % most, reply.size - done)};

        done += piece.size;
        fault = stage->pass(stage, &piece, done == reply.size);
        if (!fault)
            buffer_append(out, piece.data, piece.size);
    }
    stage->free(stage);
    return fault;
}
