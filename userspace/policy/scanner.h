/* Reads the words of one line, and holds its first fault. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct scanner {
    const char *next;     /* what is still to be read */
    const char *fault_at; /* where in the line `fault` applies */
    struct error fault;   /* quotes the line as it is: escape it before showing it */
    bool hides_rest;      /* the line may hold a secret, so it is shown only up to the fault */
};

/* Room for the longest name in Unicode, with a scheme and ports. */
#define WORD_SIZE 1100

struct word {
    const char *at;       /* where it starts in the line */
    char text[WORD_SIZE]; /* with ASCII in lower case */
};

void scanner_start(struct scanner *scanner, const char *line);

/* Skips white space. Whether only a comment, or nothing, is left. */
bool scanner_at_end(struct scanner *scanner);

/* The end of the word that starts at `text`. */
const char *scanner_word_end(const char *text);

/* Fails at a control character, or a byte that is not UTF-8. */
int scanner_check_characters(struct scanner *scanner, const char *text, const char *end);

/* Reads the next word, which is empty at the end of the line. */
int scanner_word(struct scanner *scanner, struct word *word);

/* Fails unless the line is finished. */
int scanner_expect_end(struct scanner *scanner);

/* Records a fault and returns -EINVAL. */
int scanner_fail(struct scanner *scanner, const char *at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
