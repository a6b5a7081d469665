#include "workers/relay/secrets/credentials_words.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "policy/url_text.h"
#include "workers/relay/fields.h"

#define W(text)                                                                                    \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }
#define FIND(words, text) find(words, ARRAY_SIZE(words), text)

#define MAX_LOGIN 100
#define MIN_KEY 20 /* GitLab's, before they had a prefix */
#define MIN_UNBROKEN_KEY 32
#define MAX_LOGIN_CHANGES 4

/* clang-format off */
static const struct span key_fields[] = {
    W("authorization"), W("x-api-key"), W("api-key"), W("apikey"), W("x-apikey"),
    W("x-goog-api-key"), W("x-api-token"), W("api-token"), W("x-auth-token"), W("x-auth-key"),
    W("x-access-token"), W("private-token"), W("job-token"), W("deploy-token"), W("x-vault-token"),
    W("x-consul-token"), W("x-nomad-token"), W("ocp-apim-subscription-key"), W("x-functions-key"),
    W("x-subscription-token"), W("dd-api-key"), W("dd-application-key"), W("xi-api-key"),
    W("circle-token"), W("x-figma-token"), W("x-jfrog-art-api"), W("x-nuget-apikey"),
    W("x-rapidapi-key"), W("x-shopify-access-token"), W("x-postmark-server-token"),
    W("x-honeycomb-team"), W("fastly-key"), W("cf-aig-authorization"),
};

/* Not "-key" or "-token" alone, which also end idempotency keys and the tokens of pages. */
static const struct span credential_field_endings[] = {
    W("authorization"), W("authentication"), W("-auth"), W("api-key"), W("apikey"), W("auth-key"),
    W("access-key"), W("secret-key"), W("api-token"), W("auth-token"), W("access-token"),
    W("session-token"), W("security-token"), W("github-token"), W("-secret"), W("-password"),
};

/* In these two only the letters count, so that api_key stands for api-key and apiKey too. */
static const char *const credential_parameters[] = {
    "key", "api_key", "x-api-key", "x-goog-api-key", "auth_key", "access_key", "subscription-key",
    "token", "access_token", "api_token", "auth_token", "oauth_token", "bearer_token",
    "private_token", "job_token", "auth", "authorization", "client_secret", "password",
};
static const char *const signature_parameters[] = {
    "sig", "signature", "X-Amz-Signature", "X-Goog-Signature", "jwt",
};

static const struct span credential_labels[] = {
    W("bearer"), W("token"), W("key"), W("auth"), W("jwt"), W("access_token"),
};

static const struct span key_schemes[] = {
    W("bearer"), W("token"), W("key"), W("apikey"), W("api-key"), W("oauth"), W("bot"), W("ssws"),
    W("geniekey"), W("deepl-auth-key"),
};

static const struct span basic_fillers[] = {
    W(""), W("x"), W("x-oauth-basic"), W("x-access-token"), W("x-token-auth"), W("oauth2"),
    W("git"), W("token"), W("__token__"), W("api"), W("api_token"), W("apikey"),
};

static const struct span key_prefixes[] = {
    W("ghp_"), W("gho_"), W("ghu_"), W("ghs_"), W("ghr_"), W("github_pat_"), W("glpat-"),
    W("gldt-"), W("glcbt-"), W("sk-"), W("sk_"), W("rk_"), W("hf_"), W("npm_"), W("pypi-ag"),
    W("xoxb-"), W("xoxp-"), W("dckr_pat_"), W("aiza"),
};

static const struct span routing_cookies[] = {
    W("__cf_bm"), W("_cfuvid"), W("__cflb"), W("cf_clearance"), W("awsalb"), W("awsalbcors"),
    W("awsalbtg"), W("awsalbtgcors"), W("awselb"), W("gclb"), W("arraffinity"),
    W("arraffinitysamesite"),
};
/* clang-format on */

static const char *find(const struct span *words, size_t count, struct span text)
{
    for (size_t i = 0; i < count; i++)
        if (words[i].size == text.size && strncasecmp(words[i].data, text.data, text.size) == 0)
            return words[i].data;
    return NULL;
}

const char *words_key_field(struct span name)
{
    return FIND(key_fields, name);
}

static bool ends_with(struct span name, struct span ending)
{
    return name.size >= ending.size &&
           (name.data[name.size - 1] | 0x20) == ending.data[ending.size - 1] &&
           fields_is_spelling(ending.data, name.data + name.size - ending.size, ending.size);
}

/* A hash of its last three letters, in any case. */
static uint8_t hash_ending(struct span name)
{
    const uint8_t *end = (const uint8_t *)name.data + name.size;

    return (end[-1] & 0x1f) + (end[-2] & 0x1f) * 11 + (end[-3] & 0x1f) * 37;
}

/* Every field of a request comes here, and this settles nearly all. */
static bool has_known_ending(struct span name)
{
    static bool is_filled, is_known[UINT8_MAX + 1];

    if (!is_filled) {
        for (size_t i = 0; i < ARRAY_SIZE(key_fields); i++)
            is_known[hash_ending(key_fields[i])] = true;
        for (size_t i = 0; i < ARRAY_SIZE(credential_field_endings); i++)
            is_known[hash_ending(credential_field_endings[i])] = true;
        is_filled = true;
    }
    return name.size >= 3 && is_known[hash_ending(name)];
}

bool words_is_credential_field(struct span name)
{
    if (!has_known_ending(name))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(credential_field_endings); i++)
        if (ends_with(name, credential_field_endings[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(key_fields); i++)
        if (name.size == key_fields[i].size && ends_with(name, key_fields[i]))
            return true;
    return false;
}

/* GitHub redirects the download of a private file or archive to these, with a `token` for it. */
static bool has_download_tokens(const char *host)
{
    const char *dot = strchr(host, '.');

    return strcmp(host, "codeload.github.com") == 0 ||
           (dot && strcmp(dot, ".githubusercontent.com") == 0);
}

static const char *find_letters(const char *const *names, size_t count, const char *letters)
{
    for (size_t i = 0; i < count; i++) {
        const char *known = names[i], *next = letters;

        while (*known && (*known == '_' || *known == '-' || (*known | 0x20) == *next++))
            known++;
        if (!*known && !*next)
            return names[i];
    }
    return NULL;
}

const char *words_credential_parameter(struct span name, const char *host, bool is_download)
{
    char letters[sizeof("subscriptionkey")] = "";
    size_t count = 0;

    for (size_t i = 0; i < name.size;) {
        const int escaped = url_escape_at(name.data + i);
        const uint8_t c = escaped < 0 ? name.data[i] : escaped;

        i += escaped < 0 ? 1 : URL_ESCAPE_LENGTH;
        if (!c || (c == '[' && count))
            break;
        if (!isalnum(c))
            continue;
        if (count == sizeof(letters) - 1)
            return NULL;
        letters[count++] = (char)tolower(c);
    }
    if (is_download && strcmp(letters, "token") == 0 && has_download_tokens(host))
        return NULL;

    const char *found =
        find_letters(credential_parameters, ARRAY_SIZE(credential_parameters), letters);

    if (found || is_download)
        return found;
    return find_letters(signature_parameters, ARRAY_SIZE(signature_parameters), letters);
}

bool words_is_credential_label(struct span label)
{
    return FIND(credential_labels, label) || words_is_credential_field(label);
}

bool words_is_key_scheme(struct span scheme)
{
    return FIND(key_schemes, scheme);
}

bool words_is_basic_filler(struct span text)
{
    return FIND(basic_fillers, text);
}

/* Random text often changes between letters and digits, and from small letters to capitals. */
static bool is_change(uint8_t from, uint8_t to)
{
    return (isalpha(from) && isdigit(to)) || (isdigit(from) && isalpha(to)) ||
           (islower(from) && isupper(to));
}

bool words_is_login(struct span user)
{
    size_t changes = 0, unbroken = 0;

    for (size_t i = 0; i < ARRAY_SIZE(key_prefixes); i++)
        if (user.size > key_prefixes[i].size &&
            strncasecmp(user.data, key_prefixes[i].data, key_prefixes[i].size) == 0)
            return false;
    for (size_t i = 0; i < user.size; i++) {
        const uint8_t c = user.data[i];

        unbroken = isalnum(c) ? unbroken + 1 : 0;
        if (iscntrl(c) || c == '%' || unbroken == MIN_UNBROKEN_KEY)
            return false;
        changes += i && is_change(user.data[i - 1], c);
    }
    return user.size < MIN_KEY || (user.size <= MAX_LOGIN && changes <= MAX_LOGIN_CHANGES);
}

bool words_is_routing_cookie(struct span name)
{
    return FIND(routing_cookies, name);
}
