/*
 * A request to git-receive-pack, up to its pack (gitprotocol-pack). Servers are lenient in
 * different ways, so this takes only the form that clients write.
 */
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/utf8.h"
#include "workers/relay/bodies/git_packet.h"

#define REQUEST_TYPE "application/x-git-receive-pack-request"
#define MALFORMED "its body is not a push in git's protocol"
#define REF_NAME_MAX 4096
#define TEXT_MAX 4096

struct push {
    struct git_text input;
    enum git_packet packet; /* the last one taken */
    struct git_text line;   /* its text, less a line feed */
    bool has_line_feed;

    struct git_text capabilities;
    size_t id_size;
    struct request_content content;
};

static bool next_line(struct push *push)
{
    push->packet = git_packet_take(&push->input, &push->line);
    if (push->packet != GIT_LINE)
        return false;
    push->has_line_feed = git_text_chomp(&push->line);
    return true;
}

/* go-git ends a name at any of Unicode's spaces, and would update a ref with a shorter name. */
static bool is_space_or_control(uint32_t code)
{
    return code <= ' ' || (code >= 0x7f && code <= 0xa0) || code == 0x1680 ||
           (code >= 0x2000 && code <= 0x200a) || code == 0x2028 || code == 0x2029 ||
           code == 0x202f || code == 0x205f || code == 0x3000;
}

/* The rules of git-check-ref-format, in UTF-8: JGit reads other bytes as another name. */
static bool is_ref_name(const char *name, size_t size)
{
    static const char *const forbidden[] = {"..", "//", "/.", ".lock/", "@{"};

    if (size > REF_NAME_MAX || strncmp(name, "refs/", 5) != 0 || strpbrk(name, "~^:?*[\\") ||
        strchr("./", name[size - 1]) || strcmp(name + size - 5, ".lock") == 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
        if (strstr(name, forbidden[i]))
            return false;
    for (size_t i = 0, length; i < size; i += length) {
        uint32_t code;

        length = utf8_decode(name + i, &code);
        if (!length || is_space_or_control(code))
            return false;
    }
    return true;
}

static bool take_id(struct push *push, struct git_text *line, struct git_text *id)
{
    if (!git_text_take_id(line, id) || !git_text_skip(line, " "))
        return false;
    if (!push->id_size)
        push->id_size = id->size;
    return id->size == push->id_size;
}

static bool read_command(struct push *push)
{
    struct git_text line = push->line, old_id, new_id;

    if (!take_id(push, &line, &old_id) || !take_id(push, &line, &new_id))
        return false;

    AUTO_FREE char *name = memcpy(xcalloc(line.size + 1, 1), line.at, line.size);

    if (!is_ref_name(name, line.size)) {
        push->content.fault =
            "the push names a ref that is not valid, or that servers read differently";
        return false;
    }
    /* A space follows the id, and ends the span. */
    APPEND(push->content.refs, push->content.ref_count,
           (struct ref_update){TAKE_PTR(name), strspn(new_id.at, "0") == new_id.size});
    return true;
}

static bool read_commands(struct push *push)
{
    do {
        if (!read_command(push))
            return false;
    } while (next_line(push));
    return true;
}

/* Git joins a certificate's packets and splits them at line feeds, and JGit does neither. */
static bool next_certificate_line(struct push *push)
{
    return next_line(push) && push->has_line_feed && !git_text_has_control(push->line);
}

static bool read_certificate_header(struct push *push)
{
    if (!next_certificate_line(push) || !git_text_is(push->line, "certificate version 0.1"))
        return false;
    while (next_certificate_line(push)) {
        struct git_text *line = &push->line;

        if (!line->size)
            return true;
        if (git_text_skip(line, "push-option "))
            push->content.has_push_options = true;
        else if (!git_text_skip(line, "pusher ") && !git_text_skip(line, "pushee ") &&
                 !git_text_skip(line, "nonce "))
            return false;
    }
    return false;
}

static bool read_signature(struct push *push)
{
    while (next_certificate_line(push)) {
        const char *space = memchr(push->line.at, ' ', push->line.size);

        if (git_text_skip(&push->line, "-----END "))
            return next_certificate_line(push) && git_text_is(push->line, "push-cert-end");
        /* Only base64 and `Name: value`, so that no server finds a command or an end here. */
        if (space ? space == push->line.at || space[-1] != ':'
                  : memchr(push->line.at, '-', push->line.size) != NULL)
            return false;
    }
    return false;
}

static bool read_certificate(struct push *push)
{
    if (!read_certificate_header(push))
        return false;
    while (next_certificate_line(push)) {
        if (git_text_is(push->line, "-----BEGIN PGP SIGNATURE-----") ||
            git_text_is(push->line, "-----BEGIN SSH SIGNATURE-----") ||
            git_text_is(push->line, "-----BEGIN SIGNED MESSAGE-----"))
            return push->content.ref_count && read_signature(push) && !next_line(push);
        if (!read_command(push))
            return false;
    }
    return false;
}

static bool split_capabilities(struct push *push)
{
    const char *nul = memchr(push->line.at, '\0', push->line.size);

    if (nul) {
        const size_t size = (size_t)(nul - push->line.at);

        push->capabilities = (struct git_text){nul + 1, push->line.size - size - 1};
        push->line.size = size;
    }
    return !git_text_has_control(push->capabilities);
}

/* Up to the first flush. There is no command in git's probe, or when all is up to date. */
static bool read_updates(struct push *push)
{
    while (next_line(push)) {
        if (!git_text_skip(&push->line, "shallow "))
            return split_capabilities(push) &&
                   (git_text_is(push->line, "push-cert") ? read_certificate(push)
                                                         : read_commands(push)) &&
                   push->packet == GIT_FLUSH;
        if (!git_text_is_id(push->line))
            return false;
    }
    return push->packet == GIT_FLUSH;
}

static bool is_at_pack(struct push *push, bool is_whole)
{
    struct git_text rest = push->input;

    return rest.size ? git_text_skip(&rest, "PACK") : is_whole;
}

/* Options count whether or not the capability announced them, since a server may not check. */
static bool read_push(struct push *push, bool is_whole)
{
    if (!read_updates(push))
        return false;
    if (!push->content.ref_count) {
        push->packet = push->input.size ? GIT_BAD : GIT_SHORT;
        return is_whole && !push->input.size;
    }
    if (is_at_pack(push, is_whole))
        return true;
    while (next_line(push))
        push->content.has_push_options = true;
    if (push->packet != GIT_FLUSH)
        return false;
    push->packet = push->input.size < strlen("PACK") ? GIT_SHORT : GIT_BAD;
    return is_at_pack(push, is_whole);
}

static void push_clear(struct push *push)
{
    request_content_clear(&push->content);
}

static enum body_progress read_body(const struct body *body, struct request_content *content)
{
    CLEANUP(push_clear) struct push push = {.input = {body->data, body->size}};
    const char *fault = git_request_fault(body, git_has_type(body, REQUEST_TYPE));

    if (!fault && read_push(&push, body->is_whole)) {
        content->refs = TAKE_PTR(push.content.refs);
        content->ref_count = TAKE(push.content.ref_count, 0);
        content->has_push_options = push.content.has_push_options;
        return BODY_READ;
    }
    if (push.packet == GIT_SHORT && !body->is_whole)
        return BODY_WANTS_MORE;
    content->fault = fault ?: push.content.fault ?: MALFORMED;
    return BODY_UNREADABLE;
}

static bool has_capability(const struct push *push, const char *name)
{
    struct git_text rest = push->capabilities;

    for (;;) {
        const char *space = rest.size ? memchr(rest.at, ' ', rest.size) : NULL;
        const size_t size = space ? (size_t)(space - rest.at) : rest.size;

        if (git_text_is((struct git_text){rest.at, size}, name))
            return true;
        if (!space)
            return false;
        rest = (struct git_text){space + 1, rest.size - size - 1};
    }
}

static void put_line(struct buffer *out, const char *prefix, const char *first, const char *second)
{
    struct git_text text = {second, strnlen(second, TEXT_MAX)};

    git_text_chomp(&text);

    AUTO_FREE char *line = xasprintf("%s %.*s\n", first, (int)text.size, text.at);

    for (char *feed = line; (feed = strchr(feed, '\n')) && feed[1];)
        *feed = ' ';
    git_packet_put(out, prefix, line, strlen(line));
}

/* Both versions of report-status spell a failure alike. `first` is said once, and then `brief`. */
static void put_report(struct buffer *out, const struct push *push, bool has_all_refs,
                       const char *first, const char *brief)
{
    put_line(out, "", "unpack", has_all_refs ? "ok" : first);
    for (size_t i = 0; i < push->content.ref_count; i++)
        put_line(out, "ng ", push->content.refs[i].name, i ? brief : first);
    buffer_append(out, "0000", 4);
}

static void put_in_bands(struct buffer *out, const char *text, struct buffer *report)
{
    git_packet_put(out, "\2", text, strnlen(text, TEXT_MAX));
    while (buffer_size(report)) {
        const size_t size = MIN(buffer_size(report), GIT_PACKET_MAX - 5);

        git_packet_put(out, "\1", buffer_data(report), size);
        buffer_consume(report, size);
    }
    buffer_append(out, "0000", 4);
}

/* Git shows the body of no reply to a POST but a 200. */
static bool refuse_push(const struct body *body, const char *reason, const char *text,
                        struct own_reply *reply)
{
    CLEANUP(push_clear) struct push push = {.input = {body->data, body->size}};

    if (!git_has_type(body, REQUEST_TYPE))
        return false;

    const bool has_all_refs = read_updates(&push);
    const bool is_probe = has_all_refs && !push.content.ref_count && !push.input.size;

    /* A client that asks for no report would take a 200 for success. */
    if (!is_probe && !has_capability(&push, "report-status") &&
        !has_capability(&push, "report-status-v2"))
        return false;
    *reply = (struct own_reply){.status = 200, .type = "application/x-git-receive-pack-result"};
    /* Git reads no reply to its probe. It goes on to the push itself, and is told then. */
    if (is_probe)
        return true;

    AUTO_FREE char *brief = xasprintf("refused by egressctl: %s", reason);

    if (has_capability(&push, "side-band-64k")) {
        CLEANUP(buffer_clear) struct buffer report = {0};

        put_report(&report, &push, has_all_refs, brief, brief);
        put_in_bands(&reply->body, text, &report);
    } else {
        put_report(&reply->body, &push, has_all_refs, text, brief);
    }
    return true;
}

const struct body_reader git_push_reader = {
    .limit = 4 << 20,
    .over_limit = "the push's list of refs is over 4 MB",
    .reads_start = true,
    .read = read_body,
    .refuse = refuse_push,
};
