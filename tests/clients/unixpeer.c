/*
 * Usage: unixpeer serve|send stream|seqpacket|dgram NAME...
 * `serve` binds the one NAME, prints "ready", and then a line for each connection or datagram.
 * `send` tries each NAME, and prints those that took a greeting. A NAME with an @ is abstract.
 */
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t parse(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof(address->sun_path), "%s", name);
    if (*name == '@')
        address->sun_path[0] = '\0';
    return offsetof(struct sockaddr_un, sun_path) + strlen(name);
}

static int serve(int type, const char *name)
{
    struct sockaddr_un address;
    const socklen_t size = parse(name, &address);
    const int fd = socket(AF_UNIX, type, 0);
    char byte;

    umask(0);
    if (bind(fd, (void *)&address, size) < 0 || (type != SOCK_DGRAM && listen(fd, 64) < 0)) {
        perror(name);
        return 1;
    }
    setlinebuf(stdout);
    puts("ready");
    for (;;) {
        const int client = type == SOCK_DGRAM ? fd : accept(fd, NULL, NULL);

        if (client == fd && recv(fd, &byte, 1, 0) < 0)
            return 1;
        printf("reached %s\n", name);
        if (client != fd && recv(client, &byte, 1, 0) >= 0)
            close(client);
    }
}

static int greet(int type, const char *name)
{
    struct sockaddr_un address;
    const socklen_t size = parse(name, &address);
    const int fd = socket(AF_UNIX, type, 0);
    const int result = type == SOCK_DGRAM ? (int)sendto(fd, "!", 1, 0, (void *)&address, size)
                                          : connect(fd, (void *)&address, size);

    if (result >= 0)
        puts(name);
    close(fd);
    return result < 0;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;

    const int type = strcmp(argv[2], "dgram") == 0       ? SOCK_DGRAM
                     : strcmp(argv[2], "seqpacket") == 0 ? SOCK_SEQPACKET
                                                         : SOCK_STREAM;
    int status = 0;

    if (strcmp(argv[1], "serve") == 0)
        return serve(type, argv[3]);
    for (int i = 3; i < argc; i++)
        status |= greet(type, argv[i]);
    return status;
}
