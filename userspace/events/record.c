/* Lines are written by hand: building a Jansson object for each event costs several times more. */
#include "events/record.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/inet.h"
#include "events/text.h"

static const char *const type_names[] = {
    [RECORD_DECISION] = "decision", [RECORD_ATTACH] = "attach",     [RECORD_RELOAD] = "reload",
    [RECORD_DETACH] = "detach",     [RECORD_LOST] = "lost",         [RECORD_GRANT] = "grant",
    [RECORD_REVOKE] = "revoke",     [RECORD_APPROVAL] = "approval", [RECORD_EXPIRY] = "expiry",
    [RECORD_LOCKDOWN] = "lockdown", [RECORD_UNLOCK] = "unlock",     [RECORD_GAP] = "gap",
    [RECORD_TRAFFIC] = "traffic",
};

static const char *const verdict_names[] = {
    [VERDICT_DENY] = "deny",
    [VERDICT_ALLOW] = "allow",
    [VERDICT_AUDIT] = "audit",
    [VERDICT_ASK] = "ask",
};

static const char *const layer_names[] = {
    [LAYER_DNS] = "dns", [LAYER_CONNECT] = "connect", [LAYER_PACKET] = "packet",
    [LAYER_TC] = "tc",   [LAYER_HTTP] = "http",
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
    [REASON_FOREIGN_CREDENTIAL] = "foreign-credential",
    [REASON_NO_SECRET] = "no-secret",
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

void actor_clear(struct actor *actor)
{
    free(actor->comm);
    free(actor->user);
    free(actor->sudo_user);
    free(actor->kubernetes_user);
    free(actor->name);
    free(actor->note);
    *actor = (struct actor){0};
}

/* Gathers the small pieces of a line, so that most lines are one addition to the buffer. */
struct line {
    struct evbuffer *buffer;
    size_t size;
    char text[2048];
};

static void flush(struct line *out)
{
    evbuffer_add(out->buffer, out->text, TAKE(out->size, 0));
}

static inline void put_bytes(struct line *out, const char *bytes, size_t size)
{
    if (size > sizeof(out->text) - out->size) {
        flush(out);
        evbuffer_add(out->buffer, bytes, size);
        return;
    }
    memcpy(out->text + out->size, bytes, size);
    out->size += size;
}

static inline void put(struct line *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

/* With leading zeros up to `width`. */
static void put_digits(struct line *out, uint64_t number, int width)
{
    char digits[sizeof("18446744073709551615")], *const end = digits + sizeof(digits), *at = end;

    for (; number || end - at < width; number /= 10)
        *--at = (char)('0' + number % 10);
    put_bytes(out, at, (size_t)(end - at));
}

static void put_escaped(struct line *out, uint32_t character)
{
    char text[sizeof("\\ud800\\udc00")];

    if (character == '"' || character == '\\')
        snprintf(text, sizeof(text), "\\%c", (char)character);
    else if (character <= 0xffff)
        snprintf(text, sizeof(text), "\\u%04x", character);
    else
        snprintf(text, sizeof(text), "\\u%04x\\u%04x",
                 0xd800 + ((character - 0x10000) >> 10 & 0x3ff), 0xdc00 + (character & 0x3ff));
    put(out, text);
}

/* Only printable ASCII goes out as it is, so the file is also safe to show on a terminal. */
static void put_string(struct line *out, const char *text)
{
    put(out, "\"");
    while (*text) {
        const char *start = text;

        while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            text++;
        put_bytes(out, start, (size_t)(text - start));
        if (*text)
            put_escaped(out, text_next_character(&text));
    }
    put(out, "\"");
}

static inline void put_key(struct line *out, const char *key)
{
    put(out, ",\"");
    put(out, key);
    put(out, "\":");
}

static inline void put_text(struct line *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    put_key(out, key);
    put_string(out, text);
}

static inline void put_amount(struct line *out, const char *key, const uint64_t *amount)
{
    if (!amount)
        return;
    put_key(out, key);
    put_digits(out, *amount, 1);
}

static inline void put_number(struct line *out, const char *key, uint64_t number)
{
    put_amount(out, key, number ? &number : NULL);
}

static void put_flag(struct line *out, const char *key, const bool *flag)
{
    if (!flag)
        return;
    put_key(out, key);
    put(out, *flag ? "true" : "false");
}

static void put_address(struct line *out, const char *key, const struct address *address)
{
    if (address)
        put_text(out, key, inet_format(address).text);
}

static void put_time(struct line *out, const char *key, uint64_t time)
{
    /* Most events fall in the same second as the one before. */
    static _Thread_local struct {
        time_t seconds;
        char text[sizeof("\"2026-12-25T14:16:11.")];
    } last = {.seconds = -1};
    const time_t seconds = (time_t)(time / NS_PER_SECOND);
    struct tm utc;

    if (TAKE(last.seconds, seconds) != seconds)
        strftime(last.text, sizeof(last.text), "\"%FT%T.", gmtime_r(&seconds, &utc));
    put_key(out, key);
    put(out, last.text);
    put_digits(out, time % NS_PER_SECOND / 1000, 6);
    put(out, "Z\"");
}

static void put_decision(struct line *out, const struct record *record)
{
    put_text(out, "verdict", name_in(verdict_names, ARRAY_SIZE(verdict_names), record->verdict));
    put_text(out, "reason", reason_name(record->reason));
    put_text(out, "layer", layer_name(record->layer));
    if (record->beyond_ceiling)
        put(out, ",\"beyond_ceiling\":true");
}

static void put_label(struct line *out, const struct label *label, size_t index)
{
    put(out, index ? "," : ",\"labels\":{");
    put_string(out, label->key);
    put(out, ":");
    put_string(out, label->value);
}

static void put_labels(struct line *out, const struct record *record)
{
    const struct labels *own = record->labels ?: &(struct labels){0};
    size_t count = 0;

    for (size_t i = 0; i < own->count; i++)
        put_label(out, &own->items[i], count++);
    for (size_t i = 0; record->workload_labels && i < record->workload_labels->count; i++)
        if (!labels_get(own, record->workload_labels->items[i].key))
            put_label(out, &record->workload_labels->items[i], count++);
    put(out, count ? "}" : "");
}

static void put_sandbox(struct line *out, const struct record *record)
{
    put_text(out, "sandbox", record->sandbox);
    put_text(out, "sandbox_id", record->sandbox_id);
    put_number(out, "member_uid", record->member_uid);
    put_labels(out, record);
    put_text(out, "policy", record->policy);
    put_text(out, "container", record->container);
    put_text(out, "container_name", record->container_name);
    put_text(out, "pod", record->pod);
    put_text(out, "namespace", record->pod_namespace);
}

static void put_attempt(struct line *out, const struct record *record)
{
    if (record->protocol)
        put_text(out, "protocol", inet_format_protocol(record->protocol).text);
    put_address(out, "address", record->address);
    put_number(out, "port", record->port);
    put_text(out, "name", record->name);
    put_text(out, "socket", record->socket);
    if (record->pid) {
        put_number(out, "pid", record->pid);
        put_amount(out, "uid", &(uint64_t){record->uid});
    }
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

static void put_words(struct line *out, const char *key, const char *list)
{
    AUTO_FREE char *words = list && *list ? xstrdup(list) : NULL;

    if (!words)
        return;
    put(out, ",\"");
    put(out, key);
    put(out, "\":[");
    for (char *rest = words; rest;) {
        put_string(out, strsep(&rest, " "));
        put(out, rest ? "," : "]");
    }
}

static void put_request(struct line *out, const struct record *record)
{
    if (record->is_inspected)
        put(out, ",\"inspected\":true");
    put_text(out, "method", record->method);
    put_text(out, "url", record->url);
    put_number(out, "status", record->status);
    put_text(out, "location", record->location);
    if (record->method && *record->method && record->type == RECORD_DECISION) {
        put_amount(out, "sent_bytes", &record->sent_bytes);
        put_amount(out, "received_bytes", &record->received_bytes);
    }
    put_amount(out, "body_bytes", record->body_sha256 ? &record->body_bytes : NULL);
    put_text(out, "body_sha256", record->body_sha256);
    if (record->is_write)
        put(out, ",\"write\":true");
    if (record->has_override)
        put(out, ",\"method_override\":true");
    put_text(out, "verb", record->verb);
    put_text(out, "tool", record->tool);
    put_words(out, "refs", record->refs);
    put_words(out, "secrets", record->secrets);
    put_text(out, "detail", record->detail);
}

static void put_traffic(struct line *out, const struct traffic_sum *sum)
{
    put_amount(out, "connections", &(uint64_t){sum->connections});
    put_amount(out, "sent_bytes", &(uint64_t){sum->sent_bytes});
    put_amount(out, "received_bytes", &(uint64_t){sum->received_bytes});
}

static void put_change(struct line *out, const struct change *change)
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
        put(out, ",\"totals\":{\"allowed\":");
        put_digits(out, change->totals->allowed, 1);
        put_amount(out, "denied", &change->totals->denied);
        put_amount(out, "incidental", &change->totals->incidental);
        put_amount(out, "audited", &change->totals->audited);
        put_amount(out, "lost", &change->totals->lost);
        put_traffic(out, &change->totals->traffic);
        put(out, "}");
    }
    if (change->by) {
        put(out, ",\"by\":{\"uid\":");
        put_digits(out, change->by->uid, 1);
        put_amount(out, "pid", &(uint64_t){change->by->pid});
        put_text(out, "comm", change->by->comm);
        put_text(out, "sudo_user", change->by->sudo_user);
        put_text(out, "kubernetes_user", change->by->kubernetes_user);
        put_text(out, "user", change->by->user);
        put_text(out, "name", change->by->name);
        put(out, "}");
        put_text(out, "note", change->by->note);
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
    struct line line; /* an initializer would clear all of its text */

    line.buffer = out;
    line.size = 0;
    put(&line, RECORD_PREFIX);
    put_digits(&line, seq, 1);
    put_time(&line, "time", record->time ? record->time : clock_ns(CLOCK_REALTIME));
    put_text(&line, "host", host);
    put_text(&line, "type", type_names[record->type]);
    if (record->type == RECORD_DECISION)
        put_decision(&line, record);
    put_sandbox(&line, record);
    put_attempt(&line, record);
    put_request(&line, record);
    if (record->is_inbound)
        put(&line, ",\"inbound\":true");
    if (record->traffic)
        put_traffic(&line, record->traffic);
    put_change(&line, &record->change);
    put(&line, "}\n");
    flush(&line);
}

/* A quote inside a string is escaped, so no text can pass for a key. */
bool record_line_has(const char *line, const char *key, const char *text)
{
    char opening[32];
    const char *end = stpcpy(stpcpy(stpcpy(opening, ",\""), key), "\":\"");
    const char *value = strstr(line, opening);

    if (!value)
        return false;
    value += end - opening;
    return strncmp(value, text, strlen(text)) == 0 && value[strlen(text)] == '"';
}
