#include "workers/relay/trust.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

#define MAX_FILE_BYTES ((size_t)16 << 20)

/* Debian and Alpine; Fedora; openSUSE; others. */
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

struct anchor {
    unsigned long subject_hash;
    unsigned char *der;
    long size;
    X509 *certificate; /* once it has been needed */
};

/* A file of the directory, whose name is its subject's hash. Most repeat the bundle. */
struct hashed_file {
    unsigned long subject_hash;
    char *text; /* until it is indexed */
};

static char *bundle; /* until it is indexed */
static struct hashed_file *files;
static size_t file_count;
static struct anchor *anchors;
static size_t anchor_count;

static char *read_file(int directory, const char *path)
{
    AUTO_FREE char *text = NULL;

    return file_read_at(directory, path, MAX_FILE_BYTES, &text, NULL) < 0 ? NULL : xstrdup(text);
}

/* As for OpenSSL, only the names that `openssl rehash` makes count. */
static void read_directory(const char *path)
{
    CLEANUP(closedirp) DIR *directory = opendir(path);
    const struct dirent *entry;

    while (directory && (entry = readdir(directory)))
        if (strspn(entry->d_name, "0123456789abcdef") == 8 &&
            fnmatch(".[0-9]*", entry->d_name + 8, 0) == 0)
            APPEND(files, file_count,
                   (struct hashed_file){strtoul(entry->d_name, NULL, 16),
                                        read_file(dirfd(directory), entry->d_name)});
}

void trust_read_host(void)
{
    bundle = read_file(AT_FDCWD, X509_get_default_cert_file());
    for (size_t i = 0; i < ARRAY_SIZE(bundles) && !bundle; i++)
        bundle = read_file(AT_FDCWD, bundles[i]);
    read_directory(X509_get_default_cert_dir());
}

/* Moves into the next element, or past it. Returns its class, or -1. */
static int step(const unsigned char **at, const unsigned char *end, bool enters)
{
    long length;
    int tag, class;

    if (ASN1_get_object(at, &length, &tag, &class, end - *at) & 0x80)
        return -1;
    if (!enters)
        *at += length;
    return class;
}

/* d2i_X509() would also decode the public key, which takes nearly all of its time. */
static X509_NAME *read_subject(const unsigned char *at, const unsigned char *end)
{
    for (int depth = 0; depth < 2; depth++)
        if (step(&at, end, true) < 0)
            return NULL;

    /* An optional version; then the serial number, algorithm, issuer and validity. */
    const int first = step(&at, end, false);
    for (int left = first == V_ASN1_CONTEXT_SPECIFIC ? 4 : 3; left; left--)
        if (step(&at, end, false) < 0)
            return NULL;
    return d2i_X509_NAME(NULL, &at, end - at);
}

static unsigned long hash_name(const X509_NAME *name)
{
    return X509_NAME_hash_ex(name, NULL, NULL, NULL);
}

static bool is_indexed(const unsigned char *der, long size)
{
    for (size_t i = 0; i < anchor_count; i++)
        if (anchors[i].size == size && memcmp(anchors[i].der, der, size) == 0)
            return true;
    return false;
}

/* Takes the text, if there is one. */
static void index_text(char **place)
{
    AUTO_FREE char *text = TAKE_PTR(*place);
    CLEANUP(BIO_freep) BIO *bio = text ? BIO_new_mem_buf(text, -1) : NULL;

    while (bio && !BIO_eof(bio)) {
        char *kind = NULL, *header = NULL;
        struct anchor anchor = {0};
        X509_NAME *subject = NULL;

        if (!PEM_read_bio(bio, &kind, &header, &anchor.der, &anchor.size))
            continue;
        if (strstr(kind, "CERTIFICATE") && !is_indexed(anchor.der, anchor.size))
            subject = read_subject(anchor.der, anchor.der + anchor.size);
        if (subject) {
            anchor.subject_hash = hash_name(subject);
            APPEND(anchors, anchor_count, anchor);
        } else {
            OPENSSL_free(anchor.der);
        }
        X509_NAME_free(subject);
        OPENSSL_free(kind);
        OPENSSL_free(header);
    }
}

static void add_by_subject(X509_STORE *store, const X509_NAME *name)
{
    const unsigned long hash = hash_name(name);

    for (size_t i = 0; i < file_count; i++)
        if (files[i].subject_hash == hash)
            index_text(&files[i].text);
    for (size_t i = 0; i < anchor_count; i++) {
        struct anchor *anchor = &anchors[i];
        const unsigned char *der = anchor->der;

        if (anchor->subject_hash != hash)
            continue;
        if (!anchor->certificate)
            anchor->certificate = d2i_X509_AUX(NULL, &der, anchor->size);
        if (anchor->certificate)
            X509_STORE_add_cert(store, anchor->certificate);
    }
}

void trust_index(void)
{
    index_text(&bundle);
}

/* Every anchor ends a chain, so its own issuer is never needed. */
void trust_add_issuers(X509_STORE *store, const X509 *certificate)
{
    ERR_set_mark();
    trust_index();
    add_by_subject(store, X509_get_issuer_name(certificate));
    ERR_pop_to_mark();
}
