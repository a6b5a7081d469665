#include "platform/podman/aardvark.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/file.h"
#include "platform/docker/container.h"

#define MAX_FILE_BYTES ((size_t)16 << 20)

/* A name also resolves under this, which is the search domain that Podman gives a container. */
#define DOMAIN "dns.podman"

/* Of names and addresses. Podman takes any text as an alias. */
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"

struct aardvark_watch {
    int fd;
    struct event *readable, *settled;
    void (*changed)(void *context);
    void *context;
    bool is_being_written;
};

/* A writer that has died closes its file too. This is for a close that was not reported. */
static const struct timeval writing_limit = {.tv_sec = 1};

struct api_container *aardvark_container(struct aardvark_containers *containers, const char *id)
{
    for (size_t i = 0; i < containers->count; i++)
        if (strcmp(containers->items[i].id, id) == 0)
            return &containers->items[i].networks;
    APPEND(containers->items, containers->count,
           (struct aardvark_container){xstrdup(id), {.engine = xstrdup(AARDVARK_DIRECTORY)}});
    return &containers->items[containers->count - 1].networks;
}

static void add_words(struct strings *strings, char *list)
{
    for (const char *word; (word = strsep(&list, ","));)
        if (*word && !word[strspn(word, WORD_CHARACTERS)])
            strings_add(strings, word);
}

/* "ID IPV4,... IPV6,... NAME,...", and perhaps name servers. Either list of addresses may be empty.
 */
static void parse_line(const char *network, char *line, struct aardvark_containers *containers)
{
    const char *id = strsep(&line, " ");
    char *v4 = strsep(&line, " "), *v6 = strsep(&line, " "), *names = strsep(&line, " ");

    if (!docker_is_id(id) || !names)
        return;

    struct api_container *container = aardvark_container(containers, id);
    struct api_endpoint endpoint = {xstrdup(network), xstrdup(DOMAIN), .links = {0}};

    add_words(&endpoint.addresses, v4);
    add_words(&endpoint.addresses, v6);
    add_words(&endpoint.names, names);
    APPEND(container->endpoints.items, container->endpoints.count, endpoint);
}

void aardvark_parse(const char *network, const char *text, struct aardvark_containers *containers)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy;

    for (char *line; (line = strsep(&rest, "\n")) && rest;)
        parse_line(network, line, containers);
}

void aardvark_containers_clear(struct aardvark_containers *containers)
{
    for (size_t i = 0; i < containers->count; i++) {
        free(containers->items[i].id);
        fields_clear(api_container_fields, &containers->items[i].networks);
    }
    free(containers->items);
    *containers = (struct aardvark_containers){0};
}

/* netavark rewrites a file in place. Returns whether anything has happened since the last call. */
static bool take_events(struct aardvark_watch *watch)
{
    _Alignas(struct inotify_event) char buffer[4096];
    bool has_any = false;

    for (ssize_t size; (size = read(watch->fd, buffer, sizeof(buffer))) > 0; has_any = true)
        for (const char *next = buffer; next < buffer + size;) {
            const struct inotify_event *event = (const struct inotify_event *)next;

            watch->is_being_written = event->mask & IN_MODIFY;
            next += sizeof(*event) + event->len;
        }
    if (has_any)
        evtimer_add(watch->settled,
                    watch->is_being_written ? &writing_limit : &(struct timeval){0});
    return has_any;
}

static void on_readable(evutil_socket_t fd, short what, void *watch)
{
    (void)fd, (void)what;
    take_events(watch);
}

static void on_settled(evutil_socket_t fd, short what, void *context)
{
    struct aardvark_watch *watch = context;

    (void)fd, (void)what;
    watch->is_being_written = false;
    watch->changed(watch->context);
}

int aardvark_watch_open(struct event_base *loop, void (*changed)(void *context), void *context,
                        struct aardvark_watch **out, struct error *error)
{
    const int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0)
        return error_errno(error, -errno, "cannot watch " AARDVARK_DIRECTORY);

    struct aardvark_watch *watch = *out = xcalloc(1, sizeof(*watch));
    *watch = (struct aardvark_watch){
        .fd = fd,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, watch),
        .settled = evtimer_new(loop, on_settled, watch),
        .changed = changed,
        .context = context,
    };
    event_add(watch->readable, NULL);
    return 0;
}

static void read_networks(struct aardvark_containers *containers)
{
    struct dirent **entries = NULL;
    const int count = scandir(AARDVARK_DIRECTORY, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *path = xasprintf(AARDVARK_DIRECTORY "/%s", entry->d_name);
        AUTO_FREE char *text = NULL;

        if (file_read_at(AT_FDCWD, path, MAX_FILE_BYTES, &text, NULL) == 0)
            aardvark_parse(entry->d_name, text, containers);
    }
    free(entries);
}

bool aardvark_watch_read(struct aardvark_watch *watch, struct aardvark_containers *containers)
{
    /* The directory comes with the first network that has names. */
    inotify_add_watch(watch->fd, NETAVARK_DIRECTORY, IN_CREATE);
    inotify_add_watch(watch->fd, AARDVARK_DIRECTORY,
                      IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE | IN_MOVE);
    read_networks(containers);
    return !take_events(watch) && !watch->is_being_written;
}
