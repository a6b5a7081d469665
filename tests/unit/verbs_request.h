/*
 * A request to h.test from a text: its method, its path, and then words. One says what its body is:
 * fetch, push, download, upload, query, mutation, mcp, or bad for one that no reader takes. After
 * push come branches or full refs, with a colon before a deletion; after mcp comes a tool.
 */
#pragma once

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/request.h"

#define SAMPLE_FAULT "no reader takes it"

/* Starts zeroed, and must not move. */
struct sample {
    char *text;
    struct policy_request request;
    struct request_content body; /* as its own reader gives it */
    struct request_content read; /* borrows from `body` */
};

static inline void sample_clear(struct sample *sample)
{
    free(sample->text);
    request_content_clear(&sample->body);
}

static inline void sample_add_name(struct request_content *body, const char *word)
{
    const char *name = word + (*word == ':');

    if (body->formats == BODY_BIT(BODY_MCP))
        free(TAKE(body->tool, xstrdup(word)));
    if (body->formats == BODY_BIT(BODY_GIT_PUSH))
        APPEND(body->refs, body->ref_count,
               (struct ref_update){
                   xasprintf("%s%s", strncmp(name, "refs/", 5) == 0 ? "" : "refs/heads/", name),
                   *word == ':'});
}

static inline bool sample_set_body(struct sample *sample, const char *word)
{
    static const struct {
        const char *word;
        struct request_content content;
    } bodies[] = {
        {"bad", {0}},
        {"fetch", {.formats = BODY_BIT(BODY_GIT_FETCH)}},
        {"push", {.formats = BODY_BIT(BODY_GIT_PUSH)}},
        {"download", {.formats = BODY_BIT(BODY_LFS_BATCH)}},
        {"upload", {.formats = BODY_BIT(BODY_LFS_BATCH), .is_lfs_upload = true}},
        {"mutation", {.formats = BODY_BIT(BODY_GRAPHQL)}},
        {"query", {.formats = BODY_BIT(BODY_GRAPHQL), .is_query = true}},
        {"mcp", {.formats = BODY_BIT(BODY_MCP)}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(bodies) && !sample->request.has_body; i++) {
        if (strcmp(word, bodies[i].word) == 0) {
            sample->body = bodies[i].content;
            return sample->request.has_body = true;
        }
    }
    return false;
}

static inline void sample_parse(struct sample *sample, const char *text)
{
    struct policy_request *request = &sample->request;
    char *rest = sample->text = xstrdup(text);

    *request = (struct policy_request){.target.name = "h.test", .port = HTTPS_PORT, .is_tls = true};
    request->method = strsep(&rest, " ");
    request->path = strsep(&rest, " ") ?: "";
    for (const char *word; (word = strsep(&rest, " "));) {
        if (strcmp(word, "override") == 0)
            request->has_override = true;
        else if (strcmp(word, "elsewhere") == 0)
            request->has_path_override = true;
        else if (strcmp(word, "upgrade") == 0)
            request->is_upgrade = true;
        else if (strcmp(word, "approved") == 0)
            request->is_approved = true;
        else if (strcmp(word, "options") == 0)
            sample->body.has_push_options = true;
        else if (!sample_set_body(sample, word))
            sample_add_name(&sample->body, word);
    }
}

/* As the relay does: the body is read only as what the policy asks for. */
static inline struct request_decision sample_decide(const struct policy *policy,
                                                    struct sample *sample)
{
    sample->request.content = NULL;

    const struct request_decision first = policy_decide_request(policy, &sample->request);

    if (!first.needs)
        return first;
    sample->read = first.needs & sample->body.formats ? sample->body : (struct request_content){0};
    sample->read.fault = first.needs == sample->read.formats ? NULL : SAMPLE_FAULT;
    sample->request.content = &sample->read;
    return policy_decide_request(policy, &sample->request);
}
