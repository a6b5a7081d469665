#include "model/sign_key.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "policy/text.h"

#define MAX_KEY_BYTES 16384

static bool is_text(const char *text)
{
    size_t length = 0;

    while (*text && (length = policy_text_character_length(text)))
        text += length;
    return length > 0;
}

int sign_key_read_file(const char *path, char **text, struct error *error)
{
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    const int result = file_read_at(AT_FDCWD, path, MAX_KEY_BYTES, &bytes, &size);

    if (result < 0)
        return error_errno(error, result, "cannot read the signing key %s", path);
    if (size == 0)
        return error_set(error, -EINVAL, "the signing key %s is empty", path);
    if (policy_text_decode(&bytes, size, error) < 0 || !is_text(bytes))
        return error_set(
            error, -EINVAL,
            "the signing key %s is not PEM or a JWK; 'openssl pkey -inform der' converts a binary one",
            path);
    *text = TAKE_PTR(bytes);
    return 0;
}
