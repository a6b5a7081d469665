#include "policy/git_path.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/url_text.h"

/* A # is a run of hexadecimal digits. An LFS server chooses the paths of objects; these are usual.
 */
#define TAIL(text, endpoint)                                                                       \
    {                                                                                              \
        text, sizeof(text) - 1, endpoint                                                           \
    }
static const struct tail {
    const char *text;
    size_t length;
    enum git_endpoint endpoint;
} tails[] = {
    TAIL("/info/refs", GIT_REFS),
    TAIL("/git-upload-pack", GIT_UPLOAD_PACK),
    TAIL("/git-receive-pack", GIT_RECEIVE_PACK),
    TAIL("/info/lfs/objects/batch", GIT_LFS_BATCH),
    TAIL("/info/lfs/locks/verify", GIT_LFS_VERIFY),
    TAIL("/info/lfs/verify", GIT_LFS_VERIFY),
    TAIL("/info/lfs/objects/verify", GIT_LFS_VERIFY),
    TAIL("/info/lfs/objects/#/verify", GIT_LFS_VERIFY),
    TAIL("/info/lfs/objects/#", GIT_LFS_OBJECT),
    TAIL("/info/lfs/objects/#/#", GIT_LFS_OBJECT),
    TAIL("/gitlab-lfs/objects/#", GIT_LFS_OBJECT),
    TAIL("/gitlab-lfs/objects/#/#", GIT_LFS_OBJECT),
    TAIL("/git-upload-archive", GIT_OTHER_READ),
    TAIL("/objects/#/#", GIT_OTHER_READ),
    TAIL("/objects/info/packs", GIT_OTHER_READ),
    TAIL("/objects/pack/pack-#.idx", GIT_OTHER_READ),
    TAIL("/objects/pack/pack-#.pack", GIT_OTHER_READ),
};

static bool ends_in(const char *path, size_t length, const struct tail *tail, bool in_any_case)
{
    for (size_t i = tail->length; i--;) {
        const size_t before = length;

        if (tail->text[i] == '#') {
            while (length && isxdigit((unsigned char)path[length - 1]))
                length--;
        } else if (length) {
            const int last = (unsigned char)path[length - 1];

            length -= tail->text[i] == (in_any_case && last >= 'A' ? last | 0x20 : last);
        }
        if (length == before)
            return false;
    }
    return true;
}

/* Every tail has one of these, and few other paths do. */
static bool has_tail_word(const char *path, size_t length)
{
    for (const char *end = path + length; (path = memchr(path, '/', (size_t)(end - path)));) {
        const size_t left = (size_t)(end - ++path);
        const int first = left > 4 ? *path | 0x20 : 0;

        if ((first == 'g' && path[3] == '-') || (first == 'i' && path[4] == '/') ||
            (first == 'o' && (path[2] | 0x20) == 'j'))
            return true;
    }
    return false;
}

static const struct tail *find_tail(const char *path, size_t length, bool in_any_case)
{
    if (!has_tail_word(path, length))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(tails); i++)
        if (ends_in(path, length, &tails[i], in_any_case))
            return &tails[i];
    return NULL;
}

static size_t without_tail(const char *path, size_t length, const struct tail *tail)
{
    for (const char *slash = tail->text; slash && length; slash = strchr(slash + 1, '/'))
        length = (size_t)((const char *)memrchr(path, '/', length) - path);
    return length;
}

/* `path` has no final slash. A working tree's repository is its directory .git. */
static size_t without_suffix(const char *path, size_t length)
{
    const size_t suffix = strlen(GIT_SUFFIX);

    if (length <= suffix || memcmp(path + length - suffix, GIT_SUFFIX, suffix) != 0)
        return length;
    return length - suffix - (path[length - suffix - 1] == '/');
}

size_t git_path_trim(const char *path, size_t length)
{
    return without_suffix(path, length - (length && path[length - 1] == '/'));
}

struct git_path git_path_parse(const char *path, size_t length)
{
    const struct tail *tail = find_tail(path, length, false);

    if (!tail)
        return (struct git_path){GIT_NONE, 0};
    return (struct git_path){tail->endpoint,
                             without_suffix(path, without_tail(path, length, tail))};
}

static bool is_plain_ascii(const char *path, size_t length)
{
    unsigned char bits = 0;

    for (size_t i = 0; i < length; i++)
        bits |= (unsigned char)path[i];
    return bits < 0x80 && !memchr(path, '%', length);
}

static const struct tail *find_tail_leniently(const char *path, size_t length)
{
    if (is_plain_ascii(path, length))
        return find_tail(path, length, true);

    AUTO_FREE char *decoded = xcalloc(length + 1, 1);

    return find_tail(decoded, url_fold(decoded, url_decode(path, length, decoded)), true);
}

static size_t without_any_suffix(const char *path, size_t length)
{
    for (size_t i = strlen(GIT_SUFFIX), rest = length; rest;) {
        const int escaped =
            rest >= URL_ESCAPE_LENGTH ? url_escape_at(path + rest - URL_ESCAPE_LENGTH) : -1;

        if (tolower(escaped < 0 ? (unsigned char)path[rest - 1] : escaped) != GIT_SUFFIX[--i])
            break;
        rest -= escaped < 0 ? 1 : URL_ESCAPE_LENGTH;
        if (i == 0) {
            length = rest -= rest && path[rest - 1] == '/';
            i = strlen(GIT_SUFFIX);
        }
    }
    return length;
}

struct git_path git_path_parse_leniently(const char *path, size_t length)
{
    length -= length && path[length - 1] == '/';

    const struct tail *tail = find_tail_leniently(path, length);

    if (!tail)
        return (struct git_path){GIT_NONE, 0};
    return (struct git_path){tail->endpoint,
                             without_any_suffix(path, without_tail(path, length, tail))};
}
