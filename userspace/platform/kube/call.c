#include "platform/kube/call.h"

#include <sys/socket.h>
#include <sys/un.h>

#define MAX_NAME_LENGTH 253

/* Well inside the two minutes that kubelet gives a runtime. */
static const struct timeval patience = {.tv_sec = 30};

int kube_send(int fd, const json_t *message)
{
    AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);

    if (!text)
        return -EINVAL;

    const ssize_t sent = send(fd, text, strlen(text), MSG_NOSIGNAL);
    if (sent < 0)
        return -errno;
    return (size_t)sent == strlen(text) ? 0 : -EMSGSIZE;
}

json_t *kube_receive(int fd)
{
    return json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL);
}

int kube_call(const json_t *request, json_t **result, struct error *error)
{
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = KUBE_SOCKET};
    AUTO_CLOSE const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return error_set(error, -ENOTCONN, "egressctl is down on this node (%s: %s)", KUBE_SOCKET,
                         strerror(errno));

    AUTO_JSON json_t *reply = kube_send(fd, request) == 0 ? kube_receive(fd) : NULL;
    if (json_text(reply, "error"))
        return error_set(error, -EPERM, "%s", json_text(reply, "error"));
    if (!json_object_get(reply, "result"))
        return error_set(error, -ENODATA, "egressctl does not answer on this node");
    *result = json_incref(json_object_get(reply, "result"));
    return 0;
}

bool kube_is_name(const char *name)
{
    return name && *name && *name != '.' && strlen(name) <= MAX_NAME_LENGTH &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-")];
}
