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
#define TLS_OLDEST_VERSION 0x0300
#define TLS_NEWEST_VERSION 0x0304
#define TLS_CLIENT_HELLO 1
#define TLS_RANDOM 32
#define TLS_SERVER_NAME 0
#define TLS_EARLY_DATA 42

#define TLS_MAX_PLAINTEXT 16384
#define TLS_MAX_SESSION 32
#define TLS_MAX_HELLO 0xffff /* half of what the lengths could add up to, and Go's limit too */
#define TLS_EXTENSION_HEADER 4
#define TLS_NAME_HEADER 5 /* in server_name: the list's length, and the name's type and length */

/* The fewest bytes of a hello with a name, from each of its parts to its end. */
#define TLS_MIN_SERVER_NAME (TLS_EXTENSION_HEADER + TLS_NAME_HEADER + 1)
#define TLS_MIN_FROM_EXTENSIONS (2 + TLS_MIN_SERVER_NAME)
#define TLS_MIN_FROM_COMPRESSION (1 + 1 + TLS_MIN_FROM_EXTENSIONS)
#define TLS_MIN_FROM_CIPHERS (2 + 2 + TLS_MIN_FROM_COMPRESSION)
#define TLS_MIN_HELLO (2 + TLS_RANDOM + 1 + TLS_MIN_FROM_CIPHERS)

/*
 * A handshake record after ChangeCipherSpec is TLS 1.2's encrypted Finished, at most 96 bytes, or
 * TLS 1.3's second hello, which is longer if it is sound. A short record fails if it has the header
 * of a hello that fills it, as one Finished in 2^32 does. No handshake record may follow a
 * Finished, so the start of a hello cannot hide in one either.
 */
#define TLS_MAX_FINISHED 96

/* The number that is being read. Pinned maps hold these values, so a new one goes last. */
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
    TLS_HELLO_VERSION,
};

/* Whether a number that starts with `value`, and has `missing` bytes to come, can be in a range. */
HELLO_INLINE bool tls_can_be(__u32 value, __u8 missing, __s32 min, __s32 max)
{
    const int shift = (missing & 3) * 8;

    return min >= 0 && min <= max && value >= (__u32)min >> shift && value <= (__u32)max >> shift;
}

HELLO_INLINE bool tls_field_can_be(const struct hello_tls *tls, __s32 min, __s32 max)
{
    return tls_can_be(tls->value, tls->field_left, min, max);
}

/* `room` is what the hello has left after this length. */
HELLO_INLINE bool tls_extension_fits(const struct hello_tls *tls, __s32 room)
{
    const bool is_name = tls->item == TLS_SERVER_NAME;

    if (!is_name && !tls->named)
        return tls_field_can_be(tls, 0, room - TLS_MIN_SERVER_NAME);

    const __s32 min = is_name ? TLS_NAME_HEADER + 1 : 0;
    const __s32 max = is_name ? TLS_NAME_HEADER + MAX_NAME_LENGTH : TLS_MAX_HELLO;
    const __s32 before_another = room - TLS_EXTENSION_HEADER;

    /* It is the last one, or leaves room for another. */
    return (room >= min && room <= max && tls_field_can_be(tls, room, room)) ||
           tls_field_can_be(tls, min, before_another < max ? before_another : max);
}

/*
 * Whether the number so far leaves a way to finish the message. A hello has one server_name, whose
 * lengths leave room for one host name and nothing else.
 */
HELLO_INLINE bool tls_field_fits(const struct hello_tls *tls)
{
    const __s32 room = (__s32)tls->message_left - tls->field_left;

    switch (tls->field) {
    case TLS_MESSAGE_TYPE:
        return tls->greeted || tls->value == TLS_CLIENT_HELLO;
    case TLS_MESSAGE_LENGTH:
        return tls->item != TLS_CLIENT_HELLO || tls_field_can_be(tls, TLS_MIN_HELLO, TLS_MAX_HELLO);
    case TLS_HELLO_VERSION:
        return tls_field_can_be(tls, TLS_OLDEST_VERSION, TLS_NEWEST_VERSION);
    case TLS_SESSION_LENGTH:
        return tls->value <= TLS_MAX_SESSION &&
               tls_field_can_be(tls, 0, room - TLS_MIN_FROM_CIPHERS);
    case TLS_CIPHERS_LENGTH:
        return (tls->field_left || tls->value % 2 == 0) &&
               tls_field_can_be(tls, 2, room - TLS_MIN_FROM_COMPRESSION);
    case TLS_COMPRESSION_LENGTH:
        return tls_field_can_be(tls, 1, room - TLS_MIN_FROM_EXTENSIONS);
    case TLS_EXTENSIONS_LENGTH:
        return tls_field_can_be(tls, room, room);
    case TLS_EXTENSION_TYPE:
        if (tls->named)
            return tls->field_left || tls->value != TLS_SERVER_NAME;
        return tls->value == TLS_SERVER_NAME || room >= 2 + TLS_MIN_SERVER_NAME;
    case TLS_EXTENSION_LENGTH:
        return tls_extension_fits(tls, room);
    case TLS_NAME_LIST_LENGTH:
        return tls_field_can_be(tls, tls->item - 2, tls->item - 2);
    case TLS_NAME_TYPE:
        return tls->value == 0;
    default:
        return tls_field_can_be(tls, tls->item - TLS_NAME_HEADER, tls->item - TLS_NAME_HEADER);
    }
}

/* Passes over `skip` bytes of the message, and then reads a number of `size` bytes. */
HELLO_INLINE enum hello_step tls_expect(struct hello_tls *tls, __u32 skip, enum tls_field field,
                                        __u8 size)
{
    tls->skip = skip;
    tls->field = field;
    tls->field_left = size;
    tls->value = 0;
    return HELLO_MORE;
}

HELLO_INLINE enum hello_step tls_begin_message(struct hello_tls *tls, __u32 length)
{
    tls->message_left = length;
    if (tls->item != TLS_CLIENT_HELLO)
        return tls_expect(tls, length, TLS_MESSAGE_TYPE, 1);
    tls->named = false;
    tls->early_data = false;
    return tls_expect(tls, 0, TLS_HELLO_VERSION, 2);
}

HELLO_INLINE enum hello_step tls_begin_extension(struct hello_tls *tls, __u32 length)
{
    if (tls->item == TLS_EARLY_DATA)
        tls->early_data = true;
    if (tls->item != TLS_SERVER_NAME)
        return tls_expect(tls, length, TLS_EXTENSION_TYPE, 2);
    tls->item = length;
    return tls_expect(tls, 0, TLS_NAME_LIST_LENGTH, 2);
}

HELLO_INLINE enum hello_step tls_take_number(struct hello *hello, __u32 value)
{
    struct hello_tls *tls = &hello->tls;

    switch (tls->field) {
    case TLS_MESSAGE_TYPE:
        tls->item = value;
        return tls_expect(tls, 0, TLS_MESSAGE_LENGTH, 3);
    case TLS_MESSAGE_LENGTH:
        return tls_begin_message(tls, value);
    case TLS_HELLO_VERSION:
        return tls_expect(tls, TLS_RANDOM, TLS_SESSION_LENGTH, 1);
    case TLS_SESSION_LENGTH:
        return tls_expect(tls, value, TLS_CIPHERS_LENGTH, 2);
    case TLS_CIPHERS_LENGTH:
        return tls_expect(tls, value, TLS_COMPRESSION_LENGTH, 1);
    case TLS_COMPRESSION_LENGTH:
        return tls_expect(tls, value, TLS_EXTENSIONS_LENGTH, 2);
    case TLS_EXTENSIONS_LENGTH:
        return tls_expect(tls, 0, TLS_EXTENSION_TYPE, 2);
    case TLS_EXTENSION_TYPE:
        tls->item = value;
        return tls_expect(tls, 0, TLS_EXTENSION_LENGTH, 2);
    case TLS_EXTENSION_LENGTH:
        return tls_begin_extension(tls, value);
    case TLS_NAME_LIST_LENGTH:
        return tls_expect(tls, 0, TLS_NAME_TYPE, 1);
    case TLS_NAME_TYPE:
        return tls_expect(tls, 0, TLS_NAME_LENGTH, 2);
    default:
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
        if (!tls_field_fits(tls))
            return HELLO_FAIL;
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

HELLO_INLINE bool tls_admits_record(const struct hello_tls *tls, __u8 type)
{
    const bool between_messages = tls->field == TLS_MESSAGE_TYPE && !tls->message_left;

    if (type == TLS_HANDSHAKE)
        return !tls->finished;
    return tls->greeted && between_messages && type >= TLS_CHANGE_CIPHER_SPEC &&
           type <= TLS_APPLICATION_DATA;
}

/* Alerts and application data may be encrypted, and come only after a hello that has passed. */
HELLO_INLINE bool tls_record_fits(const struct hello_tls *tls, __u8 missing)
{
    if (tls->record_type == TLS_HANDSHAKE)
        return tls_can_be(tls->record_left, missing, 1, TLS_MAX_PLAINTEXT);
    return tls->record_type != TLS_CHANGE_CIPHER_SPEC ||
           tls_can_be(tls->record_left, missing, 1, 1);
}

HELLO_INLINE bool tls_take_header_byte(struct hello_tls *tls, __u8 byte)
{
    switch (tls->header_read++) {
    case 0:
        tls->record_type = byte;
        return tls_admits_record(tls, byte);
    case 1:
        return byte == TLS_NEWEST_VERSION >> 8;
    case 2:
        return byte <= (__u8)TLS_NEWEST_VERSION;
    default:
        tls->record_left = tls->record_left << 8 | byte;
        return tls_record_fits(tls, TLS_RECORD_HEADER - tls->header_read);
    }
}

HELLO_INLINE enum hello_step tls_begin_record(struct hello_tls *tls)
{
    tls->opaque = true;
    switch (tls->record_type) {
    case TLS_HANDSHAKE:
        tls->finished = tls->changed_cipher && tls->record_left <= TLS_MAX_FINISHED;
        tls->opaque = tls->finished;
        tls->changed_cipher = false;
        if (tls->finished) {
            tls->value = TLS_CLIENT_HELLO << 24 | (__u8)(tls->record_left - TLS_MESSAGE_HEADER);
            tls->field_left = TLS_MESSAGE_HEADER;
        }
        return HELLO_MORE;
    case TLS_CHANGE_CIPHER_SPEC:
        tls->changed_cipher = true;
        return HELLO_MORE;
    case TLS_APPLICATION_DATA:
        /* A server may pass over early data and ask for a second hello. */
        return tls->early_data && !tls->finished ? HELLO_MORE : HELLO_DONE;
    default:
        return HELLO_MORE;
    }
}

HELLO_INLINE enum hello_step tls_feed(struct hello *hello, __u8 byte)
{
    struct hello_tls *tls = &hello->tls;

    if (tls->header_read == TLS_RECORD_HEADER && !tls->record_left)
        tls->header_read = 0;
    if (tls->header_read == TLS_RECORD_HEADER) {
        tls->record_left--;
        return tls->opaque ? tls_opaque_byte(tls, byte) : tls_handshake_byte(hello, byte);
    }
    if (!tls_take_header_byte(tls, byte))
        return HELLO_FAIL;
    return tls->header_read == TLS_RECORD_HEADER ? tls_begin_record(tls) : HELLO_MORE;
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
