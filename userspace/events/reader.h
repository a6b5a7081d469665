/* Reading the audit trail across rotated files, while the daemon may be writing it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "base/path.h"

#define EVENTREADER_END UINT64_MAX

struct eventreader;

/*
 * Starts at the first event with a number above `after`: 0 for the oldest that is kept,
 * EVENTREADER_END for the next that is written. The file need not exist yet.
 */
int eventreader_open(const char *path, uint64_t after, struct eventreader **reader,
                     struct error *error);

/* The same for a process that has another open the files for it. */
struct eventreader_files {
    int (*open)(const char *path); /* returns a descriptor or a negative errno */
    void (*list)(const char *prefix, struct pathlist *paths); /* as rotated_list() does */
};

int eventreader_open_by(const struct eventreader_files *files, const char *path, uint64_t after,
                        struct eventreader **reader, struct error *error);

void eventreader_close(struct eventreader *reader);
DEFINE_CLEANUP(struct eventreader *, eventreader_close)

/* The next whole line with no newline, valid until the next call; NULL when there is none yet. */
const char *eventreader_next(struct eventreader *reader);

/* The number of the last line returned, or skipped at the start. It jumps over deleted files. */
uint64_t eventreader_seq(const struct eventreader *reader);

enum eventreader_pace {
    EVENTREADER_RELAXED, /* by a timer: root gets only 128 inotify instances by default */
    EVENTREADER_PROMPT,
};

/* For a reader outside the daemon: makes eventreader_fd() poll readable when there may be more. */
int eventreader_watch(struct eventreader *reader, enum eventreader_pace pace, struct error *error);
int eventreader_fd(const struct eventreader *reader);

/* Whether the event is of the sandbox with this name, NAME@UID, id, container id or NAMESPACE/POD.
 */
bool eventreader_is_about(const json_t *event, const char *word);

/* Whether `word` is the name of its container, which that one counts too. A pod's do not count. */
bool eventreader_names_container(const json_t *event, const char *word);
