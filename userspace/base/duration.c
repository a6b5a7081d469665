#include "base/duration.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define DIGITS "0123456789"
#define MAX_SECONDS (UINT64_C(3650) * 86400)

int duration_parse(const char *text, uint64_t *ns, struct error *error)
{
    static const struct {
        char letter;
        uint64_t seconds;
    } units[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};
    const char *rest = text;
    uint64_t seconds = 0;

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        const size_t digits = strspn(rest, DIGITS);

        if (digits > 0 && digits <= 10 && rest[digits] == units[i].letter) {
            seconds += strtoull(rest, NULL, 10) * units[i].seconds;
            rest += digits + 1;
        }
    }
    if (*rest || seconds == 0 || seconds > MAX_SECONDS)
        return error_set(error, -EINVAL,
                         "'%s' is not a duration from 1s to 3650d, such as 30s, 10m, 1h30m or 2d",
                         text);
    *ns = seconds * NS_PER_SECOND;
    return 0;
}

int duration_parse_rfc3339(const char *text, int64_t *ns)
{
    struct tm fields = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    int64_t fraction = 0;

    if (!rest || !*rest || !strchr("Tt ", *rest))
        return -EINVAL;
    rest = strptime(rest + 1, "%H:%M:%S", &fields);
    if (rest && *rest == '.') {
        rest++;
        for (int64_t place = NS_PER_SECOND / 10; *rest >= '0' && *rest <= '9'; place /= 10)
            fraction += (*rest++ - '0') * place;
    }
    if (rest)
        rest = *rest == 'z' ? rest + 1 : strptime(rest, "%z", &fields);

    const long offset = fields.tm_gmtoff;
    const int day = fields.tm_mday;
    const time_t seconds = timegm(&fields) - offset;

    /* timegm() turns February 30 into a day in March. */
    if (!rest || *rest || fields.tm_mday != day ||
        __builtin_mul_overflow(seconds, (int64_t)NS_PER_SECOND, ns) ||
        __builtin_add_overflow(*ns, fraction, ns))
        return -EINVAL;
    return 0;
}

int duration_parse_moment(const char *text, int64_t *ns, struct error *error)
{
    uint64_t ago = 0;

    if (duration_parse(text, &ago, error) == 0) {
        *ns = (int64_t)(clock_ns(CLOCK_REALTIME) - ago);
        return 0;
    }
    if (duration_parse_rfc3339(text, ns) == 0)
        return 0;
    return error_set(
        error, -EINVAL,
        "'%s' is neither a duration, such as 10m or 1h30m, nor a time, such as 2026-01-05T10:31:07Z",
        text);
}
