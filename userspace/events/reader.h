/* Reading the events file, while the daemon may be writing it. */
#pragma once

#include <stdbool.h>

#include "util/cleanup.h"
#include "util/error.h"

struct eventreader;

/* Starts at the first event, or after the last one. The file need not exist yet. */
int eventreader_open(const char *path, bool from_end, struct eventreader **reader,
                     struct error *error);
void eventreader_close(struct eventreader *reader);
DEFINE_CLEANUP(struct eventreader *, eventreader_close)

/* The next whole line with no newline, valid until the next call; NULL when there is none yet. */
const char *eventreader_next(struct eventreader *reader);

/* A descriptor that polls readable when there may be more. */
int eventreader_fd(const struct eventreader *reader);
