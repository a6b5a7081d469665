#include "workers/relay/notice.h"

#include <stdarg.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "events/describe.h"
#include "events/record.h"
#include "events/text.h"
#include "policy/request.h"
#include "workers/relay/control.h"

#define TOOL_NAME_SIZE 512

struct url {
    char text[RELAY_URL_MAX + 1];
    size_t length;
};

static void put(struct url *url, const char *text, size_t length)
{
    length = MIN(length, RELAY_URL_MAX - url->length);
    memcpy(url->text + url->length, text, length);
    url->length += length;
    url->text[url->length] = '\0';
}

static void put_text(struct url *url, const char *text)
{
    put(url, text, strlen(text));
}

/* Values often hold keys, in a fragment as in a query. A word with no `=` may be one itself. */
static void put_without_values(struct url *url, const char *text)
{
    const size_t path = strcspn(text, "?#");

    put(url, text, path);
    for (text += path; *text && *text != '#';) {
        const size_t field = 1 + strcspn(text + 1, "&#"), key = 1 + strcspn(text + 1, "=&#");

        put(url, text, text[key] == '=' ? key + 1 : 1);
        text += field;
    }
}

static void put_location(struct url *url, const char *location)
{
    const char *slashes = strstr(location, "//");

    if (slashes && (size_t)(slashes - location) == strcspn(location, "/?#")) {
        const char *authority = slashes + 2;
        const char *at = memrchr(authority, '@', strcspn(authority, "/?#"));

        put(url, location, (size_t)(authority - location));
        location = at ? at + 1 : authority;
    }
    put_without_values(url, location);
}

static void put_origin(struct url *url, const struct site *site)
{
    const bool is_tls = site->form == FORM_TLS;
    const struct inet_text address =
        *site->name ? (struct inet_text){""} : inet_format(&site->to.address);
    const char *host = *site->name ? site->name : address.text;
    const bool is_ipv6 = strchr(host, ':');
    char port[sizeof(":65535")];

    put_text(url, is_tls ? "https://" : "http://");
    put(url, "[", is_ipv6);
    put_text(url, host);
    put(url, "]", is_ipv6);
    if (site->to.port != (is_tls ? HTTPS_PORT : HTTP_PORT))
        put(url, port, (size_t)snprintf(port, sizeof(port), ":%u", site->to.port));
}

static void format_url(struct url *url, const struct site *site, const struct gate_request *request,
                       bool keeps_values)
{
    url->length = 0;
    url->text[0] = '\0';
    if (!request || !request->path)
        return;
    put_origin(url, site);
    if (*request->path == '/')
        (keeps_values ? put_text : put_without_values)(url, request->path);
}

/* For `learn`, which must find a verb that matches. */
static void note_method(struct relay_event *event, const struct gate_request *request)
{
    if (!request || !request->method || !request->path)
        return;

    const struct method method = policy_request_method(&(struct policy_request){
        .method = request->method,
        .path = request->path,
        .has_body = request->has_body,
        .is_upgrade = request->is_upgrade,
        .has_override = request->has_override,
    });

    event->is_write = !method.is_read;
    event->has_override = method.is_any;
}

/* Beside an `ask` rule it is the grant for an approver, and would do nothing in a policy. */
static const char *suggestion_of(const struct notice *notice)
{
    return notice->event.obstacle ? NULL : notice->suggestion;
}

/* As many as fit, each whole. */
static void list_refs(struct url *list, const struct request_content *content)
{
    list->length = 0;
    list->text[0] = '\0';
    for (size_t i = 0; content && i < content->ref_count; i++) {
        if (list->length + 1 + strlen(content->refs[i].name) > RELAY_URL_MAX)
            break;
        put(list, " ", i > 0);
        put_text(list, content->refs[i].name);
    }
}

void notice_send(const struct notice *notice, const struct site *site,
                 const struct gate_request *request)
{
    struct relay_event event = notice->event;
    struct url url, location, refs;
    char tool[TOOL_NAME_SIZE] = "";

    note_method(&event, request);
    /* A key that was refused for being foreign may be the user's own. */
    format_url(&url, site, request,
               event.verdict == VERDICT_DENY && event.reason != REASON_FOREIGN_CREDENTIAL);
    format_url(&location, site, NULL, false);
    if (request && request->location)
        put_location(&location, request->location);
    list_refs(&refs, notice->content);
    if (notice->content && notice->content->tool)
        snprintf(tool, sizeof(tool), "%s", notice->content->tool);
    control_report(&event, (const char *[EVENT_TEXTS]){
                               [EVENT_NAME] = site->name,
                               [EVENT_METHOD] = request ? request->method : NULL,
                               [EVENT_URL] = url.text,
                               [EVENT_LOCATION] = location.text,
                               [EVENT_DETAIL] = notice->detail,
                               [EVENT_RULE_TEXT] = notice->rule_text,
                               [EVENT_RULE_ORIGIN] = notice->rule_origin,
                               [EVENT_SUGGESTION] = suggestion_of(notice),
                               [EVENT_OBSTACLE_RULE] = notice->obstacle_rule,
                               [EVENT_VERB] = notice->verb,
                               [EVENT_TOOL] = tool,
                               [EVENT_REFS] = refs.text,
                               [EVENT_SECRETS] = notice->secrets,
                               [EVENT_REQUEST_ID] = notice->request_id,
                           });
}

void notice_clear(struct notice *notice)
{
    free(notice->rule_text);
    free(notice->rule_origin);
    free(notice->suggestion);
    free(notice->obstacle_rule);
}

static void print_escaped(FILE *out, const char *before, const char *text, int limit)
{
    AUTO_FREE char *escaped = text_escape(text);

    fprintf(out, "%s%.*s%s", before, limit, escaped, strlen(escaped) > (size_t)limit ? "..." : "");
}

static void print_remedy(FILE *out, const struct notice *notice, const struct site *site,
                         const json_t *event)
{
    const char *advice =
        notice->event.obstacle ? describe_obstacle(notice->event.obstacle) : describe_advice(event);

    if (suggestion_of(notice))
        print_escaped(out, "The user can permit it with this rule: allow ", notice->suggestion,
                      500);
    else if (advice)
        fprintf(out, "For the user: %s.", advice);
    else if (notice->event.by_kernel && notice->event.reason == REASON_WRONG_NAME &&
             site->form == FORM_HTTP && hint_is_plain_name(site->name))
        fprintf(out, "Look the name up and connect to that. It needs this rule: allow http://%s:%u",
                site->name, site->to.port);
    else
        return;
    fputc('\n', out);
}

void notice_explain(const struct notice *notice, const struct site *site,
                    const struct gate_request *request, struct refusal *refusal)
{
    const char *reason = reason_name(notice->event.reason);
    AUTO_JSON json_t *event = json_pack("{s:s, s:s, s:s}", "reason", reason, "layer",
                                        layer_name(LAYER_HTTP), "verdict", "deny");
    AUTO_FREE char *cause = describe_reason(event);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    struct url url;

    format_url(&url, site, request, true);
    if (url.length && request->method) {
        print_escaped(out, "egressctl, this sandbox's firewall, refused ", request->method, 40);
        print_escaped(out, " ", url.text, 200);
    } else {
        fputs("egressctl, this sandbox's firewall, refused the request", out);
    }
    print_escaped(out, "\nCause: ", notice->detail ?: cause, 400);
    if (notice->event.reason == REASON_DENY_RULE && notice->rule_text)
        print_escaped(out, ": ", notice->rule_text, 200);
    fputs(".\n", out);
    print_remedy(out, notice, site, event);

    AUTO_FREE char *text = text_stream_close(&stream);

    *refusal = (struct refusal){.status = notice->event.status, .reason = reason};
    snprintf(refusal->text, sizeof(refusal->text), "%s", text);
}

void refusal_set(struct refusal *refusal, unsigned status, const char *reason, const char *format,
                 ...)
{
    char cause[sizeof(refusal->text)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);

    const size_t length = strlen(cause);
    if (length && cause[length - 1] == '\n')
        cause[length - 1] = '\0';

    AUTO_FREE char *escaped = text_escape(cause);

    *refusal = (struct refusal){.status = status, .reason = reason};
    snprintf(refusal->text, sizeof(refusal->text), "egressctl: %.1400s\n", escaped);
}
