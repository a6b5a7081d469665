#include "workers/relay/signature_directory.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "model/sign_key.h"
#include "workers/relay/signature_agent.h"
#include "workers/relay/signature_key.h"

struct keys {
    struct signature_key *all;
    size_t count;
};

static void keys_clear(struct keys *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        signature_key_clear(&keys->all[i]);
    free(keys->all);
}

static int add_key(struct keys *keys, const char *path, struct error *error)
{
    AUTO_FREE char *text = NULL;
    struct signature_key key;
    const int result =
        sign_key_read_file(path, &text, error) ?: signature_key_read(text, path, &key, error);

    if (result == 0)
        APPEND(keys->all, keys->count, key);
    return result;
}

static char *format_directory(const struct keys *keys)
{
    AUTO_JSON json_t *directory = json_pack("{s[]}", "keys");

    for (size_t i = 0; i < keys->count; i++)
        json_array_append_new(json_object_get(directory, "keys"), signature_key_jwk(&keys->all[i]));

    AUTO_FREE char *text = json_dumps(directory, JSON_INDENT(2));

    return xasprintf("%s\n", text);
}

static char *format_digest(const char *body)
{
    uint8_t hash[SHA256_DIGEST_LENGTH], text[2 * SHA256_DIGEST_LENGTH];

    EVP_EncodeBlock(text, SHA256((const uint8_t *)body, strlen(body), hash), sizeof(hash));
    return xasprintf("sha-256=:%s:", (const char *)text);
}

static void add_member(char **field, const char *member)
{
    free(TAKE(*field, *field ? xasprintf("%s, %s", *field, member) : xstrdup(member)));
}

/* Cloudflare asks for the authority alone, and the draft for the body's digest too. */
static int print_headers(const struct keys *keys, const char *body,
                         const struct signature_agent *site, time_t seconds, struct error *error)
{
    CLEANUP(labels_clear) struct labels components = {0};
    CLEANUP(signature_clear) struct signature all = {0};
    AUTO_FREE char *digest = format_digest(body);

    labels_set(&components, "\"@authority\";req", site->authority);
    if (*site->label)
        labels_set(&components, "\"content-digest\"", digest);
    for (size_t i = 0; i < keys->count; i++) {
        AUTO_FREE char *label = xasprintf("sig%zu", i + 1);
        AUTO_FREE char *parameters = signature_parameters(&keys->all[i], time(NULL), seconds,
                                                          "http-message-signatures-directory");
        CLEANUP(signature_clear)
        struct signature one = signature_make(&keys->all[i], label, &components, parameters);

        if (!one.value)
            return error_set(error, -EIO, "cannot sign the directory");
        add_member(&all.input, one.input);
        add_member(&all.value, one.value);
    }
    puts("Content-Type: application/http-message-signatures-directory+json");
    if (*site->label)
        printf("Content-Digest: %s\n", digest);
    printf("Signature-Input: %s\nSignature: %s\n", all.input, all.value);
    return 0;
}

int signature_directory_print(char *const *paths, const char *site, time_t seconds,
                              struct error *error)
{
    CLEANUP(keys_clear) struct keys keys = {0};
    struct signature_agent agent;
    int result = *site ? signature_agent_read(site, "--headers", &agent, error) : 0;

    for (; *paths && result == 0; paths++)
        result = add_key(&keys, *paths, error);
    if (result < 0)
        return result;

    AUTO_FREE char *body = format_directory(&keys);

    if (*site)
        result = print_headers(&keys, body, &agent, seconds, error);
    else
        fputs(body, stdout);
    return fflush(stdout) == 0 ? result : error_errno(error, -errno, "cannot write the output");
}
