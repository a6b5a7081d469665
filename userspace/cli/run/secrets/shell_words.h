/* The words of a shell command or script, near enough to tell which files it names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/strings.h"

struct shell_word {
    const char *start; /* in the text */
    size_t length;
    char *text;      /* with no quotes, and with a leading ~ or $NAME expanded */
    bool is_program; /* the first of a simple command */
    bool is_input;   /* it follows a < */
};

/* Finds the next word, and moves `*rest` on. `word` starts zeroed. The caller frees its `text`. */
bool shell_words_next(const char **rest, const struct strings *environment,
                      struct shell_word *word);

/* As one word. The caller frees it. */
char *shell_words_quote(const char *text);

#define SHELL_SEPARATORS " \t\r\n;|&()<>`"
