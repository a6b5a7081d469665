#include "workers/relay/announce.h"

#include <string.h>
#include <sys/param.h>

#include "api/ask_messages.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "events/text.h"
#include "policy/request.h"
#include "workers/relay/fields.h"
#include "workers/relay/secrets/store.h"

#define MAX_REFS_BYTES 8192
#define MAX_TOOL_BYTES 256

/* The URL and the size say the same. Any other field may mean something to a server. */
static bool is_shown(struct head_field field)
{
    return !head_field_is(field, "host") && !head_field_is(field, "content-length") &&
           (*field.name != ':' || head_field_is(field, ":protocol"));
}

static bool is_credential(struct head_field field)
{
    static const char *const parts[] = {"authorization", "cookie",   "token",
                                        "secret",        "password", "api-key",
                                        "api_key",       "apikey",   "subscription-key"};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (strcasestr(field.name, parts[i]))
            return true;
    return false;
}

/* With the space after it. Any other first word may be a part of the credential. */
static size_t scheme_length(const char *value)
{
    static const char *const schemes[] = {"Basic ", "Bearer ", "token "};

    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
        if (strncasecmp(value, schemes[i], strlen(schemes[i])) == 0)
            return strlen(schemes[i]);
    return 0;
}

static bool is_placeholder(const char *text)
{
    const struct secret *secrets;

    for (size_t i = secrets_list(&secrets); i-- > 0;)
        if (strcmp(text, secrets[i].placeholder) == 0)
            return true;
    return false;
}

/* The length tells the approver if a masked field is large enough to carry something else. */
static void put_field(FILE *out, struct head_field field)
{
    const size_t scheme = scheme_length(field.value);

    fwrite(field.name, 1, field.name_length + 1, out);
    if (is_credential(field) && !is_placeholder(field.value + scheme))
        fprintf(out, "%.*s[%zu bytes masked]", (int)scheme, field.value,
                field.value_length - scheme);
    else
        fputs(field.value, out);
    fputc('\0', out);
}

static void note_fields(struct relay_ask *head, const struct ask_subject *subject)
{
    struct gate_request noted = {0};

    for (size_t i = 0; i < subject->head->count; i++) {
        const struct head_field field = head_at(subject->head, i);

        head->field_count += is_shown(field);
        fields_note_override(&noted, field.name, field.name_length);
    }

    const struct method method = policy_request_method(&(struct policy_request){
        .method = subject->method,
        .path = subject->path,
        .has_body = subject->size,
        .is_upgrade = head_find(subject->head, "upgrade") || head_find(subject->head, ":protocol"),
        .has_override = noted.has_override,
    });

    head->is_write = !method.is_read;
    head->has_override = method.is_any || noted.has_path_override;
}

static void fill_head(struct relay_ask *head, const struct ask_subject *subject)
{
    const size_t known = subject->decoded ? subject->decoded_size : subject->size;

    memset(head, 0, sizeof(*head));
    arc4random_buf(&head->nonce, sizeof(head->nonce));
    head->time_ns = clock_ns(CLOCK_BOOTTIME);
    head->size = subject->size;
    head->to = subject->site->to;
    head->process = subject->site->process;
    head->is_tls = subject->site->form == FORM_TLS;
    head->start_size = (uint32_t)MIN(known, ASK_START_BYTES);
    head->is_decoded = subject->decoded != NULL;
    head->is_cut = known > ASK_START_BYTES || (subject->decoded && !subject->is_decoded_whole);
    head->ref_count = subject->content ? (uint32_t)subject->content->ref_count : 0;
    note_fields(head, subject);
}

static char *list_refs(const struct request_content *content)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; content && i < content->ref_count; i++) {
        const struct ref_update *ref = &content->refs[i];

        if ((size_t)ftell(out) + strlen(ref->name) > MAX_REFS_BYTES)
            break;
        fprintf(out, "%s%s%s", i ? " " : "", ref->is_deletion ? ":" : "", ref->name);
    }
    return text_stream_close(&stream);
}

struct message announce(const struct ask_subject *subject)
{
    const char *body = subject->body ?: "";
    AUTO_FREE char *refs = list_refs(subject->content);
    AUTO_FREE char *tool =
        text_shorten(subject->content ? subject->content->tool ?: "" : "", MAX_TOOL_BYTES);
    char digest[SHA256_DIGEST_STRING_LENGTH];
    const char *const texts[ASK_TEXTS] = {
        [ASK_NAME] = subject->site->name,
        [ASK_METHOD] = subject->method,
        [ASK_PATH] = subject->path,
        [ASK_DIGEST] = SHA256Data((const uint8_t *)body, subject->size, digest),
        [ASK_ORIGIN] = subject->rule_origin,
        [ASK_GRANT] = subject->grant,
        [ASK_SECRETS] = subject->secrets,
        [ASK_REFS] = refs,
        [ASK_TOOL] = tool,
    };
    struct relay_ask head;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fill_head(&head, subject);
    fwrite(&head, sizeof(head), 1, out);
    for (size_t i = 0; i < ASK_TEXTS; i++)
        fprintf(out, "%s%c", texts[i] ?: "", '\0');
    for (size_t i = 0; i < subject->head->count; i++)
        if (is_shown(head_at(subject->head, i)))
            put_field(out, head_at(subject->head, i));
    fwrite(subject->decoded ?: body, 1, head.start_size, out);

    const char *payload = text_stream_close(&stream);

    return (struct message){.type = RELAY_MESSAGE_ASK, .size = stream.size, .data = payload};
}
