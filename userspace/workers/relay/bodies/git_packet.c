#include "workers/relay/bodies/git_packet.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH_DIGITS = 4,
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64
};

static struct git_text take(struct git_text *text, size_t size)
{
    const struct git_text taken = {text->at, size};

    text->at += size;
    text->size -= size;
    return taken;
}

static size_t count_hex(struct git_text text, size_t limit)
{
    size_t count = 0;

    while (count < text.size && count < limit && isxdigit((unsigned char)text.at[count]))
        count++;
    return count;
}

enum git_packet git_packet_take(struct git_text *input, struct git_text *line)
{
    char digits[LENGTH_DIGITS + 1] = "";

    if (input->size < LENGTH_DIGITS)
        return GIT_SHORT;
    if (count_hex(*input, LENGTH_DIGITS) < LENGTH_DIGITS)
        return GIT_BAD;

    const size_t length = strtoul(memcpy(digits, input->at, LENGTH_DIGITS), NULL, 16);

    if (length <= 1) {
        take(input, LENGTH_DIGITS);
        return length ? GIT_DELIMITER : GIT_FLUSH;
    }
    /* Some servers take an empty line for a flush, and others read on. */
    if (length <= LENGTH_DIGITS || length > GIT_PACKET_MAX)
        return GIT_BAD;
    if (length > input->size)
        return GIT_SHORT;
    take(input, LENGTH_DIGITS);
    *line = take(input, length - LENGTH_DIGITS);
    return GIT_LINE;
}

void git_packet_put(struct buffer *out, const char *prefix, const char *data, size_t size)
{
    char digits[sizeof(size_t) * 2 + 1];

    snprintf(digits, sizeof(digits), "%04zx", LENGTH_DIGITS + strlen(prefix) + size);
    buffer_append(out, digits, LENGTH_DIGITS);
    buffer_append(out, prefix, strlen(prefix));
    buffer_append(out, data, size);
}

bool git_text_skip(struct git_text *text, const char *prefix)
{
    const size_t length = strlen(prefix);

    if (text->size < length || memcmp(text->at, prefix, length) != 0)
        return false;
    take(text, length);
    return true;
}

bool git_text_chomp(struct git_text *text)
{
    if (!text->size || text->at[text->size - 1] != '\n')
        return false;
    text->size--;
    return true;
}

bool git_text_take_id(struct git_text *text, struct git_text *id)
{
    const size_t digits = count_hex(*text, SHA256_DIGITS + 1);

    if (digits != SHA1_DIGITS && digits != SHA256_DIGITS)
        return false;
    *id = take(text, digits);
    return true;
}

bool git_text_is(struct git_text text, const char *other)
{
    return git_text_skip(&text, other) && !text.size;
}

bool git_text_is_id(struct git_text text)
{
    struct git_text id;

    return git_text_take_id(&text, &id) && !text.size;
}

bool git_text_has_control(struct git_text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.at[i]))
            return true;
    return false;
}

bool git_has_type(const struct body *body, const char *type)
{
    return head_count(body->head, "content-type") == 1 &&
           strcmp(head_find(body->head, "content-type"), type) == 0;
}

const char *git_request_fault(const struct body *body, bool has_type)
{
    /* Rails, and so GitLab, lets a parameter of the query override what the body says. */
    if (strcmp(body->method, "POST") != 0 || strchr(body->path, '?'))
        return "git sends this as a POST with no query";
    return has_type ? NULL : "its Content-Type is not the one that git sends";
}
