/* `egressctl complete WORD... PARTIAL`, which the shells' completions call. */
#pragma once

#include <stddef.h>

#include "cli/command.h"

/*
 * Prints what can follow the WORDs and starts with PARTIAL, one a line. Returns the exit status:
 * 0, or 3 if a file's name can follow too, or 4 if the words after "--" are another command's.
 */
int complete_main(const struct command *const *commands, size_t command_count, int count,
                  char **words);
