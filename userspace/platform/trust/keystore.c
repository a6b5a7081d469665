#include "platform/trust/keystore.h"

#include <endian.h>
#include <sha1.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* A JKS file is this, a count, the entries and a digest. Its numbers are big-endian. */
static const uint8_t jks_start[] = {0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2};
#define JKS_HEADER_SIZE (sizeof(jks_start) + sizeof(uint32_t))
#define JKS_TRUSTED_CERTIFICATE 2

static void put_number(FILE *out, uint64_t number, size_t size)
{
    while (size--)
        fputc((uint8_t)(number >> 8 * size), out);
}

static void put_text(FILE *out, const char *text)
{
    put_number(out, strlen(text), sizeof(uint16_t));
    fputs(text, out);
}

/* The alias has the count so far, so that it is not that of an entry in a store made here. */
static void put_entry(FILE *out, struct bytes der, uint32_t *count)
{
    AUTO_FREE char *alias = xasprintf("egressctl-%u", (*count)++);

    put_number(out, JKS_TRUSTED_CERTIFICATE, sizeof(uint32_t));
    put_text(out, alias);
    put_number(out, 0, sizeof(uint64_t)); /* its date */
    put_text(out, "X.509");
    put_number(out, der.size, sizeof(uint32_t));
    fwrite(der.data, 1, der.size, out);
}

static void sign(const uint8_t *data, size_t size, uint8_t digest[SHA1_DIGEST_LENGTH])
{
    /* The password in UTF-16, and the format's own salt. */
    static const char prefix[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    SHA1_CTX hash;

    SHA1Init(&hash);
    SHA1Update(&hash, (const uint8_t *)prefix, sizeof(prefix) - 1);
    SHA1Update(&hash, data, size);
    SHA1Final(digest, &hash);
}

/* With another password, a program that gives that one would refuse the new store. */
static bool copy_jks(FILE *out, struct bytes old, uint32_t *count)
{
    uint8_t digest[SHA1_DIGEST_LENGTH];

    if (old.size < JKS_HEADER_SIZE + sizeof(digest) ||
        memcmp(old.data, jks_start, sizeof(jks_start)) != 0)
        return false;
    old.size -= sizeof(digest);
    sign(old.data, old.size, digest);
    if (memcmp(digest, old.data + old.size, sizeof(digest)) != 0)
        return false;
    memcpy(count, old.data + sizeof(jks_start), sizeof(*count));
    *count = be32toh(*count);
    fwrite(old.data + JKS_HEADER_SIZE, 1, old.size - JKS_HEADER_SIZE, out);
    return true;
}

/* With no password, each certificate stands in the clear after the identifier of its type. */
static bool copy_pkcs12(FILE *out, struct bytes old, uint32_t *count)
{
    static const uint8_t x509[] = {6, 10, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 0x16, 1};
    struct bytes wrapped, der;

    for (const uint8_t *found; (found = memmem(old.data, old.size, x509, sizeof(x509)));) {
        old.size -= (size_t)(found - old.data) + sizeof(x509);
        old.data = found + sizeof(x509);
        if (der_take(&old, &wrapped) < 0 || der_take(&wrapped, &der) < 0)
            return false;
        put_entry(out, der, count);
    }
    return *count > 0;
}

char *keystore_extend(struct bytes old, const struct certificates *added, size_t *size)
{
    static const uint8_t room[SHA1_DIGEST_LENGTH];
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    uint32_t count = 0;

    fwrite(jks_start, 1, sizeof(jks_start), out);
    fwrite(room, 1, sizeof(count), out);

    const bool is_known = copy_jks(out, old, &count) || copy_pkcs12(out, old, &count);
    for (size_t i = 0; i < added->count; i++)
        put_entry(out, (struct bytes){added->items[i].der, added->items[i].der_size}, &count);
    fwrite(room, 1, sizeof(room), out);

    AUTO_FREE char *store = text_stream_close(&stream);
    if (!is_known)
        return NULL;
    *size = stream.size;
    count = htobe32(count);
    memcpy(store + sizeof(jks_start), &count, sizeof(count));
    sign((uint8_t *)store, *size - sizeof(room), (uint8_t *)store + *size - sizeof(room));
    return TAKE_PTR(store);
}
