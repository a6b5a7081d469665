#include "events/archive.h"

#include <string.h>

#include "events/text.h"
#include "util/alloc.h"
#include "util/error.h"
#include "util/file.h"
#include "util/paths.h"

#define MAX_INLINE_BYTES 8192
#define FILE_MODE 0640

void archive_policy(json_t *details, const char *digest, const char *text)
{
    const size_t size = strlen(text);

    if (size <= MAX_INLINE_BYTES) {
        json_object_set_new(details, "policy_text", text_to_json(text));
        return;
    }

    AUTO_FREE char *path = xasprintf("%s/%s.policy", paths_get()->logs, strchr(digest, ':') + 1);
    const int result = access(path, F_OK) == 0 ? 0 : file_replace(path, text, size, FILE_MODE);

    if (result < 0)
        log_message("cannot write %s: %s; enforcement goes on", path, strerror(-result));
    else
        json_object_set_new(details, "policy_file", text_to_json(path));
}
