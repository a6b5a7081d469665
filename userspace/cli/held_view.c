#include "cli/held_view.h"

#include <sha2.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/escape.h"
#include "cli/output.h"
#include "cli/request.h"
#include "events/text.h"

/* Each row of the workload's text starts with this, so that none can pass for a line of ours. */
#define MARGIN "  | "
#define MIN_COLUMNS 20

/* For each part of the brief form. */
#define BRIEF_ROWS 16
#define BRIEF_BYTES 2048

struct room {
    size_t rows, bytes;
    bool has_run_out;
};

/* A terminal that wraps a line by itself would start the next row with no margin. */
static size_t row_width(void)
{
    struct winsize size;

    if (!isatty(STDOUT_FILENO))
        return SIZE_MAX;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_col)
        size.ws_col = 80;
    return MAX(size.ws_col, MIN_COLUMNS) - sizeof(MARGIN);
}

static void print_line(const char *line, struct room *room)
{
    AUTO_FREE char *escaped = text_escape(line);
    const size_t width = row_width();
    const char *rest = escaped;

    for (size_t left = strlen(rest); !room->has_run_out;) {
        const size_t length = MIN(MIN(left, width), room->bytes);

        room->has_run_out = !room->rows || (left && !length);
        if (room->has_run_out)
            return;
        printf(MARGIN "%.*s\n", (int)length, rest);
        room->rows--;
        room->bytes -= length;
        rest += length;
        left -= length;
        if (!left)
            return;
    }
}

static void print_lines(const char *text, struct room *room)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *rest = copy; rest && *rest;)
        print_line(strsep(&rest, "\n"), room);
}

static struct room room_for(bool is_brief)
{
    return (struct room){.rows = is_brief ? BRIEF_ROWS : SIZE_MAX,
                         .bytes = is_brief ? BRIEF_BYTES : SIZE_MAX};
}

static void note_cut(const json_t *request, struct room room)
{
    if (room.has_run_out)
        printf("  CUT OFF here; 'egressctl pending %s' shows more\n", json_text(request, "id"));
}

static void print_target(const json_t *request, bool is_brief)
{
    AUTO_FREE char *line =
        xasprintf("%s %s", json_text(request, "method"), json_text(request, "url"));
    struct room room = room_for(is_brief);

    print_line(line, &room);
    note_cut(request, room);
}

static void print_headers(const json_t *request, bool is_brief)
{
    struct room room = room_for(is_brief);
    const json_t *field;
    size_t index;

    json_array_foreach(json_object_get(request, "headers"), index, field) {
        AUTO_FREE char *line =
            xasprintf("%s: %s", json_text(field, "name"), json_text(field, "value"));

        print_line(line, &room);
    }
    note_cut(request, room);
    if (json_is_true(json_object_get(request, "override")))
        puts("  It tells the server to use ANOTHER METHOD OR PATH than its first line shows");
    json_array_foreach(json_object_get(request, "secrets"), index, field) {
        AUTO_FREE char *name = text_escape(json_string_value(field));

        printf("  It goes out with the secret %s\n", name);
    }
}

static void print_meaning(const json_t *request, bool is_brief)
{
    const json_t *refs = json_object_get(request, "refs"), *ref;
    const json_int_t count = json_number_at(request, "ref_count");
    struct room room = room_for(is_brief);
    size_t index;

    if (json_text(request, "tool")) {
        puts("  It calls the tool");
        print_line(json_text(request, "tool"), &room);
    }
    if (count)
        printf("  It changes %lld ref%s\n", count, output_plural(count));
    json_array_foreach(refs, index, ref) {
        const char *name = json_string_value(ref);
        AUTO_FREE char *line =
            xasprintf("%s%s", *name == ':' ? "DELETES " : "", name + (*name == ':'));

        print_line(line, &room);
    }
    note_cut(request, room);
    if (!room.has_run_out && (size_t)count > json_array_size(refs))
        puts("  CUT OFF here; the body has the rest");
}

/* The server may well read what the relay could not. */
const char *held_view_coding_note(const json_t *request)
{
    const json_t *field;
    size_t index;

    if (json_is_true(json_object_get(request, "decoded")))
        return ", shown decompressed";
    json_array_foreach(json_object_get(request, "headers"), index, field)
        if (strcasecmp(json_text(field, "name"), "content-encoding") == 0 &&
            strcasecmp(json_text(field, "value"), "identity") != 0)
            return ", which CANNOT BE DECOMPRESSED here";
    return "";
}

static void print_start(const json_t *request, bool is_brief)
{
    const json_int_t size = json_number_at(request, "size");
    struct room room = room_for(is_brief);

    if (!size) {
        puts("  No body");
        return;
    }
    printf("  Body of %lld byte%s%s, SHA-256 %s\n", size, output_plural(size),
           held_view_coding_note(request), json_text(request, "sha256"));
    print_lines(json_text(request, "body"), &room);
    if (room.has_run_out || json_is_true(json_object_get(request, "truncated")))
        printf("  CUT OFF here; 'egressctl pending %s --body' prints all of it\n",
               json_text(request, "id"));
}

void held_view_print(const json_t *request, bool is_brief)
{
    AUTO_FREE char *origin = text_escape(json_text(request, "origin"));
    struct room room = room_for(is_brief);

    printf("%s  %s asks to send (%s; expires in %llds)\n", json_text(request, "id"),
           json_text(request, "sandbox"), origin, json_number_at(request, "expires_in"));
    print_target(request, is_brief);
    print_headers(request, is_brief);
    print_meaning(request, is_brief);
    print_start(request, is_brief);
    if (!*json_text(request, "rule"))
        return;
    puts("  With --for, an approval also grants");
    print_line(json_text(request, "rule"), &room);
    note_cut(request, room);
}

int held_view_print_body(const json_t *request, held_page_reader *read_page, void *context)
{
    char digest[SHA256_DIGEST_STRING_LENGTH];
    struct room room = room_for(false);
    json_int_t offset = 0;
    SHA2_CTX hash;

    SHA256Init(&hash);
    do {
        AUTO_JSON json_t *page = read_page(context, request, offset);

        if (!page)
            return EXIT_FAILED;

        AUTO_FREE char *bytes = xstrdup(json_text(page, "body"));
        const size_t size = escape_undo(bytes);

        SHA256Update(&hash, (const uint8_t *)bytes, size);
        if (isatty(STDOUT_FILENO))
            print_lines(json_text(page, "body"), &room);
        else
            fwrite(bytes, 1, size, stdout);
        offset = json_number_at(page, "next");
    } while (offset);
    if (isatty(STDOUT_FILENO) && json_is_true(json_object_get(request, "decoded")))
        log_message("it is compressed; to read one in gzip, add '| gunzip | cat -v'");
    if (json_has_text(request, "sha256", SHA256End(&hash, digest)))
        return EXIT_DONE;
    return request_failed(-EIO, &(struct error){"that is not the body whose digest was announced"});
}
