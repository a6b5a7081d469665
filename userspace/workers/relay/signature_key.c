#include "workers/relay/signature_key.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "workers/relay/pem.h"

#define KEY_BYTES 32
#define KEY_DIGITS 43 /* in base64, with no padding */
#define SIGNATURE_BYTES 64

/* A verifier refuses what was created in its future, and clocks differ. */
#define CLOCK_SKEW_SECONDS 5

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

static void translate(char *text, const char from[2], const char to[2])
{
    for (; (text = strpbrk(text, from)); text++)
        *text = to[*text == from[1]];
}

static void encode_for_url(const uint8_t bytes[KEY_BYTES], char text[SIGNATURE_KEY_TEXT_SIZE])
{
    EVP_EncodeBlock((uint8_t *)text, bytes, KEY_BYTES);
    text[KEY_DIGITS] = '\0';
    translate(text, "+/", "-_");
}

static int read_jwk(const char *text, const char *what, EVP_PKEY **pair, struct error *error)
{
    AUTO_JSON json_t *jwk = json_loads(text, 0, NULL);
    const char *seed = json_text(jwk, "d");
    char padded[SIGNATURE_KEY_TEXT_SIZE];
    uint8_t bytes[KEY_BYTES + 1];

    if (!string_equal(json_text(jwk, "crv"), "Ed25519") || !seed)
        return error_set(
            error, -EINVAL,
            "%s is not the JWK of one private key, with \"crv\": \"Ed25519\" and a \"d\"", what);
    snprintf(padded, sizeof(padded), "%.*s=", KEY_DIGITS, seed);
    translate(padded, "-_", "+/");
    if (strcspn(seed, "=") == KEY_DIGITS &&
        EVP_DecodeBlock(bytes, (uint8_t *)padded, KEY_DIGITS + 1) == sizeof(bytes))
        *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, bytes, KEY_BYTES);
    return *pair ? 0 : error_set(error, -EINVAL, "the private key in %s is damaged", what);
}

static int read_pair(const char *text, const char *what, EVP_PKEY **pair, struct error *error)
{
    if (strstr(text, "BEGIN OPENSSH"))
        return error_set(error, -EINVAL,
                         "%s is a key for SSH; `openssl genpkey -algorithm ed25519` makes one for "
                         "signing requests",
                         what);
    return (text[strspn(text, " \t\r\n")] == '{' ? read_jwk : pem_read_key)(text, what, pair,
                                                                            error);
}

int signature_key_read(const char *text, const char *what, struct signature_key *key,
                       struct error *error)
{
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *pair = NULL;
    uint8_t bytes[KEY_BYTES];
    size_t size = sizeof(bytes);
    const int result = read_pair(text, what, &pair, error);

    if (result < 0)
        return result;
    if (!EVP_PKEY_is_a(pair, "ED25519") || !EVP_PKEY_get_raw_public_key(pair, bytes, &size))
        return error_set(error, -EINVAL,
                         "%s is not an Ed25519 key; `openssl genpkey -algorithm ed25519` makes one",
                         what);
    encode_for_url(bytes, key->x);

    /* RFC 7638: the required members, sorted, with no white space. */
    AUTO_FREE char *members =
        xasprintf("{\"crv\":\"Ed25519\",\"kty\":\"OKP\",\"x\":\"%s\"}", key->x);

    encode_for_url(SHA256((const uint8_t *)members, strlen(members), bytes), key->id);
    key->pair = TAKE_PTR(pair);
    return 0;
}

void signature_key_clear(struct signature_key *key)
{
    EVP_PKEY_free(TAKE_PTR(key->pair));
}

json_t *signature_key_jwk(const struct signature_key *key)
{
    return json_pack("{ss ss ss ss ss}", "kty", "OKP", "crv", "Ed25519", "kid", key->id, "x",
                     key->x, "use", "sig");
}

static char *format_input(const struct labels *components, const char *parameters)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < components->count; i++)
        fprintf(out, "%c%s", i ? ' ' : '(', components->items[i].key);
    fprintf(out, ")%s", parameters);
    return text_stream_close(&stream);
}

static char *format_base(const struct labels *components, const char *input)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < components->count; i++)
        fprintf(out, "%s: %s\n", components->items[i].key, components->items[i].value);
    fprintf(out, "\"@signature-params\": %s", input);
    return text_stream_close(&stream);
}

struct signature signature_make(const struct signature_key *key, const char *label,
                                const struct labels *components, const char *parameters)
{
    CLEANUP(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    AUTO_FREE char *input = format_input(components, parameters);
    AUTO_FREE char *base = format_base(components, input);
    uint8_t bytes[SIGNATURE_BYTES], text[2 * SIGNATURE_BYTES];
    size_t size = sizeof(bytes);

    if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key->pair) != 1 ||
        EVP_DigestSign(context, bytes, &size, (const uint8_t *)base, strlen(base)) != 1) {
        ERR_clear_error();
        return (struct signature){0};
    }
    EVP_EncodeBlock(text, bytes, sizeof(bytes));
    return (struct signature){xasprintf("%s=%s", label, input),
                              xasprintf("%s=:%s:", label, (const char *)text)};
}

void signature_clear(struct signature *signature)
{
    free(TAKE_PTR(signature->input));
    free(TAKE_PTR(signature->value));
}

char *signature_parameters(const struct signature_key *key, time_t now, time_t seconds,
                           const char *tag)
{
    return xasprintf(";created=%jd;keyid=\"%s\";alg=\"ed25519\";expires=%jd;tag=\"%s\"",
                     (intmax_t)(now - CLOCK_SKEW_SECONDS), key->id, (intmax_t)(now + seconds), tag);
}
