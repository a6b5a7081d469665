/* Two readings of a client's first bytes: that of hello.h, and that of an OpenSSL server. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "hello.h"

struct reading {
    enum hello_step last; /* HELLO_MORE if the bytes ran out */
    size_t passed;        /* how many bytes came before a failure or HELLO_DONE */
    unsigned name_count;
    char first_name[NAME_SIZE];
    char last_name[NAME_SIZE];
};

/* In segments of `segment` bytes, as the kernel program does. With 0, it skips no byte. */
static inline struct reading parser_read(const uint8_t *bytes, size_t size, size_t segment)
{
    struct reading reading = {.last = HELLO_MORE};
    struct hello hello;

    memset(&hello, 0, sizeof(hello));
    while (reading.passed < size) {
        const size_t to_boundary = segment ? segment - reading.passed % segment : 0;
        const size_t left = size - reading.passed;
        const size_t skipped = hello_skip(&hello, to_boundary < left ? to_boundary : left);

        reading.passed += skipped;
        if (skipped)
            continue;

        const enum hello_step step = hello_feed(&hello, bytes[reading.passed]);

        if (step == HELLO_FAIL || step == HELLO_DONE) {
            reading.last = step;
            break;
        }
        if (step == HELLO_NAME && !reading.name_count++)
            memcpy(reading.first_name, hello.key.name, NAME_SIZE);
        if (step == HELLO_NAME)
            memcpy(reading.last_name, hello.key.name, NAME_SIZE);
        reading.passed++;
    }
    return reading;
}

static inline bool readings_agree(const struct reading *a, const struct reading *b)
{
    return a->last == b->last && a->passed == b->passed && a->name_count == b->name_count &&
           memcmp(a->first_name, b->first_name, NAME_SIZE) == 0 &&
           memcmp(a->last_name, b->last_name, NAME_SIZE) == 0;
}

struct server_reading {
    bool chose_site;      /* it took the hello, and came to the choice of a certificate */
    char name[NAME_SIZE]; /* in lower case, with no trailing dot; empty for the default site */
};

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's. */
static inline int note_server_name(SSL *ssl, int *alert, void *context)
{
    struct server_reading *reading = context;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    size_t length = name ? strnlen(name, NAME_SIZE - 1) : 0;

    (void)alert;
    reading->chose_site = true;
    if (length && name[length - 1] == '.')
        length--;
    for (size_t i = 0; i < length; i++)
        reading->name[i] = (char)tolower((unsigned char)name[i]);
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static inline struct server_reading openssl_read(const uint8_t *bytes, size_t size)
{
    static SSL_CTX *context;
    struct server_reading reading = {0};

    if (!context) {
        context = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_security_level(context, 0);
        SSL_CTX_set_min_proto_version(context, 0);
        SSL_CTX_set_tlsext_servername_callback(context, note_server_name);
    }
    SSL_CTX_set_tlsext_servername_arg(context, &reading);

    SSL *ssl = SSL_new(context);

    SSL_set_bio(ssl, BIO_new_mem_buf(bytes, (int)size), BIO_new(BIO_s_null()));
    SSL_accept(ssl);
    SSL_free(ssl);
    ERR_clear_error();
    return reading;
}

/* From the bytes that the parser lets through, a server takes the name that was judged, or none. */
static inline bool server_is_not_misled(const uint8_t *bytes, size_t size,
                                        const struct reading *reading)
{
    const struct server_reading server =
        openssl_read(bytes, reading->last == HELLO_FAIL ? reading->passed : size);

    return !server.chose_site ||
           (reading->name_count && strcmp(server.name, reading->first_name) == 0);
}
