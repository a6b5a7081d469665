#include "platform/trust/trust.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "platform/trust/chromium.h"
#include "platform/trust/java.h"
#include "platform/trust/variables.h"

#define MAX_SAME_HASH 100
#define MAX_KEPT_BYTES (4 << 20)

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

int trust_install(const struct trust *trust, struct error *error)
{
    AUTO_FREE char *given = xasprintf("%s\n%s", trust->authority, trust->upstream ?: "");
    CLEANUP(installation_clear)
    struct installation installation = {.trust = trust,
                                        .covers.options = &trust->options,
                                        .added = certificates_filter(given),
                                        .system = trust_read_bundle(&trust->options)};

    if (!*installation.system && trust->spare_bundle)
        string_set(&installation.system, trust->spare_bundle);
    certificates_add(&installation.authorities, installation.added);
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
