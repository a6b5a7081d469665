/*
 * Where `watch` gets its data and sends its actions. The data has the shapes of the API's replies.
 * Every function may block, and several threads call them at once, but never the one that draws.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

enum action_kind {
    ACTION_APPROVE,
    ACTION_SAVE,
    ACTION_REJECT,
    ACTION_GRANT,
    ACTION_LOCKDOWN,
    ACTION_UNLOCK,
    ACTION_READ_BODY,   /* replies {"body", "truncated"} */
    ACTION_FIND_POLICY, /* replies {"file"}, {"obstacle"} if saving would fail, or {} for no file */
};

/* It names its object by id, so it cannot pass to another that has the same name or place. */
struct watch_action {
    enum action_kind kind;
    char *sandbox_id;
    json_t *request;
    char *rule, *file;
    uint32_t seconds; /* 0 for no end */
    char *summary;    /* for people, such as "agent: approved x" */
};

struct source {
    int (*sandboxes)(struct source *, json_t **list, struct error *);
    int (*requests)(struct source *, json_t **list, struct error *);
    int (*traffic)(struct source *, const char *sandbox_id, json_t **list, struct error *);
    int (*act)(struct source *, const struct watch_action *, json_t **reply, struct error *);

    /*
     * Opens the one stream of events in place of the last, and returns a descriptor to poll. It
     * starts with the latest few, or if it `resumes`, after the last that next_event() gave.
     */
    int (*open_events)(struct source *, bool resumes, struct error *);
    /* Never blocks: 1 with a line, 0 if there is none yet, or a negative errno at the end. */
    int (*next_event)(struct source *, const char **line);

    /* Optional: which part of the source the lists leave out, or NULL. The caller frees it. */
    char *(*missing)(struct source *);
    /* Optional: starts its own threads, once the signals are blocked. 0 or a negative errno. */
    int (*start)(struct source *);
};
