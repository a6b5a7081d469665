#include "workers/relay/outgoing.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "policy/secrets.h"
#include "workers/relay/signature.h"

#define LIST_SEPARATORS ", \t"

/* One with a weight counts as not offered, which is always safe. */
static bool offers_gzip(const char *list)
{
    while (*list) {
        const size_t length = strcspn(list, LIST_SEPARATORS);

        if (length == strlen("gzip") && strncasecmp(list, "gzip", length) == 0)
            return list[length + strspn(list + length, " \t")] != ';';
        list += length + strspn(list + length, LIST_SEPARATORS);
    }
    return false;
}

/* The reply must be readable. A range of a compressed body is not. */
static void narrow_codings(struct head_edits *edits, const struct head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        const struct head_field field = head_at(head, i);

        if (head_field_is(field, "accept-encoding")) {
            const bool takes_gzip = offers_gzip(field.value) && !head_find(head, "range");

            head_edits_replace(edits, i, xstrdup(takes_gzip ? "gzip" : "identity"), false);
        } else if (head_field_is(field, "grpc-accept-encoding") ||
                   head_field_is(field, "connect-accept-encoding")) {
            head_edits_replace(edits, i, xstrdup("identity"), false);
        } else if (head_field_is(field, "sec-websocket-extensions")) {
            head_edits_replace(edits, i, NULL, false);
        }
    }
}

static void sign(struct outgoing *outgoing, const struct gate_request *request)
{
    const struct site *site = request->site;
    const char *why = signature_add(site->name, site->to.port, &request->head, &outgoing->edits);

    if (why && outgoing->credentials.reason == REASON_OK) {
        outgoing->credentials.reason = REASON_NO_SECRET;
        outgoing->credentials.rule = POLICY_NO_RULE;
        string_set(&outgoing->credentials.why, why);
    }
}

void outgoing_prepare(struct outgoing *outgoing, const struct policy *policy,
                      const struct gate_request *request, const struct request_decision *decision,
                      bool goes)
{
    const struct site *site = request->site;
    const bool is_tls = site->form == FORM_TLS;
    struct credentials *credentials = &outgoing->credentials;

    outgoing_clear(outgoing);
    credentials_examine(credentials, policy,
                        &(struct credentials_request){site->name, request->method, request->path,
                                                      &request->head, is_tls},
                        goes ? &outgoing->edits : NULL);
    if (!goes)
        return;
    outgoing->hides_tools = decision->hides_tools;
    if (credentials->is_brokered || outgoing->hides_tools)
        narrow_codings(&outgoing->edits, &request->head);
    if (is_tls && policy_signs(policy, site->name))
        sign(outgoing, request);
}

bool outgoing_has_same_values(const struct outgoing *a, const struct outgoing *b)
{
    for (size_t i = 0; i < a->edits.count; i++) {
        const struct head_edit *edit = &a->edits.all[i];
        const struct head_edit *other = head_edits_find(&b->edits, edit->index);

        if (edit->is_secret && !(other && string_equal(edit->value, other->value)))
            return false;
    }
    return true;
}

void outgoing_clear(struct outgoing *outgoing)
{
    credentials_clear(&outgoing->credentials);
    head_edits_clear(&outgoing->edits);
    *outgoing = (struct outgoing){0};
}
