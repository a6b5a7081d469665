#include "api/protocol.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct long_text {
    json_t *holder;
    const char *key;
};

static struct long_text find_long_text(json_t *message)
{
    json_t *result = json_object_get(message, "result");

    return result ? (struct long_text){result, "difference"}
                  : (struct long_text){message, "policy"};
}

static int put_chunk(const char *chunk, size_t size, void *out)
{
    return evbuffer_add(out, chunk, size);
}

int protocol_write(json_t *message, struct evbuffer *out)
{
    const struct long_text place = find_long_text(message);
    AUTO_JSON json_t *text = json_incref(json_object_get(place.holder, place.key));
    const size_t size = json_string_length(text);

    if (json_is_string(text))
        json_object_set_new(place.holder, place.key, json_integer((json_int_t)size));
    if (json_dump_callback(message, put_chunk, out, JSON_COMPACT) < 0 ||
        evbuffer_add(out, "\n", 1) < 0 ||
        (size && evbuffer_add(out, json_string_value(text), size) < 0))
        return -EINVAL;
    return 0;
}

static int read_line(struct protocol_reader *reader, struct evbuffer *in, struct error *error)
{
    struct evbuffer_ptr from;

    evbuffer_ptr_set(in, &from, reader->searched, EVBUFFER_PTR_SET);
    reader->searched = evbuffer_get_length(in);

    const ssize_t size = evbuffer_search_eol(in, &from, NULL, EVBUFFER_EOL_LF).pos;
    if (size < 0 && reader->searched > PROTOCOL_MAX_BYTES)
        return error_set(error, -EMSGSIZE, "the request is too long");
    if (size < 0) {
        /* Room for a long line to lie in a few pieces, and not in thousands to be searched. */
        evbuffer_expand(in, reader->searched);
        return -EAGAIN;
    }

    AUTO_JSON json_t *message =
        json_loadb((const char *)evbuffer_pullup(in, size + 1), (size_t)size, 0, NULL);

    evbuffer_drain(in, (size_t)size + 1);
    reader->searched = 0;
    if (!json_is_object(message))
        return error_set(error, -EPROTO, "the request is not a JSON object");
    reader->message = TAKE_PTR(message);
    return 0;
}

static int read_long_text(json_t *message, struct evbuffer *in, struct error *error)
{
    const struct long_text place = find_long_text(message);
    const json_t *member = json_object_get(place.holder, place.key);
    const size_t size = (size_t)json_integer_value(member);

    if (!json_is_integer(member))
        return 0;
    if (size > PROTOCOL_MAX_BYTES)
        return error_set(error, -EMSGSIZE, "the request is too long");
    if (evbuffer_get_length(in) < size)
        return -EAGAIN;

    const char *text = size ? (const char *)evbuffer_pullup(in, (ssize_t)size) : "";

    json_object_set_new(place.holder, place.key, json_stringn_nocheck(text, size));
    evbuffer_drain(in, size);
    return 0;
}

int protocol_read(struct protocol_reader *reader, struct evbuffer *in, json_t **message,
                  struct error *error)
{
    int result = reader->message ? 0 : read_line(reader, in, error);

    if (result == 0)
        result = read_long_text(reader->message, in, error);
    if (result == 0)
        *message = TAKE_PTR(reader->message);
    return result;
}

void protocol_reader_clear(struct protocol_reader *reader)
{
    json_decref(reader->message);
    *reader = (struct protocol_reader){0};
}

int protocol_address(const char *path, struct sockaddr_un *address)
{
    const char *name = strrchr(path, '/') + 1;
    AUTO_FREE char *parent = xasprintf("%.*s", (int)(name - path), path);
    const int directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return -errno;
    address->sun_family = AF_UNIX;
    if (strlen(path) < sizeof(address->sun_path))
        snprintf(address->sun_path, sizeof(address->sun_path), "%s", path);
    else
        snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/%s", directory,
                 name);
    return directory;
}
