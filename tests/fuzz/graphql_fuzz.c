/* An input is a GraphQL document, and also the body of a request. */
#include "fuzz.h"

#include "../unit/json_bodies.h"

enum verdict {
    UNREADABLE,
    QUERY,
    OTHER
};

static enum verdict read_body(const void *data, size_t size)
{
    const struct head head = HEAD(JSON_TYPE);
    const struct body body = post_of(&head, data, size);
    struct request_content content = {0};
    const bool is_read = graphql_reader.read(&body, &content) == BODY_READ;

    REQUIRE(is_read == !content.fault && (is_read || !content.is_query));
    return !is_read ? UNREADABLE : content.is_query ? QUERY : OTHER;
}

static enum verdict read_document(const char *before, const char *text, const char *after,
                                  size_t flags)
{
    AUTO_JSON json_t *request = json_pack("{s:s++}", "query", before, text, after);
    AUTO_FREE char *json = json_dumps(request, flags);

    return json ? read_body(json, strlen(json)) : UNREADABLE;
}

static void check_document(const char *text)
{
    const enum verdict verdict = read_document("", text, "", 0);

    REQUIRE(read_document("", text, "", JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH) == verdict);
    REQUIRE(verdict != OTHER || strstr(text, "mutation") || strstr(text, "subscription"));
    REQUIRE(read_document("mutation{a}", text, "", 0) != QUERY);
    if (verdict == UNREADABLE)
        return;
    REQUIRE(read_document("", text, "\nmutation{a}", 0) == OTHER);
    REQUIRE(read_document("{a}", text, "\n{a}", 0) == verdict);
    REQUIRE(read_document("", text, "\n}", 0) == UNREADABLE);
}

/* Where Jansson can read the body as it is, the verdict is that of the document that it finds. */
static void check_request(const uint8_t *data, size_t size)
{
    const enum verdict verdict = read_body(data, size);
    json_error_t error;
    AUTO_JSON json_t *request =
        json_loadb((const char *)data, size, JSON_REJECT_DUPLICATES, &error);

    if (verdict == UNREADABLE)
        return;
    if (request)
        REQUIRE(read_document("", json_text(request, "query"), "", 0) == verdict);
    else
        REQUIRE(json_error_code(&error) == json_error_numeric_overflow ||
                memmem(data, size, "\\u", 2));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);

    check_document(text);
    check_request(data, size);
    return 0;
}
