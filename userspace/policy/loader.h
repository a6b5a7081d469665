/* Loading has two halves that call each other: load.c finds texts, statement.c reads lines. */
#pragma once

#include "policy/diagnostic.h"
#include "policy/internal.h"

struct loader {
    struct policy *policy;
    const struct policy_sources *sources;
    const char *installed;
    const struct policy_reporter *reporter;
    struct visited *visited;      /* each file and preset is read once */
    const struct rule *used_with; /* the zone of the `use` that is being read, or NULL */
    size_t bytes;
    bool failed;
    bool stopped; /* a limit was passed, and nothing more is read */
};

/* A text that is being read. */
struct input {
    struct loader *loader;
    const char *path;   /* NULL for a preset or an option */
    enum action option; /* of --allow, --deny or --ask */
    uint32_t source;
    unsigned depth;
    bool abandoned; /* it is in a newer language */
    uint32_t line_number;
    const char *line;
    struct scanner scanner;
};

/* These two fail when the text cannot be read. They report the faults inside it themselves. */
int loader_read_file(struct loader *loader, const char *path, unsigned depth, struct error *error);
int loader_read_named(struct loader *loader, const char *name, unsigned depth, struct error *error);

/* These two read the input's current line, and leave a fault in its scanner. */
int statement_read(struct input *input);
int statement_read_option(struct input *input);
