#include "base/mounts.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/cleanup.h"

enum field {
    FIELD_DEVICE = 2,
    FIELD_ROOT,
    FIELD_POINT,
    FIELD_COUNT
};

/* mountinfo writes white space and backslashes as three octal digits. */
static char *unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return text;
}

int mounts_open(struct mounts *mounts, pid_t pid)
{
    AUTO_FREE char *path =
        pid ? xasprintf("/proc/%d/mountinfo", pid) : xstrdup("/proc/self/mountinfo");

    *mounts = (struct mounts){.file = fopen(path, "re")};
    return mounts->file ? 0 : -errno;
}

bool mounts_next(struct mounts *mounts, struct mount_entry *entry)
{
    static const char separator[] = " - ";

    while (mounts->file && getline(&mounts->line, &mounts->capacity, mounts->file) > 0) {
        char *rest = mounts->line, *fields[FIELD_COUNT], *minor;

        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            fields[i] = strsep(&rest, " ");
        if (!rest || !(rest = strstr(rest, separator)))
            continue;
        rest += strlen(separator);

        const unsigned long major = strtoul(fields[FIELD_DEVICE], &minor, 10);

        *entry = (struct mount_entry){.device = makedev(major, strtoul(minor + 1, NULL, 10)),
                                      .root = unescape(fields[FIELD_ROOT]),
                                      .point = unescape(fields[FIELD_POINT]),
                                      .type = strsep(&rest, " ")};
        return true;
    }
    return false;
}

void mounts_close(struct mounts *mounts)
{
    fclosep(&mounts->file);
    free(mounts->line);
}
