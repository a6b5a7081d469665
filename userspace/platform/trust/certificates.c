#include "platform/trust/certificates.h"

#include <ctype.h>
#include <sha1.h>
#include <string.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/cleanup.h"

#define BEGIN "-----BEGIN "
#define LABEL_END "CERTIFICATE-----"

enum der_tag {
    DER_OID = 0x06,
    DER_UTF8 = 0x0c,
    DER_PRINTABLE = 0x13,
    DER_TELETEX = 0x14,
    DER_IA5 = 0x16,
    DER_SEQUENCE = 0x30,
    DER_SET = 0x31,
    DER_VERSION = 0xa0,
};

/* Finds the next certificate, of any label such as TRUSTED CERTIFICATE, and moves past it. */
static const char *next_block(const char **text, int *length)
{
    for (const char *begin; (begin = strstr(*text, BEGIN));) {
        const char *label = begin + strlen(BEGIN), *body = label + strcspn(label, "-");
        const size_t word = strlen("CERTIFICATE");

        *text = body;
        if ((size_t)(body - label) < word ||
            strncmp(body - word, LABEL_END, strlen(LABEL_END)) != 0)
            continue;

        const char *end = strchrnul(body + strlen("-----"), '-');
        const size_t tail = (size_t)(body - label) + strlen("-----");
        if (strncmp(end, "-----END ", strlen("-----END ")) != 0 ||
            strncmp(end + strlen("-----END "), label, tail) != 0)
            continue;
        *text = end + strlen("-----END ") + tail;
        *length = (int)(*text - begin);
        return begin;
    }
    return NULL;
}

char *certificates_filter(const char *text)
{
    /* Twice the size leaves room for the line break that each gains. */
    char *kept = xreallocarray(NULL, strlen(text) + 1, 2), *end = kept;
    int length = 0;

    for (const char *block; (block = next_block(&text, &length));) {
        end = mempcpy(end, block, (size_t)length);
        *end++ = '\n';
    }
    *end = '\0';
    return kept;
}

static struct certificate decode(const char *block, int length)
{
    const char *body = strstr(block, LABEL_END) + strlen(LABEL_END);
    struct certificate made = {.pem = xasprintf("%.*s\n", length, block)};

    made.der = base64_decode(body, strcspn(body, "-"), &made.der_size);
    made.base64 = base64_encode(made.der, made.der_size);
    return made;
}

void certificates_add(struct certificates *list, const char *pem)
{
    int length = 0;

    for (const char *block; (block = next_block(&pem, &length));)
        APPEND(list->items, list->count, decode(block, length));
}

void certificates_clear(struct certificates *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].pem);
        free(list->items[i].base64);
        free(list->items[i].der);
    }
    free(list->items);
    *list = (struct certificates){0};
}

int der_take(struct bytes *rest, struct bytes *content)
{
    if (rest->size < 2)
        return -1;

    const int tag = rest->data[0];
    const bool is_long = rest->data[1] & 0x80;
    const size_t header = 2 + (is_long ? rest->data[1] & 0x7f : 0);
    size_t size = is_long ? 0 : rest->data[1];

    if (header > 2 + sizeof(uint32_t) || header > rest->size)
        return -1;
    for (size_t i = 2; i < header; i++)
        size = size << 8 | rest->data[i];
    if (size > rest->size - header)
        return -1;
    *content = (struct bytes){rest->data + header, size};
    *rest = (struct bytes){rest->data + header + size, rest->size - header - size};
    return tag;
}

static bool find_subject(struct bytes rest, struct bytes *subject)
{
    struct bytes whole, signed_part;

    if (der_take(&rest, &whole) != DER_SEQUENCE || der_take(&whole, &signed_part) != DER_SEQUENCE)
        return false;
    /* After the version, if it has one: serial number, algorithm, issuer, validity, subject. */
    for (int left = der_take(&signed_part, subject) == DER_VERSION ? 5 : 4; left > 0; left--)
        if (der_take(&signed_part, subject) < 0)
            return false;
    return true;
}

static size_t encoded_size(size_t size)
{
    return size + (size < 0x80 ? 2 : size < 0x100 ? 3 : 4);
}

static void hash_header(SHA1_CTX *hash, int tag, size_t size)
{
    const size_t extra = encoded_size(size) - size - 2;
    const uint8_t start[] = {(uint8_t)tag, (uint8_t)(extra ? 0x80 | extra : size)};
    const uint8_t length[] = {(uint8_t)(size >> 8), (uint8_t)size};

    SHA1Update(hash, start, sizeof(start));
    SHA1Update(hash, length + sizeof(length) - extra, extra);
}

/* In lower case, with single spaces between words and none around them. Returns the size. */
static size_t fold(struct bytes text, uint8_t *folded)
{
    size_t size = 0;

    for (size_t i = 0; i < text.size; i++) {
        if (isspace(text.data[i]))
            continue;
        if (size && isspace(text.data[i - 1]))
            folded[size++] = ' ';
        folded[size++] = (uint8_t)tolower(text.data[i]);
    }
    return size;
}

/* OpenSSL hashes each part of a name as folded UTF-8. The rare kinds of part are not handled. */
static bool hash_part(SHA1_CTX *hash, struct bytes part)
{
    struct bytes pair, type, value;

    if (der_take(&part, &pair) != DER_SEQUENCE || part.size || der_take(&pair, &type) != DER_OID)
        return false;

    const int tag = der_take(&pair, &value);
    if (tag != DER_UTF8 && tag != DER_PRINTABLE && tag != DER_TELETEX && tag != DER_IA5)
        return false;

    AUTO_FREE uint8_t *folded = xcalloc(value.size + 1, 1);
    const size_t size = fold(value, folded);
    const size_t pair_size = encoded_size(type.size) + encoded_size(size);

    hash_header(hash, DER_SET, encoded_size(pair_size));
    hash_header(hash, DER_SEQUENCE, pair_size);
    hash_header(hash, DER_OID, type.size);
    SHA1Update(hash, type.data, type.size);
    hash_header(hash, DER_UTF8, size);
    SHA1Update(hash, folded, size);
    return true;
}

bool certificate_subject_hash(const struct certificate *certificate, uint32_t *hash)
{
    uint8_t digest[SHA1_DIGEST_LENGTH];
    struct bytes subject, part;
    SHA1_CTX context;

    if (!find_subject((struct bytes){certificate->der, certificate->der_size}, &subject))
        return false;
    SHA1Init(&context);
    while (subject.size)
        if (der_take(&subject, &part) != DER_SET || !hash_part(&context, part))
            return false;
    SHA1Final(digest, &context);
    *hash = digest[0] | digest[1] << 8 | digest[2] << 16 | (uint32_t)digest[3] << 24;
    return true;
}
