#include "workers/relay/http1_section.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define KEPT_TEXT_BYTES 8192 /* more than these is given back after a message */
#define KEPT_FIELDS 64

static enum http1_name classify(const char *name, size_t length)
{
    static const struct {
        const char *text;
        size_t length;
        enum http1_name known;
    } names[] = {
#define ROW(text, known) {text, sizeof(text) - 1, known}
        ROW("connection", HTTP1_CONNECTION),
        ROW("content-length", HTTP1_CONTENT_LENGTH),
        ROW("content_length", HTTP1_LOOKALIKE),
        ROW("expect", HTTP1_EXPECT),
        ROW("host", HTTP1_HOST),
        ROW("http2-settings", HTTP1_HTTP2_SETTINGS),
        ROW("keep-alive", HTTP1_KEEP_ALIVE),
        ROW("location", HTTP1_LOCATION),
        ROW("transfer-encoding", HTTP1_TRANSFER_ENCODING),
        ROW("transfer_encoding", HTTP1_LOOKALIKE),
        ROW("upgrade", HTTP1_UPGRADE),
        ROW("x-squid-error", HTTP1_SQUID_ERROR),
#undef ROW
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i].length == length && strncasecmp(names[i].text, name, length) == 0)
            return names[i].known;
    return HTTP1_OTHER;
}

void http1_section_free(struct http1_section *section)
{
    free(section->text);
    free(section->fields);
    *section = (struct http1_section){0};
}

void http1_section_clear(struct http1_section *section)
{
    if (section->capacity > KEPT_TEXT_BYTES || section->room > KEPT_FIELDS)
        http1_section_free(section);
    *section = (struct http1_section){.text = section->text,
                                      .capacity = section->capacity,
                                      .fields = section->fields,
                                      .room = section->room};
}

void http1_section_append(struct http1_section *section, const char *bytes, size_t size)
{
    const size_t needed = section->length + size + 2;

    if (needed > section->capacity) {
        section->capacity = needed < 256 ? 512 : 2 * needed;
        section->text = xreallocarray(section->text, section->capacity, 1);
    }
    memcpy(section->text + section->length, bytes, size);
    section->length += size;
    section->taken += size;
    section->text[section->length] = '\0';
}

void http1_section_add(struct http1_section *section, struct http1_field field)
{
    if (section->count == section->room) {
        section->room = section->room ? 2 * section->room : 16;
        section->fields = xreallocarray(section->fields, section->room, sizeof(field));
    }
    section->text[field.name - section->text + field.name_length] = '\0';
    if (field.value_length)
        section->text[field.value - section->text + field.value_length] = '\0';
    field.known = classify(field.name, field.name_length);
    section->counts[field.known]++;
    section->fields[section->count++] = field;
}

static struct head_field field_at(const void *fields, size_t index)
{
    const struct http1_field *field = (const struct http1_field *)fields + index;

    return (struct head_field){field->name, field->value, field->name_length, field->value_length};
}

struct head http1_section_head(const struct http1_section *section)
{
    return (struct head){section->fields, section->count, field_at};
}

const char *http1_section_find(const struct http1_section *section, enum http1_name name)
{
    for (size_t i = 0; section->counts[name] && i < section->count; i++)
        if (section->fields[i].known == name)
            return section->fields[i].value;
    return NULL;
}

void http1_section_end_line(struct http1_section *section)
{
    section->text[section->length++] = '\r';
    section->text[section->length++] = '\n';
    section->text[section->length] = '\0';
    section->line = section->length;
}

void http1_section_trim_line(struct http1_section *section)
{
    while (section->length > section->line && isblank(section->text[section->length - 1] & 0xff))
        section->length--;
}

bool http1_list_next(const char **list, struct http1_item *item)
{
    item->text = *list + strspn(*list, ", \t");
    item->length = strcspn(item->text, ", \t");
    *list = item->text + item->length;
    return item->length;
}

bool http1_item_is(struct http1_item item, const char *text)
{
    return strlen(text) == item.length && strncasecmp(item.text, text, item.length) == 0;
}

bool http1_section_lists(const struct http1_section *section, enum http1_name name,
                         const char *text)
{
    struct http1_item item;

    for (size_t i = 0; section->counts[name] && i < section->count; i++) {
        const char *list = section->fields[i].value;

        while (section->fields[i].known == name && http1_list_next(&list, &item))
            if (http1_item_is(item, text))
                return true;
    }
    return false;
}
