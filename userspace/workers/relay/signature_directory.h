/* What a signer publishes, so that servers can verify its requests. */
#pragma once

#include <time.h>

#include "base/error.h"

/*
 * Prints the directory of the keys in these files, up to a NULL. With a `site` that is not empty,
 * prints in its place the headers to serve it with there, which hold for `seconds`.
 */
int signature_directory_print(char *const *paths, const char *site, time_t seconds,
                              struct error *error);
