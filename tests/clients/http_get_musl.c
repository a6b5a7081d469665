/* Usage: http_get_musl HOST. Prints the reply to `GET /`, using musl's own resolver. */
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static int connect_to(const char *host)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    const int error = getaddrinfo(host, "80", &hints, &found);

    if (error)
        errx(1, "%s: %s", host, gai_strerror(error));

    const int fd = socket(found->ai_family, SOCK_STREAM, 0);

    if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) < 0)
        err(1, "%s", host);
    freeaddrinfo(found);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: http_get_musl HOST");

    const int fd = connect_to(argv[1]);
    char buffer[4096];
    ssize_t size;

    if (dprintf(fd, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", argv[1]) < 0)
        err(1, "send");
    while ((size = read(fd, buffer, sizeof(buffer))) > 0)
        fwrite(buffer, 1, size, stdout);
    if (size < 0)
        err(1, "receive");
    return 0;
}
