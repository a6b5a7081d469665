/* The TLS half of hello.h: records, and the ClientHello messages in them. */
#pragma once

enum tls_record {
    TLS_CHANGE_CIPHER_SPEC = 20,
    TLS_ALERT = 21,
    TLS_HANDSHAKE = 22,
    TLS_APPLICATION_DATA = 23,
};

#define TLS_RECORD_HEADER 5
#define TLS_MESSAGE_HEADER 4
#define TLS_MAJOR_VERSION 3
#define TLS_CLIENT_HELLO 1
#define TLS_VERSION_AND_RANDOM 34
#define TLS_SERVER_NAME 0
#define TLS_EARLY_DATA 42

/*
 * A handshake record after ChangeCipherSpec is TLS 1.2's encrypted Finished, at most 96 bytes, or
 * TLS 1.3's second hello, which is longer if it is sound. A short record fails if it has the header
 * of a hello that fills it, as one Finished in 2^32 does. No handshake record may follow a
 * Finished, so the start of a hello cannot hide in one either.
 */
#define TLS_MAX_FINISHED 96

/* The number that is being read. */
enum tls_field {
    TLS_MESSAGE_TYPE,
    TLS_MESSAGE_LENGTH,
    TLS_SESSION_LENGTH,
    TLS_CIPHERS_LENGTH,
    TLS_COMPRESSION_LENGTH,
    TLS_EXTENSIONS_LENGTH,
    TLS_EXTENSION_TYPE,
    TLS_EXTENSION_LENGTH,
    TLS_NAME_LIST_LENGTH,
    TLS_NAME_TYPE,
    TLS_NAME_LENGTH,
    TLS_NAME,
};

/* Passes over `skip` bytes of the message, and then reads a number of `size` bytes. */
HELLO_INLINE enum hello_step tls_expect(struct hello_tls *tls, __u32 skip, enum tls_field field,
                                        __u8 size)
{
    tls->skip = skip;
    tls->field = field;
    tls->field_left = size;
    tls->value = 0;
    return skip > tls->message_left ? HELLO_FAIL : HELLO_MORE;
}

HELLO_INLINE enum hello_step tls_begin_message(struct hello_tls *tls, __u32 length)
{
    tls->message_left = length;
    if (tls->item != TLS_CLIENT_HELLO)
        return tls->greeted ? tls_expect(tls, length, TLS_MESSAGE_TYPE, 1) : HELLO_FAIL;
    tls->named = false;
    tls->early_data = false;
    return tls_expect(tls, TLS_VERSION_AND_RANDOM, TLS_SESSION_LENGTH, 1);
}

HELLO_INLINE enum hello_step tls_begin_extension(struct hello_tls *tls, __u32 length)
{
    if (tls->item == TLS_EARLY_DATA)
        tls->early_data = true;
    if (tls->item != TLS_SERVER_NAME)
        return tls_expect(tls, length, TLS_EXTENSION_TYPE, 2);
    if (tls->named || length > tls->message_left)
        return HELLO_FAIL;
    tls->item = length;
    return tls_expect(tls, 0, TLS_NAME_LIST_LENGTH, 2);
}

/* The lengths in server_name must leave room for one host name and nothing else. */
HELLO_INLINE enum hello_step tls_take_number(struct hello *hello, __u32 value)
{
    struct hello_tls *tls = &hello->tls;

    switch (tls->field) {
    case TLS_MESSAGE_TYPE:
        tls->item = value;
        return tls_expect(tls, 0, TLS_MESSAGE_LENGTH, 3);
    case TLS_MESSAGE_LENGTH:
        return tls_begin_message(tls, value);
    case TLS_SESSION_LENGTH:
        return tls_expect(tls, value, TLS_CIPHERS_LENGTH, 2);
    case TLS_CIPHERS_LENGTH:
        return tls_expect(tls, value, TLS_COMPRESSION_LENGTH, 1);
    case TLS_COMPRESSION_LENGTH:
        return tls_expect(tls, value, TLS_EXTENSIONS_LENGTH, 2);
    case TLS_EXTENSIONS_LENGTH:
        return value == tls->message_left ? tls_expect(tls, 0, TLS_EXTENSION_TYPE, 2) : HELLO_FAIL;
    case TLS_EXTENSION_TYPE:
        tls->item = value;
        return tls_expect(tls, 0, TLS_EXTENSION_LENGTH, 2);
    case TLS_EXTENSION_LENGTH:
        return tls_begin_extension(tls, value);
    case TLS_NAME_LIST_LENGTH:
        return value + 2 == tls->item ? tls_expect(tls, 0, TLS_NAME_TYPE, 1) : HELLO_FAIL;
    case TLS_NAME_TYPE:
        return value == 0 ? tls_expect(tls, 0, TLS_NAME_LENGTH, 2) : HELLO_FAIL;
    default:
        if (value + 5 != tls->item || value == 0 || value > MAX_NAME_LENGTH)
            return HELLO_FAIL;
        hello_name_begin(hello);
        return tls_expect(tls, 0, TLS_NAME, value);
    }
}

HELLO_INLINE enum hello_step tls_field_byte(struct hello *hello, __u8 byte)
{
    struct hello_tls *tls = &hello->tls;

    if (tls->skip) {
        tls->skip--;
        return HELLO_MORE;
    }
    if (tls->field_left)
        tls->field_left--;
    if (tls->field != TLS_NAME) {
        tls->value = tls->value << 8 | byte;
        return tls->field_left ? HELLO_MORE : tls_take_number(hello, tls->value);
    }

    hello_name_add(hello, byte);
    if (tls->field_left)
        return HELLO_MORE;
    tls->named = true;
    tls_expect(tls, 0, TLS_EXTENSION_TYPE, 2);
    return hello_name_end(hello);
}

HELLO_INLINE enum hello_step tls_handshake_byte(struct hello *hello, __u8 byte)
{
    struct hello_tls *tls = &hello->tls;

    if (tls->message_left)
        tls->message_left--;

    const enum hello_step step = tls_field_byte(hello, byte);
    if (step == HELLO_FAIL || tls->message_left || tls->field <= TLS_MESSAGE_LENGTH)
        return step;

    /* A hello has ended. */
    if (!tls->named || tls->field != TLS_EXTENSION_TYPE || tls->field_left != 2)
        return HELLO_FAIL;
    tls->greeted = true;
    tls_expect(tls, 0, TLS_MESSAGE_TYPE, 1);
    return step;
}

/* Compares the start of a Finished with the header in `value`. */
HELLO_INLINE enum hello_step tls_opaque_byte(struct hello_tls *tls, __u8 byte)
{
    if (!tls->finished || !tls->field_left)
        return HELLO_MORE;
    if (byte != tls->value >> 24) {
        tls->field_left = 0;
        return HELLO_MORE;
    }
    tls->value <<= 8;
    return --tls->field_left ? HELLO_MORE : HELLO_FAIL;
}

HELLO_INLINE enum hello_step tls_begin_record(struct hello_tls *tls)
{
    const bool between_messages = tls->field == TLS_MESSAGE_TYPE && !tls->message_left;

    tls->opaque = true;
    if (tls->record_type == TLS_HANDSHAKE) {
        if (tls->finished)
            return HELLO_FAIL;
        tls->finished = tls->changed_cipher && tls->record_left <= TLS_MAX_FINISHED;
        tls->opaque = tls->finished;
        tls->changed_cipher = false;
        if (tls->finished) {
            tls->value = TLS_CLIENT_HELLO << 24 | (__u8)(tls->record_left - TLS_MESSAGE_HEADER);
            tls->field_left = TLS_MESSAGE_HEADER;
        }
        return HELLO_MORE;
    }
    if (!tls->greeted || !between_messages)
        return HELLO_FAIL;

    switch (tls->record_type) {
    case TLS_CHANGE_CIPHER_SPEC:
        tls->changed_cipher = true;
        return HELLO_MORE;
    case TLS_ALERT:
        return HELLO_MORE;
    case TLS_APPLICATION_DATA:
        /* A server may pass over early data and ask for a second hello. */
        return tls->early_data && !tls->finished ? HELLO_MORE : HELLO_DONE;
    default:
        return HELLO_FAIL;
    }
}

HELLO_INLINE enum hello_step tls_feed(struct hello *hello, __u8 byte)
{
    struct hello_tls *tls = &hello->tls;

    if (tls->header_read == TLS_RECORD_HEADER && !tls->record_left)
        tls->header_read = 0;

    switch (tls->header_read) {
    case 0:
        tls->record_type = byte;
        break;
    case 1:
        if (byte != TLS_MAJOR_VERSION)
            return HELLO_FAIL;
        break;
    case 2:
        break;
    case TLS_RECORD_HEADER:
        tls->record_left--;
        return tls->opaque ? tls_opaque_byte(tls, byte) : tls_handshake_byte(hello, byte);
    default:
        tls->record_left = tls->record_left << 8 | byte;
    }
    return ++tls->header_read == TLS_RECORD_HEADER ? tls_begin_record(tls) : HELLO_MORE;
}

/* Leaves the last byte of a field to tls_feed(), which alone changes the field. */
HELLO_INLINE __u32 tls_skip(struct hello *hello, __u32 available)
{
    struct hello_tls *tls = &hello->tls;
    __u32 count = available < tls->record_left ? available : tls->record_left;

    if (tls->header_read != TLS_RECORD_HEADER || (tls->finished && tls->field_left))
        return 0;
    if (!tls->opaque) {
        if (tls->skip <= count)
            count = tls->skip ? tls->skip - 1 : 0;
        tls->skip -= count;
        tls->message_left -= count;
    }
    tls->record_left -= count;
    return count;
}
