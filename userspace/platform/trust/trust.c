#include "platform/trust/trust.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "platform/trust/chromium.h"
#include "platform/trust/java.h"
#include "platform/trust/keystore.h"
#include "platform/trust/tree.h"
#include "platform/trust/variables.h"

#define MAX_SAME_HASH 100
#define MAX_KEPT_BYTES (4 << 20)
#define KEYSTORE "java/cacerts" /* in the system's directory */

/* Those that hold a bundle or hashed names. */
static const char *const directories[] = {
    TRUST_SYSTEM_DIRECTORY,
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust/extracted/pem",
};

static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch, NixOS */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
};

struct installation {
    const struct trust *trust;
    struct covers covers;
    struct certificates authorities;
    char *added;  /* the same, as PEM */
    char *system; /* what the system's bundle had */
};

static void installation_clear(struct installation *installation)
{
    covers_clear(&installation->covers);
    certificates_clear(&installation->authorities);
    free(installation->added);
    free(installation->system);
}

/* For texts as long as a bundle, which printf() would copy several times as its buffer grows. */
static char *join(const char *first, const char *second, const char *third)
{
    char *text = xreallocarray(NULL, strlen(first) + strlen(second) + strlen(third) + 1, 1);

    stpcpy(stpcpy(stpcpy(text, first), second), third);
    return text;
}

static struct bytes as_bytes(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static char *read_certificates(const struct covers *covers, int directory, const char *path)
{
    CLEANUP(file_content_clear) struct file_content file = {0};

    return certificates_filter(covers_read(covers, directory, path, &file) == 0 ? file.data : "");
}

char *trust_read_bundle(const struct cover_options *options)
{
    const struct covers covers = {.options = options};

    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        AUTO_FREE char *text = read_certificates(&covers, AT_FDCWD, bundles[i]);

        if (*text)
            return TAKE_PTR(text);
    }
    return xstrdup("");
}

/* Some of the variables may name a directory. */
static char *read_kept(const struct covers *covers, const char *path)
{
    const int fd = covers_open_directory(covers, path);
    CLEANUP(closedirp) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return read_certificates(covers, AT_FDCWD, path);

    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (const struct dirent *entry; ftell(out) < MAX_KEPT_BYTES && (entry = readdir(entries));) {
        AUTO_FREE char *text = read_certificates(covers, fd, entry->d_name);

        fputs(text, out);
    }
    return text_stream_close(&stream);
}

static int write_file(const struct installation *installation, const char *name, bool has_system,
                      const char *kept)
{
    AUTO_FREE char *text = join(has_system ? installation->system : "", kept, installation->added);

    return covers_write(installation->covers.store, name, as_bytes(text));
}

static int write_variables_files(const struct installation *installation)
{
    struct trust_variable variable;
    int result = write_file(installation, TRUST_BUNDLE, true, "")
                     ?: write_file(installation, TRUST_EXTRA, false, "");

    for (size_t index = 0;
         result == 0 && trust_variable_next(installation->trust->environment, &index, &variable);) {
        if (!variable.kept)
            continue;

        AUTO_FREE char *kept = read_kept(&installation->covers, variable.kept);
        const bool needs_system = variable.replaces && (variable.is_new || !*kept);

        result = write_file(installation, variable.file,
                            needs_system && strcmp(kept, installation->system) != 0, kept);
    }
    return result;
}

/* Under the first free name: others may have the same subject. */
static void add_hashed(int directory, const struct certificate *certificate)
{
    uint32_t hash;

    if (!certificate_subject_hash(certificate, &hash))
        return;
    for (int number = 0; number < MAX_SAME_HASH; number++) {
        AUTO_FREE char *name = xasprintf("%08x.%d", hash, number);

        if (covers_write(directory, name, as_bytes(certificate->pem)) != -EEXIST)
            return;
    }
}

static void cover_directories(struct installation *installation)
{
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        const size_t before = installation->covers.mount_count;
        const int copy = covers_copy_directory(&installation->covers, directories[i]);

        if (copy < 0 || installation->covers.mount_count == before)
            continue;
        for (size_t k = 0; k < installation->authorities.count; k++)
            add_hashed(copy, &installation->authorities.items[k]);
    }
}

/* Several of the paths lead to one file. */
static void cover_bundles(struct installation *installation)
{
    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        CLEANUP(file_content_clear) struct file_content old = {0};

        if (covers_read(&installation->covers, AT_FDCWD, bundles[i], &old) < 0 ||
            strstr(old.data, installation->added))
            continue;

        AUTO_FREE char *text =
            join(old.data, old.data[old.size - 1] == '\n' ? "" : "\n", installation->added);
        covers_replace_file(&installation->covers, bundles[i], &old.status, as_bytes(text));
    }
}

static struct installation prepare(const struct trust *trust)
{
    AUTO_FREE char *given = xasprintf("%s\n%s", trust->authority, trust->upstream ?: "");
    struct installation installation = {.trust = trust,
                                        .covers.options = &trust->options,
                                        .added = certificates_filter(given),
                                        .system = trust_read_bundle(&trust->options)};

    if (!*installation.system && trust->spare_bundle)
        string_set(&installation.system, trust->spare_bundle);
    certificates_add(&installation.authorities, installation.added);
    return installation;
}

int trust_install(const struct trust *trust, struct error *error)
{
    CLEANUP(installation_clear) struct installation installation = prepare(trust);

    cover_directories(&installation);

    int result = covers_add_store(&installation.covers, trust->directory);
    if (result >= 0)
        result = write_variables_files(&installation);
    if (result == 0) {
        cover_bundles(&installation);
        java_trust(&installation.covers, trust->environment, &installation.authorities);
        chromium_trust(&installation.covers, &installation.authorities);
        result = covers_seal(&installation.covers);
    }
    if (result < 0)
        return error_errno(error, result, "cannot put the sandbox's authority in %s",
                           trust->directory);
    return 0;
}

/* Whoever set the variables could not know which of them the image has. */
static int link_variables(const struct installation *installation)
{
    struct trust_variable variable;

    for (size_t index = 0;
         trust_variable_next(installation->trust->environment, &index, &variable);) {
        AUTO_FREE char *name = xasprintf(TRUST_OWN_FILE, variable.name);

        if (!variable.kept && symlinkat(*variable.file ? variable.file : TRUST_BUNDLE,
                                        installation->covers.store, name) < 0)
            return -errno;
    }
    return 0;
}

static int replace_in_copy(int copy, const char *name, struct bytes content)
{
    unlinkat(copy, name, 0);
    return covers_write(copy, name, content);
}

/* The first is made even if the image lacks it, since most programs look there. */
static int export_bundles(const struct installation *installation, int copy)
{
    const size_t length = strlen(TRUST_SYSTEM_DIRECTORY "/");
    int result = 0;

    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(bundles); i++) {
        if (strncmp(bundles[i], TRUST_SYSTEM_DIRECTORY "/", length) != 0)
            continue;

        AUTO_FREE char *old = read_certificates(&installation->covers, AT_FDCWD, bundles[i]);
        AUTO_FREE char *text = join(*old ? old : installation->system, "", installation->added);

        if (*old || i == 0)
            result = replace_in_copy(copy, bundles[i] + length, as_bytes(text));
    }
    return result;
}

static void export_keystore(const struct installation *installation, int copy)
{
    CLEANUP(file_content_clear) struct file_content old = {0};
    size_t size = 0;

    if (covers_read(&installation->covers, AT_FDCWD, TRUST_SYSTEM_DIRECTORY "/" KEYSTORE, &old) < 0)
        return;

    AUTO_FREE char *store = keystore_extend((struct bytes){(uint8_t *)old.data, old.size},
                                            &installation->authorities, &size);
    if (store)
        replace_in_copy(copy, KEYSTORE, (struct bytes){(uint8_t *)store, size});
}

static int export_system(const struct installation *installation)
{
    AUTO_FREE char *path = xasprintf("%s/" TRUST_SYSTEM_COPY, installation->trust->directory);
    const int result = file_make_directory(path, 0755) ?: tree_copy(TRUST_SYSTEM_DIRECTORY, path);
    AUTO_CLOSE const int copy = result ?: covers_open_directory(&installation->covers, path);

    if (copy < 0)
        return copy;
    for (size_t i = 0; i < installation->authorities.count; i++)
        add_hashed(copy, &installation->authorities.items[i]);
    export_keystore(installation, copy);
    return export_bundles(installation, copy);
}

int trust_export(const struct trust *trust, struct error *error)
{
    CLEANUP(installation_clear) struct installation installation = prepare(trust);
    AUTO_CLOSE const int store = covers_open_directory(&installation.covers, trust->directory);
    int result = store < 0 ? store : tree_empty(trust->directory);

    installation.covers.store = store;
    if (result == 0)
        result = write_variables_files(&installation) ?: link_variables(&installation);
    if (result == 0)
        result = export_system(&installation);
    if (result < 0)
        return error_errno(error, result,
                           "cannot put the image's authorities and the sandbox's in %s",
                           trust->directory);
    return 0;
}
