/* Chooses among the formats that `import` reads. */
#pragma once

#include "cli/import/import.h"

const struct import_format *import_find_format(const char *name); /* or NULL */
const struct import_format *import_detect_format(const char *text);
