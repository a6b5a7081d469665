#include "workers/relay/hold.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "workers/relay/fields.h"

#define MAX_HELD_BYTES ((size_t)128 << 20) /* well below what ends the relay */
#define DECODE_STEP ((size_t)64 * 1024)

/* RFC 1952: the fourth byte announces an extra field, a name or a comment. */
#define GZIP_FLAGS_AT 3
#define GZIP_TEXT_FLAGS 0x1c

#define WHY_TYPE                                                                                   \
    "a rule must read its body, and Connection or a second spelling puts its Content-Type or Content-Encoding in doubt"
#define WHY_CODING "a rule must read its body, whose Content-Encoding is neither gzip nor deflate"
#define WHY_CORRUPT "a rule must read its body, which is not compressed as Content-Encoding says"
#define WHY_FULL "a rule must read its body, and the relay is holding too many others"

static const struct body_reader *const readers[BODY_FORMATS] = {
    [BODY_GIT_FETCH] = &git_fetch_reader,
    [BODY_GIT_PUSH] = &git_push_reader,
    [BODY_LFS_BATCH] = &lfs_batch_reader,
    [BODY_GRAPHQL] = &graphql_reader,
    [BODY_MCP] = &mcp_reader,
};

static size_t held_bytes;

bool hold_add(struct hold *hold, struct span bytes)
{
    if (held_bytes + bytes.size > MAX_HELD_BYTES)
        return false;
    held_bytes += bytes.size;
    buffer_append(&hold->bytes, bytes.data, bytes.size);
    return true;
}

/* Until more than `limit` is decoded, or all that has come. Returns NULL, or a fault. */
static const char *decode(struct hold *hold, enum coding coding, size_t limit)
{
    struct span input = {buffer_data(&hold->bytes) + hold->inflated,
                         buffer_size(&hold->bytes) - hold->inflated};
    ssize_t size = DECODE_STEP;

    if (coding == CODING_NONE || coding == CODING_UNKNOWN)
        return coding ? WHY_CODING : NULL;
    if (!hold->inflater)
        hold->inflater = inflater_open(coding, false);
    while (size == DECODE_STEP && buffer_size(&hold->decoded) <= limit) {
        if (held_bytes + DECODE_STEP > MAX_HELD_BYTES)
            return WHY_FULL;
        size = inflater_run(hold->inflater, &input, buffer_reserve(&hold->decoded, DECODE_STEP),
                            DECODE_STEP);
        buffer_commit(&hold->decoded, MAX(size, 0));
        if (size < 0)
            return WHY_CORRUPT;
        held_bytes += size;
        hold->inflated = buffer_size(&hold->bytes) - input.size;
    }
    return hold->is_whole && size < (ssize_t)DECODE_STEP && !inflater_is_complete(hold->inflater)
               ? WHY_CORRUPT
               : NULL;
}

static const struct buffer *readable(const struct hold *hold)
{
    return hold->inflater ? &hold->decoded : &hold->bytes;
}

static bool is_over_limit(const struct hold *hold, const struct body_reader *reader)
{
    return MAX(buffer_size(&hold->bytes), buffer_size(&hold->decoded)) > reader->limit;
}

static struct body body_for(const struct hold *hold, const struct gate_request *request,
                            const struct body_reader *reader)
{
    return (struct body){.method = request->method,
                         .path = request->path,
                         .head = &request->head,
                         .data = buffer_data(readable(hold)),
                         .size = MIN(buffer_size(readable(hold)), reader->limit),
                         .is_whole = hold->is_whole && !is_over_limit(hold, reader)};
}

/* A proxy drops a field that Connection lists, and under CGI Content_Type is Content-Type. */
static bool is_type_in_doubt(const struct head *head)
{
    static const char type[] = "content-type";

    for (size_t i = 0; i < head->count; i++) {
        const struct head_field field = head_at(head, i);

        if (head_field_is(field, "connection") && strcasestr(field.value, "content-"))
            return true;
        if (field.name_length == strlen(type) &&
            fields_is_spelling(type, field.name, field.name_length) && !head_field_is(field, type))
            return true;
    }
    return false;
}

/* Returns whether the reader has had its say. */
static bool try_format(struct hold *hold, const struct gate_request *request,
                       enum body_format format)
{
    const struct body_reader *reader = readers[format];
    const char *fault = is_type_in_doubt(&request->head)
                            ? WHY_TYPE
                            : decode(hold, coding_of(&request->head), reader->limit);
    const struct body body = body_for(hold, request, reader);
    const bool is_over = is_over_limit(hold, reader);
    enum body_progress progress = BODY_WANTS_MORE;

    if (fault) {
        hold->content.fault = fault;
        return true;
    }
    if (body.is_whole || (reader->reads_start && (is_over || body.size >= hold->next_try))) {
        hold->next_try = 2 * body.size;
        progress = reader->read(&body, &hold->content);
    }
    if (progress == BODY_READ)
        hold->content.formats |= BODY_BIT(format);
    if (progress == BODY_WANTS_MORE && is_over)
        hold->content.fault = reader->over_limit;
    return progress != BODY_WANTS_MORE || is_over || hold->is_whole;
}

bool hold_read(struct hold *hold, const struct gate_request *request, unsigned formats)
{
    for (enum body_format format = 0; format < BODY_FORMATS; format++)
        if (formats & ~hold->tried & BODY_BIT(format) && try_format(hold, request, format))
            hold->tried |= BODY_BIT(format);
    return !(formats & ~hold->tried);
}

struct span hold_decode(struct hold *hold, const struct gate_request *request, size_t size)
{
    const enum coding coding = coding_of(&request->head);
    const bool hides_text = coding == CODING_GZIP && buffer_size(&hold->bytes) > GZIP_FLAGS_AT &&
                            buffer_data(&hold->bytes)[GZIP_FLAGS_AT] & GZIP_TEXT_FLAGS;

    if (hides_text || decode(hold, coding, size) || !hold->inflater)
        return (struct span){0};
    return (struct span){buffer_data(&hold->decoded), buffer_size(&hold->decoded)};
}

bool hold_refuse(struct hold *hold, const struct gate_request *request, unsigned formats,
                 const struct refusal *refusal, struct own_reply *reply)
{
    formats = formats & hold->content.formats ?: formats;
    for (enum body_format format = 0; format < BODY_FORMATS; format++) {
        const struct body_reader *reader = readers[format];
        const struct body body = body_for(hold, request, reader);

        if (formats & BODY_BIT(format) && reader->refuse &&
            reader->refuse(&body, refusal->reason, refusal->text, reply))
            return true;
    }
    return false;
}

void hold_release(struct hold *hold)
{
    if (!hold->bytes.memory && !hold->inflater)
        return;
    held_bytes -= buffer_size(&hold->bytes) + buffer_size(&hold->decoded);
    buffer_clear(&hold->bytes);
    buffer_clear(&hold->decoded);
    inflater_free(TAKE_PTR(hold->inflater));
    hold->inflated = 0;
}

void hold_clear(struct hold *hold)
{
    hold_release(hold);
    if (hold->tried)
        request_content_clear(&hold->content);
}
