#include "base/hosts.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/dns_name.h"
#include "base/file.h"
#include "base/inet.h"

#define FILE_MAX ((size_t)256 * 1024 * 1024)
#define BLANKS " \t\r\v\f"

/* Stock files also name multicast groups, the broadcast address and fe00::. */
static bool parse_host_address(const char *text, struct address *address)
{
    if (!text || inet_parse(text, address) < 0)
        return false;
    if (address_is_v4(address))
        return address->bytes[12] != 0 && address->bytes[12] < 224;
    return address->bytes[0] < 0xfe && !address_equal(address, &(struct address){0});
}

static void add_name(struct hosts *hosts, const char *text, const struct address *address)
{
    AUTO_FREE char *name = xstrdup(text);

    for (char *c = name; *c; c++)
        *c = (char)(*c == '.' && !c[1] ? '\0' : tolower((unsigned char)*c));
    if (dns_name_is_plain(name))
        APPEND(hosts->items, hosts->count, (struct hosts_entry){TAKE_PTR(name), *address});
}

void hosts_add(struct hosts *hosts, const char *name, const char *address)
{
    struct address parsed;

    if (name && parse_host_address(address, &parsed))
        add_name(hosts, name, &parsed);
}

static void add_line(struct hosts *hosts, char *line)
{
    struct address address;
    char *rest = NULL;

    *strchrnul(line, '#') = '\0';
    if (!parse_host_address(strtok_r(line, BLANKS, &rest), &address))
        return;
    for (const char *name; (name = strtok_r(NULL, BLANKS, &rest));)
        add_name(hosts, name, &address);
}

int hosts_read(const char *path, struct hosts *hosts, struct stat *status)
{
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    AUTO_FREE char *text = NULL;
    struct stat own;

    status = status ?: &own;
    if (fd < 0 || fstat(fd, status) < 0)
        return -errno;

    const int result =
        S_ISREG(status->st_mode) ? file_read_all(fd, FILE_MAX, &text, NULL) : -EINVAL;

    /* Again, so that the times cover all that was read. */
    if (result < 0 || fstat(fd, status) < 0)
        return result ?: -errno;
    for (char *rest = text; rest;)
        add_line(hosts, strsep(&rest, "\n"));
    return 0;
}

bool hosts_have(const struct hosts *hosts, const char *name, const struct address *address)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (address_equal(&hosts->items[i].address, address) &&
            strcmp(hosts->items[i].name, name) == 0)
            return true;
    return false;
}

struct hosts hosts_copy(const struct hosts *hosts)
{
    struct hosts copy = {0};

    for (size_t i = 0; i < hosts->count; i++)
        add_name(&copy, hosts->items[i].name, &hosts->items[i].address);
    return copy;
}

void hosts_clear(struct hosts *hosts)
{
    while (hosts->count)
        free(hosts->items[--hosts->count].name);
    free(TAKE_PTR(hosts->items));
}

static int read_address(const json_t *json, void *member, struct error *error)
{
    (void)error;
    return parse_host_address(json_string_value(json), member) ? 0 : -EINVAL;
}

static json_t *write_address(const void *member)
{
    return json_string(inet_format(member).text);
}

static const struct field_type field_address = {"the IP address of one host", read_address,
                                                write_address, NULL, NULL};

const struct field hosts_entry_fields[] = {
    FIELD("name", field_text, struct hosts_entry, name, .is_required = true),
    FIELD("address", field_address, struct hosts_entry, address, .is_required = true),
    {0},
};
