/* Reading a script or a program's settings, where a workload may have left anything. */
#pragma once

#include <stddef.h>

#define SMALL_FILE_BYTES (64 << 10)

/* Its text, or NULL if it is missing, large, binary or no regular file. The caller frees it. */
char *small_file_read(const char *path, size_t limit);
