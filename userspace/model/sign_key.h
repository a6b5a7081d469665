/* The file of a key that signs requests. Only egressctl-relay can read the key itself. */
#pragma once

#include "base/error.h"

/* As UTF-8, which the caller frees. */
int sign_key_read_file(const char *path, char **text, struct error *error);
