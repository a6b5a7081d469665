/*
 * The little that must be known of a certificate to put it in a store. Nothing here verifies one.
 * OpenSSL would, by being linked, slow the start of every command.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Starts zeroed. */
struct certificates {
    struct certificate {
        char *pem, *base64;
        uint8_t *der;
        size_t der_size;
    } * items;
    size_t count;
};

/* The certificates of a PEM text, without any key that stands among them. The caller frees it. */
char *certificates_filter(const char *text);

void certificates_add(struct certificates *list, const char *pem);
void certificates_clear(struct certificates *list);

/* What `openssl x509 -hash` prints, by which OpenSSL finds it in a directory. */
bool certificate_subject_hash(const struct certificate *certificate, uint32_t *hash);

/* Takes the first DER element off `rest`. Returns its tag, or -1. */
int der_take(struct bytes *rest, struct bytes *content);
