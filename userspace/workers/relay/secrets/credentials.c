#include "workers/relay/secrets/credentials.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/request.h"
#include "policy/secrets.h"
#include "policy/url_text.h"
#include "workers/relay/fields.h"
#include "workers/relay/secrets/credentials_words.h"
#include "workers/relay/secrets/store.h"

#define MAX_EXCHANGES 8 /* fields of one request */

/* What stands where a credential would. */
struct part {
    struct span text;
    enum {
        PART_FOREIGN,
        PART_EMPTY,
        PART_TEXT,        /* the placeholder of a secret for other hosts */
        PART_PLACEHOLDER, /* of a secret for this host */
        PART_VALUE,       /* of one, which the workload had anyway */
    } kind;
    size_t statement; /* for those two */
};

struct examination {
    struct credentials *result;
    struct credentials_request request;
    struct head_edits *edits;

    struct policy_secret *statements;
    const struct secret **secrets; /* one for each, or NULL if the store has none */
    size_t count;
    const struct policy_secret *strict; /* the first that does not say `others` */
    size_t exchanges;
};

static struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline bool span_is(struct span text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static struct span trim(struct span text)
{
    while (text.size && (*text.data == ' ' || *text.data == '\t'))
        text = (struct span){text.data + 1, text.size - 1};
    while (text.size && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
        text.size--;
    return text;
}

/* Returns what comes before the first `separator`, or all, and leaves what comes after it. */
static struct span take_until(struct span *text, char separator)
{
    const char *found = memchr(text->data, separator, text->size);
    const struct span taken = {text->data, found ? (size_t)(found - text->data) : text->size};

    text->data += taken.size + (found != NULL);
    text->size -= taken.size + (found != NULL);
    return taken;
}

/* In constant time, since the workload chooses `text` and can time the answer. */
static bool is_value(struct span text, const char *value)
{
    return value && text.size == strlen(value) && CRYPTO_memcmp(text.data, value, text.size) == 0;
}

static bool is_any_value(struct span text, const struct secret *secret)
{
    for (size_t i = 0; i < SECRET_MAX_RETIRED; i++)
        if (is_value(text, secret->retired[i]))
            return true;
    return is_value(text, secret->value);
}

static bool is_placeholder(struct span text, const struct secret *secret)
{
    return text.size == strlen(secret->placeholder) &&
           memcmp(text.data, secret->placeholder, text.size) == 0;
}

static struct part identify(const struct examination *ex, struct span text)
{
    const struct secret *all;

    if (!text.size)
        return (struct part){text, PART_EMPTY, 0};
    for (size_t i = 0; i < ex->count; i++)
        if (ex->secrets[i] && is_placeholder(text, ex->secrets[i]))
            return (struct part){text, PART_PLACEHOLDER, i};
    for (size_t i = 0; i < ex->count; i++)
        if (ex->secrets[i] && is_any_value(text, ex->secrets[i]))
            return (struct part){text, PART_VALUE, i};
    for (size_t i = secrets_list(&all); i > 0; i--)
        if (is_placeholder(text, &all[i - 1]))
            return (struct part){text, PART_TEXT, 0};
    return (struct part){text, PART_FOREIGN, 0};
}

static bool is_own(struct part part)
{
    return part.kind == PART_PLACEHOLDER || part.kind == PART_VALUE;
}

/* A foreign credential comes first, since no retry would get it through. */
static void lack_value(struct examination *ex, size_t statement)
{
    const struct secret *secret = ex->secrets[statement];

    if (ex->result->reason != REASON_OK)
        return;
    ex->result->reason = REASON_NO_SECRET;
    ex->result->rule = ex->statements[statement].rule;
    ex->result->why = secret ? xstrdup(secret->fault)
                             : xasprintf("the secret %s was not supplied when the sandbox started",
                                         ex->statements[statement].name);
}

/* `name` must not come from the workload, who could put a credential there. */
static void refuse(struct examination *ex, const char *place, const char *name)
{
    if (!ex->strict || ex->result->reason == REASON_FOREIGN_CREDENTIAL)
        return;
    for (size_t i = 0; i < ex->count; i++) {
        /* With no placeholder to compare, it may well be that secret's. */
        if (!ex->secrets[i]) {
            lack_value(ex, i);
            return;
        }
    }
    free(ex->result->why);
    ex->result->reason = REASON_FOREIGN_CREDENTIAL;
    ex->result->rule = ex->strict->rule;
    ex->result->why = xasprintf("%s%s holds a credential that is not this sandbox's, and `secret "
                                "%s` admits no others. Send $%s as it is, or no credential",
                                place, name, ex->strict->name, ex->strict->name);
}

static void note_use(struct examination *ex, struct part part)
{
    if (!is_own(part) || !ex->request.is_tls)
        return;

    const struct secret *secret = ex->secrets[part.statement];
    char *names = ex->result->names;

    ex->result->can_rotate |= part.kind == PART_PLACEHOLDER && secret->can_rotate;
    for (struct span rest = span_of(names ?: ""); rest.size;) {
        const struct span name = take_until(&rest, ' ');

        if (name.size == strlen(secret->name) && memcmp(name.data, secret->name, name.size) == 0)
            return;
    }
    ex->result->names = names ? xasprintf("%s %s", names, secret->name) : xstrdup(secret->name);
    free(names);
}

/* TRACK is the same on Microsoft's servers. */
static bool mentions_trace(const char *text)
{
    return strcasestr(text, "trace") || strcasestr(text, "track");
}

static bool query_may_ask_for_trace(const struct examination *ex)
{
    const char *query = strchr(ex->request.path, '?');

    if (!query || !policy_request_method(
                       &(struct policy_request){.method = ex->request.method, .path = query})
                       .is_any)
        return false;

    AUTO_FREE char *decoded = xcalloc(strlen(query) + 1, 1);
    const size_t size = url_decode(query, strlen(query), decoded);

    return strlen(decoded) < size || mentions_trace(decoded);
}

/*
 * Whether a value in this field would reach its server as a credential and nothing else. TRACE
 * returns the head, repeated fields are joined into one text, and Max-Forwards and Connection
 * address a field to some proxy on the way.
 */
static bool is_safe_to_exchange(const struct examination *ex, size_t index, const char *name)
{
    const size_t length = strlen(name);

    if (strncasecmp(ex->request.method, "TRAC", 4) == 0 || query_may_ask_for_trace(ex))
        return false;
    for (size_t i = 0; i < ex->request.head->count; i++) {
        const struct head_field field = head_at(ex->request.head, i);
        const struct span other = {field.name, field.name_length};

        if ((i != index && other.size == length && fields_is_spelling(name, other.data, length)) ||
            span_is(other, "max-forwards") ||
            (span_is(other, "connection") && field.value_length >= length &&
             strcasestr(field.value, name)) ||
            (fields_overrides_method(other.data, other.size) && mentions_trace(field.value)))
            return false;
    }
    return true;
}

/* The name in lower case if this part's value may go into that field. */
static const char *carrier(const struct examination *ex, struct part part, struct span name)
{
    const struct secret *secret = ex->secrets[part.statement];
    const char *usual = words_key_field(name);

    for (size_t i = 0; !usual && i < ex->count; i++)
        if (ex->secrets[i] == secret && ex->statements[i].header &&
            span_is(name, ex->statements[i].header))
            return ex->statements[i].header;
    return usual;
}

/* Turns a placeholder into its value, if that may go into this field. Returns whether to edit. */
static bool exchange(struct examination *ex, size_t index, struct part *part)
{
    if (part->kind != PART_PLACEHOLDER) {
        note_use(ex, *part);
        return false;
    }

    const struct secret *secret = ex->secrets[part->statement];
    const struct head_field field = head_at(ex->request.head, index);
    const char *name = carrier(ex, *part, (struct span){field.name, field.name_length});

    if (!name || !ex->request.is_tls || ex->exchanges++ >= MAX_EXCHANGES ||
        !is_safe_to_exchange(ex, index, name))
        return false;
    note_use(ex, *part);
    part->kind = PART_VALUE;
    if (!secret->value) {
        lack_value(ex, part->statement);
        return false;
    }
    part->text = span_of(secret->value);
    return ex->edits;
}

static char *concatenate(struct span first, const char *between, struct span second)
{
    char *text = xreallocarray(NULL, first.size + strlen(between) + second.size + 1, 1);
    char *end = stpcpy(mempcpy(text, first.data, first.size), between);

    *(char *)mempcpy(end, second.data, second.size) = '\0';
    return text;
}

/* Takes only what encodes back to the same text, since servers differ about the rest. */
static char *decode_base64(struct span text, size_t *size)
{
    AUTO_FREE char *padded = concatenate(text, &"==="[(text.size + 3) % 4], span_of(""));
    const size_t length = strlen(padded);
    AUTO_FREE char *decoded = xcalloc(length + 1, 1), *again = xcalloc(length + 1, 1);
    int count = EVP_DecodeBlock((uint8_t *)decoded, (uint8_t *)padded, (int)length);

    if (count < 3)
        return NULL;
    count -= (padded[length - 1] == '=') + (padded[length - 2] == '=');
    EVP_EncodeBlock((uint8_t *)again, (uint8_t *)decoded, count);
    *size = count;
    return strcmp(again, padded) == 0 ? TAKE_PTR(decoded) : NULL;
}

static char *encode_basic(struct span user, const char *colon, struct span password)
{
    AUTO_FREE char *pair = concatenate(user, colon, password);
    const size_t size = strlen(pair);
    char *field = xcalloc(sizeof("Basic ") + (size + 2) / 3 * 4, 1);

    EVP_EncodeBlock((uint8_t *)stpcpy(field, "Basic "), (uint8_t *)pair, (int)size);
    explicit_bzero(pair, size);
    return field;
}

static bool names_no_account(struct part user)
{
    return user.kind != PART_FOREIGN || words_is_basic_filler(user.text);
}

/*
 * Servers take a key from either half. They also log user names, so a value is never the name
 * beside a password of the workload's choice.
 */
static bool is_admitted_pair(struct part user, struct part password)
{
    if (is_own(password))
        return names_no_account(user) || words_is_login(user.text);
    if (user.kind == PART_PLACEHOLDER || password.kind == PART_FOREIGN)
        return user.kind != PART_FOREIGN && user.kind != PART_EMPTY &&
               words_is_basic_filler(password.text);
    return names_no_account(user);
}

static bool examine_basic(struct examination *ex, size_t index, struct span encoded)
{
    struct span rest;
    AUTO_FREE char *decoded = decode_base64(encoded, &rest.size);

    if (!decoded || strlen(decoded) != rest.size)
        return false;
    rest.data = decoded;

    /* One secret may be both halves. */
    struct part user = identify(ex, rest), password = identify(ex, span_of(""));
    const bool is_pair = user.kind == PART_FOREIGN && strchr(decoded, ':');

    if (is_pair) {
        user = identify(ex, take_until(&rest, ':'));
        password = identify(ex, rest);
    }

    const bool is_admitted = is_admitted_pair(user, password);
    const bool has_new_user = is_admitted && exchange(ex, index, &user);

    if (exchange(ex, index, &password) || has_new_user)
        head_edits_replace(ex->edits, index,
                           encode_basic(user.text, is_pair ? ":" : "", password.text), true);

    /* Anyone can work out a placeholder, and make it the password of an account of their own. */
    return is_admitted &&
           (password.kind != PART_PLACEHOLDER || !ex->request.is_tls || names_no_account(user));
}

/* Returns false for a foreign credential. */
static bool examine_credential(struct examination *ex, size_t index, struct span value)
{
    struct part part = identify(ex, value);
    struct span scheme = span_of("");

    if (part.kind == PART_FOREIGN) {
        scheme = take_until(&value, ' ');
        part = identify(ex, trim(value));
        if (span_is(scheme, "basic") && part.kind == PART_FOREIGN)
            return examine_basic(ex, index, part.text);
        if (!span_is(scheme, "basic") && !words_is_key_scheme(scheme))
            return false;
    }
    if (exchange(ex, index, &part))
        head_edits_replace(ex->edits, index, concatenate(scheme, scheme.size ? " " : "", part.text),
                           true);
    return part.kind != PART_FOREIGN;
}

/* Some parsers also end a cookie at a space or a comma. */
static bool is_harmless_cookie(const struct examination *ex, struct span cookie)
{
    if (memchr(cookie.data, ' ', cookie.size) || memchr(cookie.data, '\t', cookie.size) ||
        memchr(cookie.data, ',', cookie.size))
        return false;
    return words_is_routing_cookie(take_until(&cookie, '=')) ||
           (cookie.size && identify(ex, cookie).kind != PART_FOREIGN);
}

/* Any cookie may be a login, but servers set many unasked, and so to refuse them breaks clients. */
static void trim_cookies(struct examination *ex, size_t index, struct span rest)
{
    AUTO_FREE char *kept = xcalloc(2 * rest.size + 1, 1);
    char *end = kept;

    while (rest.size) {
        const struct span cookie = trim(take_until(&rest, ';'));

        if (is_harmless_cookie(ex, cookie))
            end = mempcpy(stpcpy(end, end > kept ? "; " : ""), cookie.data, cookie.size);
    }
    head_edits_replace(ex->edits, index, *kept ? TAKE_PTR(kept) : NULL, false);
}

/* A browser can set no other field, so servers take `LABEL.KEY` or `LABEL, KEY` from this one. */
static bool has_foreign_subprotocol(const struct examination *ex, struct span list)
{
    while (list.size) {
        struct span item = trim(take_until(&list, ','));

        while (item.size) {
            if (!words_is_credential_label(take_until(&item, '.')))
                continue;
            if (identify(ex, item.size ? item : trim(take_until(&list, ','))).kind == PART_FOREIGN)
                return true;
            break;
        }
    }
    return false;
}

static const char *stated_header(const struct examination *ex, struct span name)
{
    for (size_t i = 0; i < ex->count; i++) {
        const char *header = ex->statements[i].header;

        if (header && strlen(header) == name.size &&
            fields_is_spelling(header, name.data, name.size))
            return header;
    }
    return NULL;
}

static void examine_field(struct examination *ex, size_t index)
{
    const struct head_field field = head_at(ex->request.head, index);
    const struct span name = {field.name, field.name_length};
    const struct span value = {field.value, field.value_length};
    const char *stated = stated_header(ex, name);

    if (stated || words_is_credential_field(name)) {
        if (examine_credential(ex, index, trim(value)))
            return;

        const char *known = stated ?: words_key_field(name);

        refuse(ex, known ? "the header " : "a header", known ?: "");
    } else if (span_is(name, "cookie")) {
        if (ex->strict && ex->edits)
            trim_cookies(ex, index, value);
    } else if (name.size == strlen("sec-websocket-protocol") &&
               fields_is_spelling("sec-websocket-protocol", name.data, name.size) &&
               has_foreign_subprotocol(ex, value)) {
        refuse(ex, "the header ", "sec-websocket-protocol");
    }
}

/* Servers log their URLs, so no value goes here, and a placeholder is just text. */
static void examine_query(struct examination *ex)
{
    const bool is_download =
        strcmp(ex->request.method, "GET") == 0 || strcmp(ex->request.method, "HEAD") == 0;

    for (const char *next = strchrnul(ex->request.path, '?'); *next++;) {
        struct span value = {next, strcspn(next, "&;")};

        next += value.size;

        const char *name =
            words_credential_parameter(take_until(&value, '='), ex->request.host, is_download);

        if (!name)
            continue;

        AUTO_FREE char *decoded = xcalloc(value.size, 1);

        value = (struct span){decoded, url_decode(value.data, value.size, decoded)};
        if (identify(ex, value).kind == PART_FOREIGN)
            refuse(ex, "the query parameter ", name);
    }
}

void credentials_examine(struct credentials *credentials, const struct policy *policy,
                         const struct credentials_request *request, struct head_edits *edits)
{
    struct policy_secret statements[POLICY_MAX_SECRETS];
    const struct secret *secrets[POLICY_MAX_SECRETS];
    struct examination ex = {.result = credentials,
                             .request = *request,
                             .edits = edits,
                             .statements = statements,
                             .secrets = secrets,
                             .count = policy_secrets_for(policy, request->host, statements)};

    credentials_clear(credentials);
    if (!ex.count)
        return;
    credentials->is_brokered = true;
    for (size_t i = 0; i < ex.count; i++) {
        secrets[i] = secrets_find(statements[i].name);
        if (!ex.strict && !statements[i].admits_others)
            ex.strict = &statements[i];
    }
    for (size_t i = 0; i < request->head->count; i++)
        examine_field(&ex, i);
    if (ex.strict)
        examine_query(&ex);
}

void credentials_clear(struct credentials *credentials)
{
    free(credentials->names);
    free(credentials->why);
    *credentials = (struct credentials){0};
}
