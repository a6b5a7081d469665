#include "platform/trust/variables.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/environment.h"

enum kind {
    REPLACES, /* the store that its programs would use */
    ADDS,
    OVERRIDES, /* one of the others, so it needs a change only where it is set */
};

static const struct row {
    const char *name;
    enum kind kind;
    const char *fallback; /* what its programs read without it */
} rows[] = {
    {"SSL_CERT_FILE", REPLACES, NULL}, /* OpenSSL, Go, uv, Ruby and most of Rust */
    {"CURL_CA_BUNDLE", REPLACES, "SSL_CERT_FILE"},
    {"REQUESTS_CA_BUNDLE", REPLACES, "CURL_CA_BUNDLE"},
    {"PIP_CERT", REPLACES, "REQUESTS_CA_BUNDLE"},
    {"AWS_CA_BUNDLE", REPLACES, "REQUESTS_CA_BUNDLE"},
    {"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", REPLACES, "REQUESTS_CA_BUNDLE"},
    {"GIT_SSL_CAINFO", REPLACES, "SSL_CERT_FILE"},
    {"CARGO_HTTP_CAINFO", REPLACES, "SSL_CERT_FILE"},
    {"NIX_SSL_CERT_FILE", REPLACES, "SSL_CERT_FILE"},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", REPLACES, NULL},
    {"HTTPLIB2_CA_CERTS", REPLACES, NULL},
    {"NODE_EXTRA_CA_CERTS", ADDS, NULL}, /* npm and Bun too */
    {"DENO_CERT", ADDS, NULL},
    {"CODEX_CA_CERTIFICATE", ADDS, "SSL_CERT_FILE"},
    {"npm_config_cafile", OVERRIDES, NULL},
    {"NPM_CONFIG_CAFILE", OVERRIDES, NULL},
    {"YARN_HTTPS_CA_FILE_PATH", OVERRIDES, NULL},
    {"BUNDLE_SSL_CA_CERT", OVERRIDES, NULL},
    {"COMPOSER_CAFILE", OVERRIDES, NULL},
    {"HEX_CACERTS_PATH", OVERRIDES, NULL},
    {"PERL_LWP_SSL_CA_FILE", OVERRIDES, NULL},
};

static const char *given(const struct strings *environment, const char *name)
{
    const char *value = environment_get(environment, name);

    return value && *value ? value : NULL;
}

/* A fallback stands earlier in the table than what falls back on it. */
static const char *find_kept(const struct strings *environment, size_t index)
{
    const char *name = rows[index].name;

    for (size_t i = index + 1; name && i-- > 0;) {
        if (strcmp(rows[i].name, name) != 0)
            continue;
        if (given(environment, name))
            return given(environment, name);
        name = rows[i].fallback;
    }
    return NULL;
}

bool trust_variable_next(const struct strings *environment, size_t *index,
                         struct trust_variable *variable)
{
    if (*index == ARRAY_SIZE(rows))
        return false;

    const struct row *row = &rows[*index];

    *variable = (struct trust_variable){.name = row->name,
                                        .kept = find_kept(environment, (*index)++),
                                        .replaces = row->kind != ADDS,
                                        .is_new = !given(environment, row->name)};
    if (variable->kept)
        snprintf(variable->file, sizeof(variable->file), TRUST_OWN_FILE, row->name);
    else if (row->kind != OVERRIDES)
        snprintf(variable->file, sizeof(variable->file), "%s",
                 row->kind == ADDS ? TRUST_EXTRA : TRUST_BUNDLE);
    return true;
}

void trust_variables_copy(struct strings *environment, const struct strings *from)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        environment_set(environment, rows[i].name, environment_get(from, rows[i].name));
}

void trust_variables_set(struct strings *environment, const char *directory)
{
    CLEANUP(strings_clear) struct strings before = strings_copy(environment);
    struct trust_variable variable;

    for (size_t index = 0; trust_variable_next(&before, &index, &variable);) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, variable.file);

        if (*variable.file)
            environment_set(environment, variable.name, path);
    }
}
