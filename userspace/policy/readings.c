#include "policy/readings.h"

#include <string.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/url_text.h"

#define MAX_READINGS 512
#define MAX_BYTES (512 << 10) /* of all the readings together */

/* An escaped NUL would end the text, and in a rule's path an escaped * would become a wildcard. */
static bool stays_escaped(int byte)
{
    return byte <= 0 || byte == '*';
}

static void decode_some(char *path, bool (*is_wanted)(int byte))
{
    char *out = path;

    while (*path) {
        const int byte = url_escape_at(path);
        const bool decodes = !stays_escaped(byte) && is_wanted(byte);

        *out++ = (char)(decodes ? byte : *path);
        path += decodes ? URL_ESCAPE_LENGTH : 1;
    }
    *out = '\0';
}

static bool is_any(int byte)
{
    return byte >= 0;
}

static bool is_no_slash(int byte)
{
    return byte != '/';
}

static bool is_dot(int byte)
{
    return byte == '.';
}

static void decode(char *path)
{
    decode_some(path, is_any);
}

static void decode_within_segments(char *path)
{
    decode_some(path, is_no_slash);
}

static void decode_dots(char *path)
{
    decode_some(path, is_dot);
}

/* The ASCII character that IIS's %u002e, or an overlong UTF-8 sequence, stands for; or -1. */
static int obsolete_form_at(const char *text, size_t *length)
{
    if (text[0] == '%' && (text[1] | 0x20) == 'u' && text[2] == '0' && text[3] == '0' && text[4]) {
        *length = strlen("%u002e");
        return url_escape_at((char[]){'%', text[4], text[5], '\0'});
    }
    *length = 2;
    if (((uint8_t)text[0] & 0xfe) == 0xc0 && ((uint8_t)text[1] & 0xc0) == 0x80)
        return (text[0] & 1) << 6 | (text[1] & 0x3f);
    return -1;
}

static void decode_obsolete_forms(char *path)
{
    char *out = path;

    while (*path) {
        size_t length;
        const int byte = obsolete_form_at(path, &length);

        *out++ = (char)(stays_escaped(byte) ? *path : byte);
        path += stays_escaped(byte) ? 1 : length;
    }
    *out = '\0';
}

static void turn_backslashes(char *path)
{
    while ((path = strchr(path, '\\')))
        *path = '/';
}

static void merge_slashes(char *path)
{
    char *out = path;

    for (; *path; path++)
        if (path[0] != '/' || path[1] != '/')
            *out++ = *path;
    *out = '\0';
}

/* 1 for ".", 2 for "..", and otherwise 0. */
static size_t dots_in(const char *segment, size_t length)
{
    return length && length <= 2 && segment[0] == '.' && segment[length - 1] == '.' ? length : 0;
}

static size_t segment_length(const char *segment)
{
    return (size_t)(strchrnul(segment, '/') - segment);
}

/* RFC 3986, section 5.2.4. */
static void resolve_dots(char *path)
{
    char *out = path;

    for (const char *in = path; *in;) {
        const size_t length = segment_length(in + 1), dots = dots_in(in + 1, length);

        if (!dots)
            out = (char *)memmove(out, in, length + 1) + length + 1;
        if (dots == 2)
            out = memrchr(path, '/', (size_t)(out - path)) ?: path;
        in += length + 1;
        if (dots && !*in)
            *out++ = '/';
    }
    *out = '\0';
}

/* Cuts each segment to the length that `kept` gives. */
static void shorten_segments(char *path, size_t (*kept)(const char *segment, size_t length))
{
    char *out = path;

    while (*path) {
        const size_t length = segment_length(path + 1), size = kept(path + 1, length) + 1;

        out = (char *)memmove(out, path, size) + size;
        path += length + 1;
    }
    *out = '\0';
}

static size_t before_parameters(const char *segment, size_t length)
{
    const char *semicolon = memchr(segment, ';', length);

    return semicolon ? (size_t)(semicolon - segment) : length;
}

static size_t before_padding(const char *segment, size_t length)
{
    while (length && (segment[length - 1] == '.' || (uint8_t)segment[length - 1] <= ' '))
        length--;
    return length;
}

static size_t before_padding_of_dots(const char *segment, size_t length)
{
    size_t kept = length;

    while (kept && (uint8_t)segment[kept - 1] <= ' ')
        kept--;
    return dots_in(segment, kept) ?: length;
}

/* As Java's servlet containers do. */
static void drop_parameters(char *path)
{
    shorten_segments(path, before_parameters);
}

static void trim_dot_segments(char *path)
{
    shorten_segments(path, before_padding_of_dots);
}

/* As Windows does. Ordinary names end in a dot too, so an allow need not hold for this reading. */
static void trim_segments(char *path)
{
    shorten_segments(path, before_padding);
}

/* These are what a server does that parses the path as a URL, perhaps after it was decoded. */
static void cut_at_query(char *path)
{
    *strchrnul(path, '?') = '\0';
}

static void cut_at_fragment(char *path)
{
    *strchrnul(path, '#') = '\0';
}

static void cut_at_semicolon(char *path)
{
    *strchrnul(path, ';') = '\0';
}

static void drop_line_breaks_and_tabs(char *path)
{
    char *out = path;

    for (; *path; path++)
        if (*path != '\t' && *path != '\r' && *path != '\n')
            *out++ = *path;
    *out = '\0';
}

static void drop_authority(char *path)
{
    if (path[1] != '/')
        return;

    const char *rest = strchr(path + strspn(path, "/"), '/') ?: "/";

    memmove(path, rest, strlen(rest) + 1);
}

static void cut_at_nul(char *path)
{
    char *nul = strstr(path, "%00");

    if (nul)
        *nul = '\0';
}

/* None makes a path longer. The last is not strict. */
static void (*const steps[])(char *path) = {
    resolve_dots,
    merge_slashes,
    turn_backslashes,
    drop_parameters,
    trim_dot_segments,
    drop_authority,
    cut_at_query,
    cut_at_fragment,
    cut_at_semicolon,
    cut_at_nul,
    drop_line_breaks_and_tabs,
    decode_obsolete_forms,
    decode_dots,
    decode_within_segments,
    decode,
    trim_segments,
};

static bool is_special(int byte)
{
    switch (byte) {
    case '%':
    case '\\':
    case ';':
    case '?':
    case '#':
    case 0xc0:
    case 0xc1:
        return true;
    default:
        return byte < ' ';
    }
}

/* Whether no step could make another path of it. A harmless escape is compared decoded anyway. */
static bool is_ordinary(const char *path, size_t length)
{
    int previous = '/';

    for (size_t i = 1; i < length; i++) {
        int byte = (uint8_t)path[i];

        if (byte == '%') {
            byte = i + URL_ESCAPE_LENGTH <= length ? url_escape_at(path + i) : -1;
            if (byte == '/' || byte == '.')
                return false;
            i += URL_ESCAPE_LENGTH - 1;
        }
        if (is_special(byte) ||
            (byte == '/' && (previous == '/' || previous == '.' || previous == ' ')))
            return false;
        previous = byte;
    }
    return previous != '.' && previous != ' ';
}

static void note_dot_segments(struct readings *readings, const char *path)
{
    for (size_t depth = 0, length; *path; path += length + 1) {
        length = segment_length(path + 1);

        const size_t dots = dots_in(path + 1, length);

        readings->has_dot_segment |= dots > 0;
        readings->leaves_root |= dots == 2 && depth == 0;
        depth += !dots;
        depth -= dots == 2 && depth > 0;
    }
}

static void add(struct readings *readings, const char *text, size_t parent, size_t step)
{
    const size_t length = strlen(text);
    unsigned hash;

    HASH_VALUE(text, length, hash);
    for (size_t i = 0; i < readings->count; i++)
        if (readings->all[i].hash == hash && strcmp(readings->all[i].text, text) == 0)
            return;
    readings->bytes += length;
    if (readings->count && (readings->count == MAX_READINGS || readings->bytes > MAX_BYTES)) {
        readings->are_too_many = true;
        return;
    }
    APPEND(readings->all, readings->count,
           (struct reading){xstrdup(text), length, hash, (uint16_t)parent, (uint16_t)step});
}

/* Takes the steps from `first` to before `end` on one reading. */
static void take_steps(struct readings *readings, size_t reading, size_t first, size_t end,
                       char *scratch)
{
    const struct reading from = readings->all[reading];

    memcpy(scratch, from.text, from.length + 1);
    for (size_t step = first; step < end && !readings->are_too_many; step++) {
        steps[step](scratch);
        if (strcmp(scratch, from.text) == 0)
            continue;
        add(readings, scratch, reading, step);
        memcpy(scratch, from.text, from.length + 1);
    }
}

void readings_find(struct readings *readings, const char *path, size_t length)
{
    const size_t strict_steps = ARRAY_SIZE(steps) - 1;

    *readings = (struct readings){.spelled = {.text = path, .length = length}};
    if (is_ordinary(path, length)) {
        readings->all = &readings->spelled;
        readings->count = readings->strict_count = 1;
        return;
    }

    AUTO_FREE char *scratch = memcpy(xcalloc(length + 1, 1), path, length);

    add(readings, scratch, 0, 0);
    for (size_t i = 0; i < readings->count; i++) {
        note_dot_segments(readings, readings->all[i].text);
        take_steps(readings, i, 0, strict_steps, scratch);
    }
    readings->strict_count = readings->count;
    for (size_t i = 0; i < readings->count; i++)
        take_steps(readings, i, i < readings->strict_count ? strict_steps : 0, ARRAY_SIZE(steps),
                   scratch);
}

void readings_clear(struct readings *readings)
{
    if (readings->all == &readings->spelled)
        return;
    for (size_t i = 0; i < readings->count; i++)
        free((char *)readings->all[i].text);
    free(readings->all);
}

void readings_repeat(const struct readings *readings, size_t reading, char *path)
{
    if (reading == 0)
        return;
    readings_repeat(readings, readings->all[reading].parent, path);
    steps[readings->all[reading].step](path);
}

void readings_resolve(char *path)
{
    decode(path);
    turn_backslashes(path);
    merge_slashes(path);
    resolve_dots(path);
}
