/* Lines are written by hand: building a Jansson object for each event costs several times more. */
#include "events/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/inet.h"
#include "events/text.h"

static const char *const type_names[] = {
    [RECORD_DECISION] = "decision", [RECORD_ATTACH] = "attach",     [RECORD_RELOAD] = "reload",
    [RECORD_DETACH] = "detach",     [RECORD_LOST] = "lost",         [RECORD_GRANT] = "grant",
    [RECORD_REVOKE] = "revoke",     [RECORD_APPROVAL] = "approval", [RECORD_EXPIRY] = "expiry",
    [RECORD_LOCKDOWN] = "lockdown", [RECORD_UNLOCK] = "unlock",     [RECORD_GAP] = "gap",
};

static const char *const verdict_names[] = {
    [VERDICT_DENY] = "deny",
    [VERDICT_ALLOW] = "allow",
    [VERDICT_AUDIT] = "audit",
    [VERDICT_ASK] = "ask",
};

static const char *const layer_names[] = {
    [LAYER_DNS] = "dns",
    [LAYER_CONNECT] = "connect",
    [LAYER_PACKET] = "packet",
    [LAYER_TC] = "tc",
    [LAYER_HTTP] = "http",
};

static const char *const reason_names[] = {
    [REASON_OK] = "rule",
    [REASON_NO_RULE] = "no-rule",
    [REASON_DENY_RULE] = "deny-rule",
    [REASON_PRIVATE] = "private",
    [REASON_METADATA] = "metadata",
    [REASON_FOREIGN_LISTENER] = "foreign-listener",
    [REASON_EXPIRED_ADDRESS] = "expired-address",
    [REASON_RAW_SOCKET] = "raw-socket",
    [REASON_DNS_BYPASS] = "dns-bypass",
    [REASON_SOURCE_ROUTE] = "source-route",
    [REASON_MALFORMED] = "malformed",
    [REASON_NO_RESOURCES] = "no-resources",
    [REASON_FORGED_SOURCE] = "forged-source",
    [REASON_WRONG_NAME] = "wrong-name",
    [REASON_NO_NAME] = "no-name",
    [REASON_INBOUND] = "inbound",
    [REASON_RAW_FRAME] = "raw-frame",
    [REASON_LOCKDOWN] = "lockdown",
    [REASON_LEASE_ENDED] = "lease-ended",
    [REASON_UPLOAD_CAP] = "upload-cap",
    [REASON_ZONE] = "zone",
    [REASON_ASK] = "ask",
    [REASON_UNIX_SOCKET] = "unix-socket",
    [REASON_SOCKET_FAMILY] = "socket-family",
    [REASON_WRONG_OWNER] = "wrong-owner",
    [REASON_NO_ANSWER] = "no-answer",
    [REASON_NO_ROUTE] = "no-route",
    [REASON_NOT_RELAYED] = "not-relayed",
    [REASON_BAD_CERTIFICATE] = "bad-certificate",
    [REASON_UNTRUSTED_AUTHORITY] = "untrusted-authority",
};

_Static_assert(ARRAY_SIZE(reason_names) == REASON_COUNT, "every reason has a name");

/* Pinned programs of a newer version can report numbers that this one doesn't know. */
static const char *name_in(const char *const *names, size_t count, size_t number)
{
    return number < count ? names[number] : "unknown";
}

const char *reason_name(enum reason reason)
{
    return name_in(reason_names, ARRAY_SIZE(reason_names), reason);
}

const char *layer_name(enum layer layer)
{
    return name_in(layer_names, ARRAY_SIZE(layer_names), layer);
}

static void put(struct evbuffer *out, const char *text)
{
    evbuffer_add(out, text, strlen(text));
}

static void put_escaped(struct evbuffer *out, uint32_t character)
{
    if (character == '"' || character == '\\')
        evbuffer_add_printf(out, "\\%c", (char)character);
    else if (character <= 0xffff)
        evbuffer_add_printf(out, "\\u%04x", character);
    else
        evbuffer_add_printf(out, "\\u%04x\\u%04x", 0xd800 + ((character - 0x10000) >> 10),
                            0xdc00 + (character & 0x3ff));
}

/* Only printable ASCII goes out as it is, so the file is also safe to show on a terminal. */
static void put_string(struct evbuffer *out, const char *text)
{
    put(out, "\"");
    while (*text) {
        const char *start = text;

        while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            text++;
        evbuffer_add(out, start, (size_t)(text - start));
        if (*text)
            put_escaped(out, text_next_character(&text));
    }
    put(out, "\"");
}

static void put_key(struct evbuffer *out, const char *key)
{
    put(out, ",\"");
    put(out, key);
    put(out, "\":");
}

static void put_text(struct evbuffer *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    put_key(out, key);
    put_string(out, text);
}

static void put_number(struct evbuffer *out, const char *key, uint64_t number)
{
    if (number)
        evbuffer_add_printf(out, ",\"%s\":%" PRIu64, key, number);
}

static void put_address(struct evbuffer *out, const char *key, const struct address *address)
{
    if (address)
        put_text(out, key, inet_format(address).text);
}

static void put_time(struct evbuffer *out, const char *key, uint64_t time)
{
    const time_t seconds = (time_t)(time / NS_PER_SECOND);
    struct tm utc;

    gmtime_r(&seconds, &utc);
    evbuffer_add_printf(out, ",\"%s\":\"%04d-%02d-%02dT%02d:%02d:%02d.%06" PRIu64 "Z\"", key,
                        utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min,
                        utc.tm_sec, time % NS_PER_SECOND / 1000);
}

static void put_decision(struct evbuffer *out, const struct record *record)
{
    put_text(out, "verdict", name_in(verdict_names, ARRAY_SIZE(verdict_names), record->verdict));
    put_text(out, "reason", reason_name(record->reason));
    put_text(out, "layer", layer_name(record->layer));
    if (record->beyond_ceiling)
        put(out, ",\"beyond_ceiling\":true");
}

static void put_sandbox(struct evbuffer *out, const struct record *record)
{
    put_text(out, "sandbox", record->sandbox);
    put_text(out, "sandbox_id", record->sandbox_id);
    for (size_t i = 0; record->labels && i < record->labels->count; i++) {
        put(out, i ? "," : ",\"labels\":{");
        put_string(out, record->labels->items[i].key);
        put(out, ":");
        put_string(out, record->labels->items[i].value);
        put(out, i + 1 < record->labels->count ? "" : "}");
    }
    put_text(out, "policy", record->policy);
    put_text(out, "container", record->container);
    put_text(out, "pod", record->pod);
    put_text(out, "namespace", record->pod_namespace);
}

static void put_attempt(struct evbuffer *out, const struct record *record)
{
    if (record->protocol)
        put_text(out, "protocol", inet_format_protocol(record->protocol).text);
    put_address(out, "address", record->address);
    put_number(out, "port", record->port);
    put_text(out, "name", record->name);
    put_text(out, "socket", record->socket);
    if (record->pid)
        evbuffer_add_printf(out, ",\"pid\":%" PRIu32 ",\"uid\":%" PRIu32, record->pid, record->uid);
    put_text(out, "comm", record->comm);
    put_text(out, "exe", record->exe);
    put_number(out, "count", record->count);
    if (record->count > 1 && record->last_time)
        put_time(out, "last_time", record->last_time);
    put_text(out, "rule", record->rule);
    put_text(out, "suggestion", record->suggestion);
    put_text(out, "obstacle", record->obstacle);
    put_text(out, "obstacle_rule", record->obstacle_rule);
    put_text(out, "request_id", record->request_id);
    put_address(out, "source_address", record->source_address);
    put_number(out, "source_port", record->source_port);
    put_text(out, "query_type", record->query_type);
    put_text(out, "incidental", record->incidental);
    if (record->form)
        put_text(out, "form", record->form == FORM_TLS ? "tls" : "http");
    for (size_t i = 0; record->other_names && i < record->other_names->count; i++) {
        put(out, i ? "," : ",\"other_names\":[");
        put_string(out, record->other_names->items[i]);
        put(out, i + 1 < record->other_names->count ? "" : "]");
    }
}

static void put_flag(struct evbuffer *out, const char *key, const bool *flag)
{
    if (flag)
        evbuffer_add_printf(out, ",\"%s\":%s", key, *flag ? "true" : "false");
}

static void put_amount(struct evbuffer *out, const char *key, const uint64_t *amount)
{
    if (amount)
        evbuffer_add_printf(out, ",\"%s\":%" PRIu64, key, *amount);
}

static void put_change(struct evbuffer *out, const struct change *change)
{
    put_text(out, "target", change->target);
    put_text(out, "previous_policy", change->previous_policy);
    put_text(out, "mode", change->mode);
    put_flag(out, "approved", change->approved);
    put_text(out, "expired", change->expired);
    put_text(out, "grant", change->grant);
    put_amount(out, "expires_in", change->expires_in);
    put_amount(out, "lease", change->lease);
    put_flag(out, "enforced", change->enforced);
    put_text(out, "started", change->started);
    put_amount(out, "gap_ms", change->gap_ms);
    put_text(out, "why", change->why);
    if (change->totals) {
        evbuffer_add_printf(out, ",\"totals\":{\"allowed\":%" PRIu64, change->totals->allowed);
        put_amount(out, "denied", &change->totals->denied);
        put_amount(out, "incidental", &change->totals->incidental);
        put_amount(out, "audited", &change->totals->audited);
        put_amount(out, "lost", &change->totals->lost);
        put(out, "}");
    }
    if (change->by) {
        evbuffer_add_printf(out, ",\"by\":{\"uid\":%" PRIu32 ",\"pid\":%" PRIu32, change->by->uid,
                            change->by->pid);
        put_text(out, "comm", change->by->comm);
        put_text(out, "sudo_user", change->by->sudo_user);
        put(out, "}");
    }
    put_text(out, "policy_file", change->policy_file);
    if (change->policy_text) {
        put_key(out, "policy_text");
        put_string(out, change->policy_text);
    }
}

void record_format(const struct record *record, uint64_t seq, const char *host,
                   struct evbuffer *out)
{
    evbuffer_add_printf(out, RECORD_PREFIX "%" PRIu64, seq);
    put_time(out, "time", record->time ? record->time : clock_ns(CLOCK_REALTIME));
    put_text(out, "host", host);
    put_text(out, "type", type_names[record->type]);
    if (record->type == RECORD_DECISION)
        put_decision(out, record);
    put_sandbox(out, record);
    put_attempt(out, record);
    put_change(out, &record->change);
    put(out, "}\n");
}
