/* A request to git-upload-pack, in protocol 0, 1 (gitprotocol-pack) or 2 (gitprotocol-v2). */
#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "workers/relay/bodies/git_packet.h"

#define REQUEST_TYPE "application/x-git-upload-pack-request"
#define TEXT_MAX 4096

/* The parts of a request, which differ in the lines that they hold. */
enum section {
    V0 = 1 << 0,
    V2_CAPABILITIES = 1 << 1,
    V2_LS_REFS = 1 << 2,
    V2_FETCH = 1 << 3,
    V2_OBJECT_INFO = 1 << 4,
    V2_BUNDLE_URI = 1 << 5,
};

static bool is_nothing(struct git_text text)
{
    return !text.size;
}

static bool is_text(struct git_text text)
{
    return text.size <= TEXT_MAX && !git_text_has_control(text);
}

static bool is_number(struct git_text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isdigit((unsigned char)text.at[i]))
            return false;
    return text.size && text.size <= 20;
}

static bool is_id_with_capabilities(struct git_text text)
{
    struct git_text id;

    return git_text_take_id(&text, &id) && (!text.size || *text.at == ' ') && is_text(text);
}

static const struct {
    const char *start;
    bool (*is_rest)(struct git_text text);
    unsigned sections;
} known_lines[] = {
    {"have ", git_text_is_id, V0 | V2_FETCH},
    {"want ", git_text_is_id, V2_FETCH},
    {"want ", is_id_with_capabilities, V0},
    {"shallow ", git_text_is_id, V0 | V2_FETCH},
    {"deepen ", is_number, V0 | V2_FETCH},
    {"deepen-since ", is_number, V0 | V2_FETCH},
    {"deepen-not ", is_text, V0 | V2_FETCH},
    {"filter ", is_text, V0 | V2_FETCH},
    {"done", is_nothing, V0 | V2_FETCH},
    {"want-ref ", is_text, V2_FETCH},
    {"packfile-uris ", is_text, V2_FETCH},
    {"deepen-relative", is_nothing, V2_FETCH},
    {"thin-pack", is_nothing, V2_FETCH},
    {"no-progress", is_nothing, V2_FETCH},
    {"include-tag", is_nothing, V2_FETCH},
    {"ofs-delta", is_nothing, V2_FETCH},
    {"sideband-all", is_nothing, V2_FETCH},
    {"wait-for-done", is_nothing, V2_FETCH},
    {"ref-prefix ", is_text, V2_LS_REFS},
    {"peel", is_nothing, V2_LS_REFS},
    {"symrefs", is_nothing, V2_LS_REFS},
    {"unborn", is_nothing, V2_LS_REFS},
    {"oid ", git_text_is_id, V2_OBJECT_INFO},
    {"size", is_nothing, V2_OBJECT_INFO},
    {"agent=", is_text, V2_CAPABILITIES},
    {"object-format=", is_text, V2_CAPABILITIES},
    {"session-id=", is_text, V2_CAPABILITIES},
    {"server-option=", is_text, V2_CAPABILITIES},
    {"promisor-remote=", is_text, V2_CAPABILITIES},
};

static bool is_known(struct git_text line, enum section section)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_lines); i++) {
        struct git_text rest = line;

        if ((known_lines[i].sections & section) && git_text_skip(&rest, known_lines[i].start))
            return known_lines[i].is_rest(rest);
    }
    return false;
}

/* The section that holds this command's arguments, or 0. */
static enum section command_section(struct git_text line)
{
    return git_text_is(line, "command=ls-refs")       ? V2_LS_REFS
           : git_text_is(line, "command=fetch")       ? V2_FETCH
           : git_text_is(line, "command=object-info") ? V2_OBJECT_INFO
           : git_text_is(line, "command=bundle-uri")  ? V2_BUNDLE_URI
                                                      : 0;
}

static enum git_packet take_line(struct git_text *input, struct git_text *line)
{
    const enum git_packet packet = git_packet_take(input, line);

    if (packet == GIT_LINE)
        git_text_chomp(line);
    return packet;
}

static bool is_v0_request(struct git_text input)
{
    bool may_end = false;

    while (input.size) {
        struct git_text line;
        const enum git_packet packet = take_line(&input, &line);

        if (packet != GIT_FLUSH && (packet != GIT_LINE || !is_known(line, V0)))
            return false;
        may_end = packet == GIT_FLUSH || git_text_is(line, "done");
    }
    return may_end;
}

static bool is_v2_request(struct git_text input)
{
    enum section arguments = 0;
    enum git_packet packet;
    struct git_text line;

    while ((packet = take_line(&input, &line)) == GIT_LINE) {
        if (!arguments && command_section(line))
            arguments = command_section(line);
        else if (!is_known(line, V2_CAPABILITIES))
            return false;
    }
    if (packet == GIT_DELIMITER)
        while ((packet = take_line(&input, &line)) == GIT_LINE)
            if (!is_known(line, arguments))
                return false;
    return arguments && packet == GIT_FLUSH && !input.size;
}

static enum body_progress read_fetch(const struct body *body, struct request_content *content)
{
    const struct git_text input = {body->data, body->size};
    const char *fault = git_request_fault(body, git_has_type(body, REQUEST_TYPE));

    if (!fault && !is_v0_request(input) && !is_v2_request(input))
        fault = "its body is not a fetch in git's protocol";
    if (!fault)
        return BODY_READ;
    content->fault = fault;
    return BODY_UNREADABLE;
}

/* Git shows the body of no reply to a POST but a 200. */
static bool refuse_fetch(const struct body *body, const char *reason, const char *text,
                         struct own_reply *reply)
{
    struct git_text input = {body->data, body->size}, line;
    struct git_text message = {text, strnlen(text, TEXT_MAX)};
    const enum git_packet first = git_packet_take(&input, &line);
    const bool is_probe = first == GIT_FLUSH && !input.size;

    (void)reason;
    if (!git_has_type(body, REQUEST_TYPE) || (first != GIT_LINE && !is_probe))
        return false;
    *reply = (struct own_reply){.status = 200, .type = "application/x-git-upload-pack-result"};
    git_text_chomp(&message);
    if (!is_probe)
        git_packet_put(&reply->body, "ERR ", message.at, message.size);
    return true;
}

const struct body_reader git_fetch_reader = {
    .limit = 16 << 20,
    .over_limit = "the fetch's request is over 16 MB",
    .read = read_fetch,
    .refuse = refuse_fetch,
};
