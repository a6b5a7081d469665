#include "api/author.h"

#include "events/text.h"

static int check_text(const char *what, const char *text, size_t limit, struct error *error)
{
    if (text && strlen(text) > limit)
        return error_set(error, -EINVAL, "the %s is longer than the limit of %zu bytes", what,
                         limit);
    if (text && !text_is_utf8(text))
        return error_set(error, -EINVAL, "the %s is not UTF-8", what);
    return 0;
}

int author_check(const struct author *author, struct error *error)
{
    return check_text("name of who makes the change", author->name, AUTHOR_MAX_NAME_BYTES, error)
               ?: check_text("reason for the change", author->note, AUTHOR_MAX_NOTE_BYTES, error)
 ?: check_text("Kubernetes user", author->kubernetes_user, AUTHOR_MAX_USER_BYTES, error);
}

struct author *author_of_process(void)
{
    static struct author author;

    return &author;
}
