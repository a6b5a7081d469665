/* Reads one line of a policy. It opens no file: what the line brings in is left to the caller. */
#pragma once

#include "policy/internal.h"

/* A text that is being read. */
struct input {
    struct policy *policy;        /* gets the rules */
    const struct rule *used_with; /* the options of the `use` that brought the text in, or NULL */
    const char *path;             /* NULL for a preset or an option */
    enum action option;           /* of --allow, --deny or --ask */
    const char *keyword;          /* of --inspect or --secret */
    uint32_t source;
    unsigned depth;
    bool abandoned; /* it is in a newer language */
    bool is_full;   /* the policy takes no more rules */
    uint32_t line_number;
    const char *line;
    struct scanner scanner;
};

/* What a `use` or an `include` names. Starts zeroed. */
struct references {
    struct reference {
        char *name;     /* of a preset, or the path of a file */
        const char *at; /* in the line */
    } * all;
    size_t count;
    bool are_files;
    struct rule options; /* of a `use` */
};

void references_clear(struct references *references);

/* These two read the input's current line, and leave a fault in its scanner. */
int statement_read(struct input *input, struct references *references);
int statement_read_option(struct input *input);
