/* A GraphQL request over HTTP: a POST of one JSON object. */
#include "workers/relay/bodies/body.h"
#include "workers/relay/bodies/graphql_document.h"
#include "workers/relay/bodies/json_body.h"
#include "workers/relay/inflater.h"

/*
 * `curl -d` calls its JSON a form, and GitHub takes it so. To a server that believes the label, a
 * body with no separator is a single field, whose name starts with a brace and means nothing.
 * One that ignores Content-Encoding would find the fields in the compressed bytes.
 */
static bool is_harmless_as_form(const struct body *body)
{
    return (!head_find(body->head, "content-type") ||
            json_body_has_type(body, "application/x-www-form-urlencoded")) &&
           coding_of(body->head) == CODING_NONE && !memchr(body->data, '&', body->size) &&
           !memchr(body->data, ';', body->size);
}

static const char *check_head(const struct body *body)
{
    if (strcmp(body->method, "POST") != 0)
        return "a GraphQL request must be a POST";
    if (!json_body_has_type(body, "application/json") && !is_harmless_as_form(body))
        return "a GraphQL request needs Content-Type: application/json, in UTF-8";
    return NULL;
}

static const char *read_request(const struct body *body, bool *is_query)
{
    static const char *const members[] = {"query", "variables", "operationName", NULL};
    const char *fault = check_head(body);
    AUTO_JSON json_t *request = fault ? NULL : json_body_load(body, JSON_REJECT_DUPLICATES, &fault);

    if (!request)
        return fault;
    if (!json_body_has_only(request, members))
        return "the GraphQL request has a member other than query, variables and operationName";
    if (!json_text(request, "query"))
        return "the GraphQL request has no document in its member query";
    return graphql_document_read(json_text(request, "query"), is_query);
}

static enum body_progress read_graphql(const struct body *body, struct request_content *content)
{
    const char *fault = read_request(body, &content->is_query);

    if (!fault)
        return BODY_READ;
    content->fault = fault;
    return BODY_UNREADABLE;
}

static bool refuse_graphql(const struct body *body, const char *reason, const char *text,
                           struct own_reply *reply)
{
    (void)body;
    json_body_reply(reply, 403,
                    json_pack("{s:[{s:o, s:{s:s, s:s}}]}", "errors", "message",
                              json_body_message(text), "extensions", "code", "FORBIDDEN", "reason",
                              reason));
    return true;
}

const struct body_reader graphql_reader = {
    .limit = 1024 * 1024,
    .over_limit = "the GraphQL request is over 1 MiB",
    .read = read_graphql,
    .refuse = refuse_graphql,
};
