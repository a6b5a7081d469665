#include "events/describe.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/inet.h"
#include "base/paths.h"
#include "events/phrases.h"
#include "events/record.h"
#include "events/text.h"

/* A longer rule would fill the screen, and no one would read it before pasting it. */
#define MAX_RULE_BYTES 600

#define REMOVE_DENY_RULE "remove or narrow the deny rule"

static const struct explanation {
    const char *text;
    const char *advice; /* what lifts the denial, where an allow rule never does */
} explanations[] = {
    [REASON_OK] = {"a rule allows it", NULL},
    [REASON_NO_RULE] = {"no rule allows it", NULL},
    [REASON_DENY_RULE] = {"a deny rule matches", REMOVE_DENY_RULE},
    [REASON_PRIVATE] = {"the address is private", NULL},
    [REASON_METADATA] = {"it is a link-local or cloud metadata address", NULL},
    [REASON_FOREIGN_LISTENER] = {"the listener is outside the sandbox", NULL},
    [REASON_EXPIRED_ADDRESS] = {"the address has expired and needs a new lookup", NULL},
    [REASON_RAW_SOCKET] = {"name rules admit no raw socket", NULL},
    [REASON_DNS_BYPASS] = {"it would bypass the sandbox's resolver", NULL},
    [REASON_SOURCE_ROUTE] = {"the packet carries a source route", NULL},
    [REASON_MALFORMED] = {"it cannot be parsed", NULL},
    [REASON_NO_RESOURCES] = {"a table or a quota is full", NULL},
    [REASON_FORGED_SOURCE] = {"the source address is not the sender's own", NULL},
    [REASON_WRONG_NAME] = {"it asked for a site that no allowed lookup put at this address", NULL},
    [REASON_NO_NAME] = {"it names no site in the way that the rule asks for", NULL},
    [REASON_INBOUND] = {"this peer may not call in", NULL},
    [REASON_RAW_FRAME] = {"the frame did not come from an IP socket", NULL},
    [REASON_LOCKDOWN] = {"the sandbox is locked down", "it needs 'egressctl unlock'"},
    [REASON_LEASE_ENDED] = {"the sandbox's lease has ended", "it needs 'egressctl renew'"},
    [REASON_UPLOAD_CAP] = {"it would pass the rule's upload cap",
                           "raise the 'upload' size that 'egressctl status' shows as used up"},
    [REASON_ZONE] = {"it is outside the zone that the sandbox has entered",
                     "use a new sandbox, or make the rule 'shared'"},
    [REASON_ASK] = {"it has not been approved", NULL},
    [REASON_UNIX_SOCKET] = {"it is outside the sandbox", NULL},
    [REASON_SOCKET_FAMILY] = {"that family leaves the machine without IP", NULL},
    [REASON_WRONG_OWNER] = {"the answer lists that address under a name that was not asked for",
                            "mend the name server, or choose another with --resolver"},
    [REASON_NO_ANSWER] = {"but no name server has answered", NULL},
    [REASON_NO_ROUTE] =
        {"the sandbox's network has no route to a name server",
         "give it a default route, or name a server that it reaches with --resolver"},
    [REASON_NOT_RELAYED] =
        {"its requests are inspected, and this way does not lead through the relay", NULL},
    [REASON_BAD_CERTIFICATE] = {"the server's certificate does not verify",
                                "if you trust its issuer, give that to --upstream-ca"},
    [REASON_UNTRUSTED_AUTHORITY] =
        {"the client does not trust the sandbox's certificate authority",
         "make it trust what 'egressctl ca' prints, or do not inspect that name"},
    [REASON_FOREIGN_CREDENTIAL] = {"it carries another credential than this host's secret",
                                   "if that one is yours too, add 'others' to the secret's rule"},
    [REASON_NO_SECRET] = {"the source of its secret has failed", "mend the file or the command"},
};

_Static_assert(ARRAY_SIZE(explanations) == REASON_COUNT, "every reason is explained");

/* Where a reason means something else for a request than for a packet. */
static const char *const request_texts[REASON_COUNT] = {
    [REASON_MALFORMED] = "it is malformed or ambiguous",
    [REASON_WRONG_NAME] = "it names another site than its connection is for",
    [REASON_NO_RESOURCES] = "it is past a limit of the relay",
    [REASON_NO_ROUTE] = "it is allowed, but the proxy did not connect it",
};

static const char *const obstacle_advice[OBSTACLE_COUNT] = {
    [OBSTACLE_DENY_RULE] = REMOVE_DENY_RULE,
    [OBSTACLE_CEILING] = "whoever set the ceiling must widen it",
    [OBSTACLE_ASK_RULE] = "approve it when asked, or narrow the ask rule",
    [OBSTACLE_ZONE] = "a rule of another zone covers it, so move that rule or share it",
    [OBSTACLE_CAPS] = "more than four upload caps would cover the port, so remove one",
    [OBSTACLE_METADATA] = "only a rule for the address itself opens it",
    [OBSTACLE_PROXY] =
        "this is a proxy, and a rule for it would open all that it reaches; name it with --proxy, and allow the sites",
    [OBSTACLE_NO_LOOKUP] =
        "the program must look up the name that it gives, or the rule that opened the address must be 'opaque'",
};

static struct explanation explain(const json_t *event)
{
    if (event_has_reason(event, REASON_UNIX_SOCKET) && !json_text(event, "socket"))
        return (struct explanation){"by a call that cannot be checked, such as io_uring's", NULL};
    if (json_has_text(event, "incidental", "query-type"))
        return (struct explanation){"that record type is never forwarded", NULL};
    if (json_has_text(event, "incidental", "search-suffix"))
        return (struct explanation){"a search-domain expansion of an allowed name", NULL};
    if (json_has_text(event, "incidental", "spare-address"))
        return (struct explanation){"that address is withheld, and the name has another that works",
                                    NULL};
    if (json_object_get(event, "beyond_ceiling"))
        return (struct explanation){"the ceiling does not allow it",
                                    obstacle_advice[OBSTACLE_CEILING]};
    if (event_has_reason(event, REASON_INBOUND) && json_has_text(event, "verdict", "allow"))
        return (struct explanation){"a new peer that may call in", NULL};
    if (event_has_reason(event, REASON_INBOUND) && json_text(event, "rule"))
        return (struct explanation){"the policy says 'inbound none'", NULL};
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        if (!event_has_reason(event, reason))
            continue;
        if (request_texts[reason] && json_has_text(event, "layer", layer_name(LAYER_HTTP)) &&
            (reason != REASON_WRONG_NAME || json_text(event, "method")))
            return (struct explanation){request_texts[reason], NULL};
        return explanations[reason];
    }
    return (struct explanation){0};
}

const char *describe_obstacle(enum obstacle obstacle)
{
    return obstacle_advice[obstacle];
}

const char *describe_advice(const json_t *event)
{
    for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT; obstacle++)
        if (json_has_text(event, "obstacle", hint_obstacle_name(obstacle)))
            return obstacle_advice[obstacle];
    return json_text(event, "suggestion") ? NULL : explain(event).advice;
}

/*
 * Whether single quotes keep it whole in every shell. A backslash is special inside them in fish,
 * and '!' in csh.
 */
static bool is_quotable(const char *text)
{
    for (; *text; text++)
        if (*text < ' ' || *text > '~' || strchr("'\\!", *text))
            return false;
    return true;
}

/* The daemon writes no other characters, but the file may have been anyone's. */
const char *describe_allowing_rule(const json_t *event)
{
    const char *rule = json_text(event, "suggestion");

    if (rule && strstr(rule, "://"))
        return is_quotable(rule) && strlen(rule) <= MAX_RULE_BYTES ? rule : NULL;
    return rule && !rule[strspn(rule, SHELL_SAFE " :,KMG")] ? rule : NULL;
}

/* It must also name the same file from any directory. */
static bool is_pasteable_path(const char *path)
{
    return path && (*path == '/' || *path == '@') && path[1] && is_quotable(path);
}

static char *quoted_option(const char *option, const char *value, const char *safe)
{
    return xasprintf(value[strspn(value, safe)] ? "%s '%s'" : "%s %s", option, value);
}

char *describe_remedy(const json_t *event)
{
    const char *path = json_text(event, "socket"), *rule = describe_allowing_rule(event);
    struct address peer;

    if (event_has_reason(event, REASON_UNIX_SOCKET) && is_pasteable_path(path))
        return quoted_option("--expose-socket", path, PATH_SAFE);
    if (explain(event).text == explanations[REASON_INBOUND].text && event_address(event, &peer))
        return xasprintf("'inbound from %s' in a policy", inet_format(&peer).text);
    return rule ? quoted_option("--allow", rule, SHELL_SAFE) : NULL;
}

static void print_program(FILE *out, const json_t *event)
{
    const char *comm = json_text(event, "comm");

    if (comm)
        fprintf(out, " %s", comm);
    if (json_number_at(event, "pid"))
        fprintf(out, " (pid %lld)", json_number_at(event, "pid"));
    fputs(": ", out);
}

char *describe_destination(const json_t *event)
{
    struct text_stream stream;

    phrase_destination(text_stream_open(&stream), event);

    AUTO_FREE char *text = text_stream_close(&stream);
    return text_escape(text);
}

char *describe_reason(const json_t *event)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fputs(explain(event).text ?: "for a reason that this egressctl does not know", out);
    phrase_detail(out, event);

    AUTO_FREE char *text = text_stream_close(&stream);
    return text_escape(text);
}

/*
 * A connection that raises a request is refused at once. A lookup or an HTTP request waits, and is
 * denied only once it was rejected, or went unanswered.
 */
bool describe_has_open_request(const json_t *event)
{
    const bool waits = json_has_text(event, "layer", layer_name(LAYER_DNS)) ||
                       json_has_text(event, "layer", layer_name(LAYER_HTTP));

    return json_text(event, "request_id") &&
           json_has_text(event, "verdict", waits ? "ask" : "deny");
}

/* `egressctl` is how to call this program, or NULL once the sandbox has ended. */
static void print_remedy(FILE *out, const json_t *event, const char *egressctl)
{
    AUTO_FREE char *remedy = describe_remedy(event);
    const char *advice = describe_advice(event), *obstacle = json_text(event, "obstacle_rule");
    const bool is_open = egressctl && describe_has_open_request(event);

    if (is_open && json_text(event, "url"))
        fprintf(out, "; to see it: %s pending %s", egressctl, json_text(event, "request_id"));
    if (is_open)
        fprintf(out, "; to permit it: %s approve %s", egressctl, json_text(event, "request_id"));
    else if (remedy)
        fprintf(out, "; to permit it: %s", remedy);
    else if (advice && obstacle && !json_has_text(event, "rule", obstacle))
        fprintf(out, "; no allow rule can help: %s (%s)", advice, obstacle);
    else if (advice)
        fprintf(out, "; no allow rule can help: %s", advice);
}

static void print_decision(FILE *out, const json_t *event, const char *egressctl)
{
    const char *why = explain(event).text ?: json_text(event, "reason");

    if (json_has_text(event, "verdict", "allow"))
        fputs("allowed", out);
    else if (json_has_text(event, "verdict", "ask"))
        fputs(egressctl ? "waiting" : "held", out);
    else
        fputs(json_has_text(event, "verdict", "audit") ? "would deny" : "denied", out);
    print_program(out, event);
    phrase_destination(out, event);
    if (json_number_at(event, "count") > 1)
        fprintf(out, ", %lld times", json_number_at(event, "count"));
    phrase_reply(out, event);
    if (why)
        fprintf(out, ", %s", why);
    phrase_detail(out, event);
    if (json_text(event, "rule"))
        fprintf(out, " (%s)", json_text(event, "rule"));
    if (json_has_text(event, "verdict", "allow") && json_text(event, "request_id"))
        fprintf(out, ", under the id %s", json_text(event, "request_id"));
    print_remedy(out, event, egressctl);
}

/* Of an answer to an HTTP request, or its end without one. */
static void print_held(FILE *out, const json_t *event)
{
    if (json_text(event, "expired"))
        fputs(" of a request", out);
    fputs(json_is_false(json_object_get(event, "approved")) ? ": rejected " : ": ", out);
    phrase_destination(out, event);
    if (json_text(event, "why"))
        fprintf(out, ", since %s", json_text(event, "why"));
    if (json_text(event, "grant"))
        fprintf(out, ", and %s", json_text(event, "grant"));
}

char *describe_account(const json_t *change)
{
    const json_t *by = json_object_get(change, "by");
    const json_int_t uid = json_number_at(by, "uid");
    const char *other = json_text(by, "kubernetes_user") ?: json_text(by, "sudo_user");
    const char *user = other ?: uid ? json_text(by, "user") : NULL;

    return user || !json_object_get(by, "uid") ? xstrdup(user ?: "") : xasprintf("uid %lld", uid);
}

char *describe_claims(const json_t *change)
{
    const char *name = json_text(json_object_get(change, "by"), "name");
    const char *note = json_text(change, "note");

    return xasprintf("%s%s%s%s", name ? "; name: " : "", name ?: "", note ? "; note: " : "",
                     note ?: "");
}

static void print_change(FILE *out, const json_t *event, const char *type)
{
    const json_t *by = json_object_get(event, "by");
    const json_t *totals = json_object_get(event, "totals");
    AUTO_FREE char *account = describe_account(event), *claims = describe_claims(event);

    fputs(type, out);
    if (*account)
        fprintf(out, " by %s", account);
    if (json_number_at(by, "pid"))
        fprintf(out, " (pid %lld)", json_number_at(by, "pid"));
    if (json_text(event, "url"))
        print_held(out, event);
    else if (json_text(event, "grant"))
        fprintf(out, ": %s%s", json_is_false(json_object_get(event, "approved")) ? "rejected " : "",
                json_text(event, "grant"));
    else if (json_text(event, "expired"))
        fprintf(out, " of a %s", json_text(event, "expired"));
    else if (json_object_get(event, "lease"))
        fprintf(out, ": a lease of %lld seconds", json_number_at(event, "lease"));
    else if (totals)
        fprintf(out, ": %lld allowed, %lld denied, %lld audited, %lld lost",
                json_number_at(totals, "allowed"), json_number_at(totals, "denied"),
                json_number_at(totals, "audited"), json_number_at(totals, "lost"));
    else if (json_text(event, "policy"))
        fprintf(out, ": policy %.19s", json_text(event, "policy"));
    if (json_text(event, "mode"))
        fprintf(out, ", %s mode", json_text(event, "mode"));
    if (json_text(event, "target"))
        fprintf(out, ", on %s", json_text(event, "target"));
    if (json_text(event, "request_id"))
        fprintf(out, ", id %s", json_text(event, "request_id"));
    fputs(claims, out);
}

static void print_traffic(FILE *out, const json_t *event)
{
    AUTO_FREE char *amounts = describe_amounts(event);

    fputs("traffic: ", out);
    phrase_destination(out, event);
    fprintf(out, ": %s", amounts);
}

char *describe_amounts(const json_t *traffic)
{
    const long long connections = json_number_at(traffic, "connections");

    return xasprintf("%lld connection%s, sent %s, received %s", connections,
                     connections == 1 ? "" : "s",
                     bytes_format((uint64_t)json_number_at(traffic, "sent_bytes")).text,
                     bytes_format((uint64_t)json_number_at(traffic, "received_bytes")).text);
}

char *describe_event_with(const json_t *event, const char *egressctl)
{
    const char *type = json_text(event, "type");
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    if (json_has_text(event, "type", "decision"))
        print_decision(out, event, egressctl);
    else if (json_has_text(event, "type", "traffic"))
        print_traffic(out, event);
    else if (json_has_text(event, "type", "lost"))
        fprintf(out, "lost %lld events", json_number_at(event, "count"));
    else if (json_has_text(event, "type", "gap") && json_text(event, "why"))
        fprintf(out, "gap: the container started and was not enforced: %s",
                json_text(event, "why"));
    else if (json_has_text(event, "type", "gap"))
        fprintf(out, "gap: the container restarted, and ran unfiltered for up to %lld ms",
                json_number_at(event, "gap_ms"));
    else
        print_change(out, event, type ? type : "unknown event");

    AUTO_FREE char *line = text_stream_close(&stream);
    return text_escape(line);
}

char *describe_event(const json_t *event)
{
    return describe_event_with(event, "egressctl");
}

char *describe_ended_event(const json_t *event)
{
    return describe_event_with(event, NULL);
}

char *describe_event_to_user(const json_t *event)
{
    AUTO_FREE char *egressctl = describe_egressctl_for(event);

    return describe_event_with(event, egressctl);
}

char *describe_egressctl_for(const json_t *event)
{
    const struct paths *paths = paths_get();
    AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *variable = xasprintf("EGRESSCTL_DIR=%s", paths->runtime);
    AUTO_FREE char *sudo = paths->is_private && is_pasteable_path(paths->runtime)
                               ? quoted_option("sudo env", variable, PATH_SAFE "=")
                               : xstrdup("sudo");
    const bool is_on_path = !own || strcmp(own, "/usr/bin/egressctl") == 0 ||
                            strcmp(own, "/usr/local/bin/egressctl") == 0 || !is_pasteable_path(own);
    AUTO_FREE char *command =
        is_on_path ? xasprintf("%s egressctl", sudo) : quoted_option(sudo, own, PATH_SAFE);

    return xstrdup(json_number_at(event, "member_uid") ? command + strlen(sudo) + 1 : command);
}
