#include "workers/relay/bodies/json_body.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"

/* Jansson takes some 230 bytes for the two of `{}`, so the body's size alone is no bound. */
#define MAX_VALUES 250000

#define ESCAPE_LENGTH (sizeof("\\u0000") - 1)
#define LARGEST_INTEGER "9223372036854775807"
#define INTEGER_DIGITS (sizeof(LARGEST_INTEGER) - 1)
#define EXPONENT_DIGITS 2

bool json_body_has_type(const struct body *body, const char *type)
{
    static const char *const charsets[] = {"", "charset=utf-8", "charset=\"utf-8\"",
                                           "charset=utf8"};

    if (!head_has_type(body->head, type))
        return false;

    const char *parameters = head_find(body->head, "content-type") + strlen(type);

    parameters += strspn(parameters, "; \t");
    for (size_t i = 0; i < ARRAY_SIZE(charsets); i++)
        if (strcasecmp(parameters, charsets[i]) == 0)
            return true;
    return false;
}

/* The code unit of the \u escape at `at`, or -1 if there is none. `at` ends with a NUL. */
static long escaped_unit(const char *at)
{
    char digits[5] = "";

    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    for (size_t i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)at[2 + i]))
            return -1;
        digits[i] = at[2 + i];
    }
    return strtol(digits, NULL, 16);
}

static bool is_surrogate(long unit, long first)
{
    return unit >= first && unit < first + 0x400;
}

/* Takes a string from after its opening quote. Returns its closing quote, or the end. */
static char *tame_string(char *at)
{
    while (*(at += strcspn(at, "\"\\")) == '\\') {
        const long unit = escaped_unit(at);

        if (is_surrogate(unit, 0xd800) && is_surrogate(escaped_unit(at + ESCAPE_LENGTH), 0xdc00))
            at += 2 * ESCAPE_LENGTH;
        else if (unit == 0 || is_surrogate(unit, 0xd800) || is_surrogate(unit, 0xdc00))
            at = mempcpy(at, "\\u0001", ESCAPE_LENGTH);
        else
            at += at[1] ? 2 : 1;
    }
    return at;
}

/* Copies a run of digits to `*out`, short enough not to overflow. Returns its end. */
static char *tame_digits(char *at, bool is_exponent, char **out)
{
    const size_t length = strspn(at, "0123456789");
    size_t kept = length;

    if (is_exponent && length > EXPONENT_DIGITS)
        kept = EXPONENT_DIGITS;
    else if (length > INTEGER_DIGITS ||
             (length == INTEGER_DIGITS && memcmp(at, LARGEST_INTEGER, length) > 0))
        kept = INTEGER_DIGITS - 1;
    *out = (char *)memmove(*out, at, kept) + kept;
    return at + length;
}

/*
 * Brings valid JSON within Jansson's range, in place, and leaves invalid JSON invalid. Returns
 * about how many values it has.
 */
static size_t tame(char *text)
{
    char *at = text, *out = text;
    bool is_exponent = false;
    size_t values = 0;

    while (*at) {
        if (isdigit((unsigned char)*at)) {
            at = tame_digits(at, is_exponent, &out);
            continue;
        }

        const char *last = *at == '"' ? tame_string(at + 1) : at;
        const size_t length = (size_t)(last - at) + (*last != '\0');

        values += *at == ',' || *at == '[' || *at == '{';
        if (*at != '+' && *at != '-')
            is_exponent = *at == 'e' || *at == 'E';
        out = (char *)memmove(out, at, length) + length;
        at += length;
    }
    *out = '\0';
    return values;
}

static const char *fault_of(const json_error_t *error)
{
    switch (json_error_code(error)) {
    case json_error_duplicate_key:
        return "the body repeats a JSON member";
    case json_error_invalid_utf8:
        return "the body is not UTF-8";
    case json_error_end_of_input_expected:
        return "the body goes on after its JSON";
    case json_error_stack_overflow:
        return "the body's JSON is nested too deeply";
    default:
        return "the body is not valid JSON";
    }
}

static const char *load(const struct body *body, size_t flags, json_t **json)
{
    if (memchr(body->data, '\0', body->size))
        return "the body has a NUL byte, so it is not JSON in UTF-8";
    if (body->size >= 3 && memcmp(body->data, "\xef\xbb\xbf", 3) == 0)
        return "the body starts with a byte order mark, which JSON does not allow";

    AUTO_FREE char *text = memcpy(xcalloc(body->size + 1, 1), body->data, body->size);
    json_error_t error;

    if (tame(text) > MAX_VALUES)
        return "the body has over 250,000 JSON values";
    *json = json_loads(text, flags, &error);
    if (!*json)
        return fault_of(&error);
    return json_is_object(*json) ? NULL : "the body is a batch: send one request at a time";
}

json_t *json_body_load(const struct body *body, size_t flags, const char **fault)
{
    AUTO_JSON json_t *json = NULL;

    *fault = load(body, flags, &json);
    return *fault ? NULL : TAKE_PTR(json);
}

bool json_body_has_only(const json_t *object, const char *const *names)
{
    size_t known = 0;

    for (; *names; names++)
        known += json_object_get(object, *names) != NULL;
    return known == json_object_size(object);
}

json_t *json_body_message(const char *text)
{
    const size_t length = strlen(text);

    return json_stringn(text, length - (length && text[length - 1] == '\n'));
}

static int append(const char *data, size_t size, void *buffer)
{
    buffer_append(buffer, data, size);
    return 0;
}

void json_body_reply(struct own_reply *reply, unsigned status, json_t *json)
{
    reply->status = status;
    reply->type = "application/json";
    json_dump_callback(json, append, &reply->body, JSON_COMPACT);
    buffer_append(&reply->body, "\n", 1);
    json_decref(json);
}
