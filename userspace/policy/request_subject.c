#include "policy/request_subject.h"

#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "policy/url_text.h"

#define FETCH_SERVICE "service=git-upload-pack"
#define PUSH_SERVICE "service=git-receive-pack"

/* PHP reads a dot in a parameter's name as an underscore. */
static bool is_method_parameter(const char *name, size_t length)
{
    char decoded[sizeof("_method") * URL_ESCAPE_LENGTH + 1] = "";

    while (length && (*name == '+' || url_escape_at(name) == ' ')) {
        length -= *name == '+' ? 1 : URL_ESCAPE_LENGTH;
        name += *name == '+' ? 1 : URL_ESCAPE_LENGTH;
    }
    url_decode(name, length < sizeof(decoded) ? length : sizeof(decoded) - 1, decoded);
    return (*decoded == '_' || *decoded == '.') && strncasecmp(decoded + 1, "method", 6) == 0 &&
           (!decoded[7] || decoded[7] == '[');
}

static bool has_method_parameter(const char *query)
{
    for (bool is_name = true; *query; query++) {
        if (is_name && (*query == '_' || *query == '.' || *query == '%' || *query == '+') &&
            is_method_parameter(query, strcspn(query, "=&;")))
            return true;
        is_name = *query == '&' || *query == ';';
    }
    return false;
}

struct method subject_method(const struct policy_request *request, const char *query)
{
    const bool is_any = request->has_override || has_method_parameter(query);
    const bool is_bare = !request->has_body && !request->is_upgrade && !is_any;

    return (struct method){.name = request->method,
                           .is_read = verbs_is_read(request->method, is_bare),
                           .is_any = is_any};
}

void subject_clear(struct subject *subject)
{
    readings_clear(&subject->readings);
}

const struct readings *subject_readings(struct subject *subject)
{
    if (!subject->readings.count)
        readings_find(&subject->readings, subject->request->path, subject->path_length);
    return &subject->readings;
}

bool subject_has(const struct subject *subject, enum body_format format)
{
    return subject->request->content && subject->request->content->formats & BODY_BIT(format);
}

static bool has_method(const struct subject *subject, const char *name)
{
    return !subject->act.method.is_any && !subject->request->is_upgrade &&
           strcmp(subject->request->method, name) == 0;
}

static bool is_bare_get(const struct subject *subject)
{
    return subject->act.method.is_read && *subject->request->method == 'G';
}

/* The verbs that a request to this endpoint may have, by its method and its query. */
static unsigned git_verbs(const struct subject *subject, enum git_endpoint endpoint)
{
    const bool is_post = has_method(subject, "POST") && !*subject->query;

    switch (endpoint) {
    case GIT_REFS:
        if (is_bare_get(subject) && strcmp(subject->query, FETCH_SERVICE) == 0)
            return VERB_FETCH;
        return is_bare_get(subject) && strcmp(subject->query, PUSH_SERVICE) == 0 ? VERB_PUSH : 0;
    case GIT_UPLOAD_PACK:
        return is_post ? VERB_FETCH : 0;
    case GIT_RECEIVE_PACK:
    case GIT_LFS_VERIFY:
        return is_post ? VERB_PUSH : 0;
    case GIT_LFS_BATCH:
        return is_post ? VERBS_GIT : 0;
    case GIT_LFS_OBJECT:
        if (*subject->query)
            return 0;
        return is_bare_get(subject) ? VERB_FETCH : has_method(subject, "PUT") ? VERB_PUSH : 0;
    default:
        return 0;
    }
}

/* To some server, /delete;/git-upload-pack is /delete. */
static bool is_git_in_every_reading(struct subject *subject, enum git_endpoint endpoint)
{
    const struct readings *readings = subject_readings(subject);

    for (size_t i = 1; i < readings->strict_count; i++)
        if (git_path_parse(readings->all[i].text, readings->all[i].length).endpoint != endpoint)
            return false;
    return !readings->are_too_many && !readings->leaves_root;
}

static enum body_format format_at(enum git_endpoint endpoint)
{
    switch (endpoint) {
    case GIT_UPLOAD_PACK:
        return BODY_GIT_FETCH;
    case GIT_RECEIVE_PACK:
        return BODY_GIT_PUSH;
    case GIT_LFS_BATCH:
        return BODY_LFS_BATCH;
    default:
        return BODY_FORMATS;
    }
}

static unsigned batch_verb(const struct subject *subject)
{
    return subject->request->content->is_lfs_upload ? VERB_PUSH : VERB_FETCH;
}

/* A fetch is a read. One that cannot be read as a fetch is not, and so is a write. */
static void note_fetch(struct subject *subject)
{
    struct act *act = &subject->act;

    if (act->is.known & VERB_FETCH) {
        act->is.known ^= act->method.is_read ? 0 : VERB_READ | VERB_WRITE;
    } else if (act->is.unread & VERB_FETCH) {
        act->is.unread |= VERB_READ;
        if (!subject->request->content) {
            act->is.known &= ~VERB_WRITE;
            act->is.unread |= VERB_WRITE;
        }
    }
    act->may_be.known = act->is.known & (VERB_READ | VERB_WRITE);
    act->may_be.unread = act->is.unread & VERB_WRITE;
}

/* Spares most reads a search of their paths. */
static bool may_be_git(const struct subject *subject)
{
    if (!subject->act.method.is_read)
        return true;
    return *subject->query ? *subject->query == *FETCH_SERVICE
                           : strstr(subject->request->path, "lfs/") != NULL;
}

static void find_git_verb(struct subject *subject)
{
    const enum git_endpoint endpoint =
        git_path_parse(subject->request->path, subject->path_length).endpoint;
    const unsigned verbs = endpoint ? git_verbs(subject, endpoint) : 0;
    const enum body_format format = format_at(endpoint);
    struct act *act = &subject->act;

    if (!verbs || !is_git_in_every_reading(subject, endpoint))
        return;
    subject->git = endpoint;
    if (format != BODY_FORMATS && !subject_has(subject, format))
        act->is.unread |= verbs;
    else
        act->is.known |= format == BODY_LFS_BATCH ? batch_verb(subject) : verbs;
    act->is_preliminary = act->is.known & VERB_PUSH &&
                          (endpoint == GIT_REFS || endpoint == GIT_LFS_VERIFY ||
                           (endpoint == GIT_RECEIVE_PACK && !subject->request->content->ref_count));
    note_fetch(subject);
}

/* MCP opens a stream with a GET, and ends a session with a DELETE. */
static void find_endpoint_verbs(struct subject *subject)
{
    const struct policy_request *request = subject->request;
    struct act *act = &subject->act;

    if (subject_has(subject, BODY_MCP))
        act->tool = request->content->tool;
    if (is_bare_get(subject) || (has_method(subject, "DELETE") && !request->has_body)) {
        act->is.known |= VERB_CALL;
    } else if (has_method(subject, "POST")) {
        *(subject_has(subject, BODY_MCP) ? &act->is.known : &act->is.unread) |= VERB_CALL;
        if (!subject_has(subject, BODY_GRAPHQL))
            act->is.unread |= VERB_QUERY;
        else if (request->content->is_query)
            act->is.known |= VERB_QUERY;
    }
}

void subject_start(struct subject *subject, const struct policy_request *request)
{
    const char *end = strchrnul(request->path, '?');

    subject->request = request;
    subject->readings = (struct readings){0};
    subject->git = GIT_NONE;
    subject->is_doubted = false;
    subject->git_formats = 0;
    subject->path_length = (size_t)(end - request->path);
    subject->query = end + (*end == '?');
    subject->is_any_path = request->has_path_override || *request->path != '/';
    subject->act = (struct act){0};
    subject->act.method = subject_method(request, subject->query);
    subject->act.is.known = subject->act.may_be.known =
        subject->act.method.is_read ? VERB_READ : VERB_WRITE;
    subject->act.has_query = *subject->query;
    subject->act.has_push_options =
        subject_has(subject, BODY_GIT_PUSH) && request->content->has_push_options;
    if (!subject->is_any_path && may_be_git(subject))
        find_git_verb(subject);
    find_endpoint_verbs(subject);
}

static unsigned doubt_refs(const struct subject *subject)
{
    if (!*subject->query || strcmp(subject->query, FETCH_SERVICE) == 0)
        return VERB_FETCH;
    return strcmp(subject->query, PUSH_SERVICE) == 0 ? VERB_PUSH : VERBS_GIT;
}

static void doubt_git(struct subject *subject, enum git_endpoint endpoint)
{
    const enum body_format format = format_at(endpoint);
    struct act *act = &subject->act;
    unsigned verbs = VERB_FETCH;

    if (format != BODY_FORMATS)
        subject->git_formats |= BODY_BIT(format);
    if (endpoint == GIT_REFS) {
        verbs = doubt_refs(subject);
        if (*subject->query)
            subject->git_formats |= BODY_BIT(verbs == VERB_PUSH ? BODY_GIT_PUSH : BODY_GIT_FETCH);
    } else if (endpoint == GIT_RECEIVE_PACK || endpoint == GIT_LFS_VERIFY) {
        verbs = VERB_PUSH;
    } else if (endpoint == GIT_LFS_OBJECT && !act->method.is_read) {
        verbs = git_verbs(subject, endpoint) ?: VERBS_GIT;
    } else if (endpoint == GIT_LFS_BATCH) {
        verbs = subject_has(subject, format) ? batch_verb(subject) : 0;
        act->may_be.unread |= verbs ? 0 : VERBS_GIT | VERB_READ;
    }
    act->may_be.known |= verbs | (verbs & VERB_FETCH ? VERB_READ : 0);
    if (endpoint == GIT_RECEIVE_PACK && !subject_has(subject, format))
        act->names.unread |= VERB_PUSH;
}

/* Whatever is sent to an endpoint may be its verb, but for a POST that is known to be no query. */
static void doubt_endpoint(struct subject *subject)
{
    struct act *act = &subject->act;
    const bool is_post = has_method(subject, "POST");

    act->may_be.known |= VERB_CALL;
    if (is_post && !act->has_query) {
        act->may_be.known |= act->is.known & VERB_QUERY;
        act->may_be.unread |= act->is.unread & VERB_QUERY;
    } else {
        act->may_be.known |= VERB_QUERY;
    }
    if (!subject_has(subject, BODY_MCP) &&
        (is_post || subject->request->has_body || subject->request->is_upgrade))
        act->names.unread |= VERB_CALL;
}

void subject_doubt(struct subject *subject)
{
    if (TAKE(subject->is_doubted, true))
        return;
    doubt_endpoint(subject);

    const struct readings *readings = subject->is_any_path ? NULL : subject_readings(subject);

    for (size_t i = 0; readings && i < readings->count; i++) {
        const enum git_endpoint endpoint =
            git_path_parse_leniently(readings->all[i].text, readings->all[i].length).endpoint;

        if (endpoint)
            doubt_git(subject, endpoint);
    }
    if (!readings || readings->are_too_many) {
        subject->act.may_be.known |= VERBS_GIT | VERBS_ENDPOINT | VERB_READ;
        subject->act.names.known = subject->act.method.is_read ? 0 : VERB_PUSH | VERB_CALL;
    }
}
