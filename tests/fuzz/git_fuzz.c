/* An input is a body, which each of git's three readers reads and refuses. */
#include "fuzz.h"

#include "../unit/git_body.h"
#include "workers/relay/bodies/git_packet.h"

#define AUTO_CONTENT CLEANUP(request_content_clear) struct request_content

/* As the loosest server would: each line before the first flush that starts with an id. */
static size_t count_commands(struct git_text input)
{
    struct git_text line;
    size_t count = 0;

    while (git_packet_take(&input, &line) == GIT_LINE) {
        struct git_text id;

        count += git_text_take_id(&line, &id) && git_text_skip(&line, " ");
        REQUIRE(!line.size || !memchr(line.at, '\n', line.size - 1));
    }
    return count;
}

static void check_push(const char *data, size_t size, const struct request_content *content)
{
    REQUIRE(count_commands((struct git_text){data, size}) == content->ref_count);
    for (size_t i = 0; i < content->ref_count; i++) {
        const char *name = content->refs[i].name;
        AUTO_FREE char *spaced = xasprintf(" %s", name);

        REQUIRE(memmem(data, size, spaced, strlen(spaced)));
        REQUIRE(strncmp(name, "refs/", 5) == 0 && !strstr(name, "..") && !strpbrk(name, " \t\r\n"));
    }
}

/* What is decided on a start of the body holds for all of it. */
static void check_start(const char *data, size_t size, const struct request_content *whole)
{
    AUTO_CONTENT start = {0};
    const enum body_progress progress = read_as(&git_push_reader, data, size, false, &start);
    AUTO_FREE char *found = describe_push(&start);
    AUTO_FREE char *expected = describe_push(whole);

    if (progress == BODY_READ)
        REQUIRE(!whole->fault && strcmp(found, expected) == 0);
    else
        REQUIRE(!*found && (progress == BODY_WANTS_MORE || whole->fault));
}

static void check_refusal(const struct body_reader *reader, const char *data, size_t size)
{
    const struct body body = body_for(reader, data, size);
    struct own_reply reply = {0};

    if (!reader->refuse || !reader->refuse(&body, "no-rule", "No.\nAsk.\n", &reply))
        return;

    struct git_text rest = {buffer_data(&reply.body), buffer_size(&reply.body)}, line;

    while (rest.size) {
        const enum git_packet packet = git_packet_take(&rest, &line);

        REQUIRE(packet == GIT_FLUSH || (packet == GIT_LINE && !git_text_skip(&line, "ok ")));
    }
    buffer_clear(&reply.body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct body_reader *const readers[] = {&git_push_reader, &git_fetch_reader,
                                                 &lfs_batch_reader};
    const char *text = (const char *)data;
    bool changes_refs = false;

    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        AUTO_CONTENT content = {0};
        const enum body_progress progress = read_as(readers[i], data, size, true, &content);

        REQUIRE(progress == (content.fault ? BODY_UNREADABLE : BODY_READ));
        REQUIRE(progress != BODY_READ || !changes_refs);
        changes_refs |= content.ref_count > 0;
        if (readers[i] == &git_push_reader) {
            if (progress == BODY_READ)
                check_push(text, size, &content);
            for (size_t cut = 0; cut <= size; cut = cut * 2 + 1)
                check_start(text, size - cut, &content);
        }
        check_refusal(readers[i], text, size);
    }
    return 0;
}
