#include "daemon/config_values.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/un.h>
#include <syslog.h>

#include "api/export_messages.h"
#include "base/cleanup.h"
#include "base/duration.h"
#include "base/inet.h"
#include "base/proxy.h"

#define SYSLOG_PORT 514

/* Returns what follows the digits, or NULL. Too large a number reads as the largest. */
static const char *read_digits(const char *text, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)*text))
        return NULL;
    *number = strtoull(text, &end, 10);
    return end;
}

/* Returns what follows `prefix`, in either case, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

int config_read_count(const struct config_value *value, struct error *error)
{
    uint64_t number = 0;
    const char *rest = read_digits(value->text, &number);

    if (!rest || *rest || number < value->least || number > value->most)
        return error_set(error, -EINVAL,
                         "'%.60s' is not a number from %" PRIu64 " to %" PRIu64 ", in digits alone",
                         value->text, value->least, value->most);
    *(uint64_t *)value->field = number;
    return 0;
}

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit)
{
    static const char letters[] = "kmg";
    const char *letter = *unit ? strchr(letters, tolower((unsigned char)*unit)) : NULL;

    if (!letter)
        return !*unit || strcasecmp(unit, "b") == 0 ? 0 : -1;
    if (unit[1] && strcasecmp(unit + 1, "b") != 0 && strcasecmp(unit + 1, "ib") != 0)
        return -1;
    return 10 * (int)(letter - letters + 1);
}

int config_read_size(const struct config_value *value, struct error *error)
{
    uint64_t number = 0;
    const char *unit = read_digits(value->text, &number);
    const int shift = unit ? unit_shift(unit + strspn(unit, " ")) : -1;

    if (shift < 0 || number > value->most >> shift || number << shift < value->least)
        return error_set(error, -EINVAL,
                         "'%.60s' is not a size from %" PRIu64 "K to %" PRIu64 "G, such as 64M",
                         value->text, value->least >> 10, value->most >> 30);
    *(uint64_t *)value->field = number << shift;
    return 0;
}

int config_read_duration(const struct config_value *value, struct error *error)
{
    uint64_t ns;
    const int result = duration_parse(value->text, &ns, error);

    if (result == 0)
        *(uint64_t *)value->field = ns;
    return result;
}

int config_read_switch(const struct config_value *value, struct error *error)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(value->text, words[i]) == 0) {
            *(bool *)value->field = i % 2;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "'%.60s' is neither yes nor no", value->text);
}

int config_read_path(const struct config_value *value, struct error *error)
{
    if (*value->text != '/')
        return error_set(error, -EINVAL, "'%.60s' is not a path that starts with /", value->text);
    *(const char **)value->field = value->text;
    return 0;
}

int config_read_url(const struct config_value *value, struct error *error)
{
    const char *host = after(value->text, "https://") ?: after(value->text, "http://");

    if (!host || strchr("/:?#", *host) || strpbrk(host, " \t"))
        return error_set(error, -EINVAL, "expected a URL, such as https://collector.example:4318");
    *(const char **)value->field = value->text;
    return 0;
}

int config_read_text(const struct config_value *value, struct error *error)
{
    (void)error;
    *(const char **)value->field = value->text;
    return 0;
}

int config_read_proxy(const struct config_value *value, struct error *error)
{
    struct proxy_url url;

    if (strcmp(value->text, PROXY_NONE) == 0)
        return 0;
    return proxy_url_parse(value->text, &url, error) ?: config_read_text(value, error);
}

int config_read_header(const struct config_value *value, struct error *error)
{
    const char **headers = value->field;
    const char *end = value->text;
    size_t count = 0;

    while (isalnum((unsigned char)*end) || (*end && strchr("-_.", *end)))
        end++;
    if (end == value->text || *end != ':' || !end[1])
        return error_set(error, -EINVAL, "expected a header in the form 'Name: value'");
    while (headers[count])
        count++;
    if (count == value->most)
        return error_set(error, -E2BIG, "there may be %zu at most", count);
    headers[count] = value->text;
    return 0;
}

int config_read_facility(const struct config_value *value, struct error *error)
{
    static const struct {
        const char *name;
        int code;
    } facilities[] = {
        {"user", LOG_USER},         {"daemon", LOG_DAEMON}, {"auth", LOG_AUTH},
        {"authpriv", LOG_AUTHPRIV}, {"local0", LOG_LOCAL0}, {"local1", LOG_LOCAL1},
        {"local2", LOG_LOCAL2},     {"local3", LOG_LOCAL3}, {"local4", LOG_LOCAL4},
        {"local5", LOG_LOCAL5},     {"local6", LOG_LOCAL6}, {"local7", LOG_LOCAL7},
    };

    for (size_t i = 0; i < ARRAY_SIZE(facilities); i++) {
        if (strcasecmp(value->text, facilities[i].name) == 0) {
            *(int *)value->field = facilities[i].code;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "'%.60s' is not user, daemon, auth, authpriv or local0-7",
                     value->text);
}

static bool read_endpoint(const char *text, uint16_t port, int type, struct socket_target *target)
{
    struct address address;

    if (!text || inet_parse_endpoint(text, &address, &port) < 0 || port == 0)
        return false;
    target->size = inet_to_sockaddr(&address, port, &target->address);
    target->type = type;
    return true;
}

int config_read_syslog(const struct config_value *value, struct error *error)
{
    struct socket_target *target = value->field;
    struct sockaddr_un local = {.sun_family = AF_UNIX};

    if (*value->text == '/' && strlen(value->text) < sizeof(local.sun_path)) {
        memcpy(local.sun_path, value->text, strlen(value->text) + 1);
        *target = (struct socket_target){.size = sizeof(local), .type = SOCK_DGRAM};
        memcpy(&target->address, &local, sizeof(local));
        return 0;
    }
    if (read_endpoint(after(value->text, "tcp://"), SYSLOG_PORT, SOCK_STREAM, target) ||
        read_endpoint(after(value->text, "udp://"), SYSLOG_PORT, SOCK_DGRAM, target))
        return 0;
    return error_set(error, -EINVAL,
                     "'%.60s' is not tcp://IP[:PORT], udp://IP[:PORT] or the path of a socket",
                     value->text);
}

int config_read_listener(const struct config_value *value, struct error *error)
{
    if (read_endpoint(value->text, 0, SOCK_STREAM, value->field))
        return 0;
    return error_set(error, -EINVAL, "'%.60s' is not IP:PORT, such as 127.0.0.1:9464", value->text);
}
