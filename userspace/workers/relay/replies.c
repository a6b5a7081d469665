/* What the gate does about a server's reply: a second try after a 401, and what to take out. */
#include <string.h>
#include <strings.h>

#include "workers/relay/bodies/tool_list.h"
#include "workers/relay/reply_filter.h"
#include "workers/relay/rules.h"
#include "workers/relay/secrets/scrubber.h"
#include "workers/relay/verdict.h"

#define GRPC_TYPE "application/grpc"
#define CONNECT_TYPE "application/connect+"

/* Takes a secret's new value, if there is one, and the rules still let the request out. */
static bool renew(struct gate_verdict *verdict)
{
    struct gate_request *request = verdict->request;
    const size_t held = buffer_size(&verdict->hold.bytes);
    CLEANUP(outgoing_clear) struct outgoing outgoing = {0};
    struct ruling_facts facts = verdict->facts;

    if (verdict->cannot_repeat || verdict->phase != PHASE_OPEN)
        return false;
    facts.outgoing = &outgoing;

    struct ruling ruling = ruling_reach(request->site, request, &facts, 0, COUNT_NOTHING);

    if (ruling_reason(&ruling) != REASON_OK || !outgoing.credentials.names ||
        outgoing_has_same_values(&verdict->outgoing, &outgoing))
        return false;
    ruling =
        ruling_reach(request->site, request, &facts, verdict->head_bytes + held, COUNT_NOTHING);
    if (ruling_reason(&ruling) != REASON_OK)
        return false;
    if (held)
        head_edits_drop(&outgoing.edits, &request->head, "expect");
    outgoing = TAKE(verdict->outgoing, outgoing);
    request->sent_bytes += held;
    return true;
}

static void on_refreshed(void *context)
{
    struct gate_verdict *verdict = context;
    const bool repeats = verdict->repeat_timer ? !verdict->cannot_repeat : renew(verdict);

    verdict->refresh = NULL;
    verdict->request->may_repeat = false;
    verdict->reconsidered(verdict->request, repeats);
}

static void on_repeat_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    on_refreshed(context);
}

bool gate_reconsider(struct gate_request *request, gate_reconsidered *done)
{
    struct gate_verdict *verdict = request->verdict;

    verdict->reconsidered = done;
    if (renew(verdict)) {
        verdict->repeat_timer = evtimer_new(gate_loop(), on_repeat_timer, verdict);
        evtimer_add(verdict->repeat_timer, &(struct timeval){0});
        return true;
    }

    /* Even if this one cannot go again, its client's next try then has the new value. */
    verdict->refresh = secrets_refresh(verdict->outgoing.credentials.names, on_refreshed, verdict);
    return verdict->refresh != NULL;
}

/* A tool that needs approval is shown: the model may ask for it. */
static bool is_tool_shown(const char *tool, void *context)
{
    const struct gate_verdict *verdict = context;
    const struct request_content content = {.formats = BODY_BIT(BODY_MCP), .tool = (char *)tool};
    struct policy_request call = verdict->judged;

    call.method = "POST";
    call.has_body = true;
    call.is_approved = true;
    call.content = &content;
    return rules_policy() && policy_decide_request(rules_policy(), &call).decision.allowed;
}

static struct stage *open_tool_list(struct gate_verdict *verdict, const struct head *head)
{
    if (!verdict->outgoing.hides_tools || ruling_is_audit_mode())
        return NULL;
    return tool_list_open(verdict->request->method, verdict->hold.content.tool != NULL, head,
                          is_tool_shown, verdict);
}

static const char *open_upgraded(const struct gate_request *request, const struct head *head,
                                 struct gate_reply *reply)
{
    /* Over HTTP/2, no other protocol is let through. */
    const bool is_websocket =
        strcasecmp(head_find(head, "upgrade") ?: "websocket", "websocket") == 0;

    if (!request->is_scrubbed)
        return NULL;
    if (head_find(head, "sec-websocket-extensions"))
        return "a WebSocket extension that was not offered, in which a secret would not be seen";
    reply->filter = reply_filter_open(CODING_NONE, NULL,
                                      is_websocket ? scrubber_open_websocket() : scrubber_open());
    return NULL;
}

static struct stage *open_scrubber(const struct head *head)
{
    const char *type = head_find(head, "content-type") ?: "";

    return strncmp(type, GRPC_TYPE, strlen(GRPC_TYPE)) == 0 ||
                   strncmp(type, CONNECT_TYPE, strlen(CONNECT_TYPE)) == 0
               ? scrubber_open_grpc()
               : scrubber_open();
}

static const char *open_body(struct gate_request *request, const struct head *head,
                             struct gate_reply *reply)
{
    struct stage *tools = open_tool_list(request->verdict, head);

    if (!tools && !request->is_scrubbed)
        return NULL;

    const enum coding coding = coding_of(head);
    const bool is_readable =
        coding == CODING_NONE || (coding != CODING_UNKNOWN && !head_find(head, "content-range"));

    if (!is_readable) {
        if (tools)
            tools->free(tools);
        return "a Content-Encoding that was not asked for, which the relay cannot look into";
    }
    reply->filter =
        reply_filter_open(coding, tools, request->is_scrubbed ? open_scrubber(head) : NULL);
    reply->changes_length = tools || coding != CODING_NONE;
    if (reply->changes_length) {
        static const char *const outdated[] = {"content-length", "content-encoding", "content-md5",
                                               "content-digest", "repr-digest",      "digest"};

        for (size_t i = 0; i < ARRAY_SIZE(outdated); i++)
            head_edits_drop(&reply->edits, head, outdated[i]);
    }
    return NULL;
}

const char *gate_open_reply(struct gate_request *request, const struct head *head,
                            enum gate_payload payload, struct gate_reply *reply)
{
    request->may_repeat = false;
    hold_release(&request->verdict->hold);
    if (payload == PAYLOAD_NONE)
        return NULL;
    return (payload == PAYLOAD_BODY ? open_body(request, head, reply)
                                    : open_upgraded(request, head, reply));
}

void gate_scrub(char *text, size_t length)
{
    scrubber_scrub(text, length);
}
