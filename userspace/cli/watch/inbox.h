/* What the threads that wait on the source hand to the one that draws. */
#pragma once

#include "cli/watch/source.h"

enum update_kind {
    UPDATE_SANDBOXES,
    UPDATE_REQUESTS,
    UPDATE_TRAFFIC,
    UPDATE_OUTAGE, /* the source has not answered */
    UPDATE_EVENT,
    UPDATE_NO_EVENTS, /* their stream cannot be opened */
    UPDATE_SKIPPED,   /* for each sandbox's id, how many of its events were left out */
    UPDATE_JUMPED,    /* the stream was so far behind that it went on at its end */
    UPDATE_RESULT,    /* of an action */
};

/* It owns what it points to. */
struct update {
    enum update_kind kind;
    json_t *json;
    uint64_t asked_ns; /* the answer is no older than this, on CLOCK_BOOTTIME */
    char *sandbox_id;  /* of traffic */
    struct watch_action action;
    int code;      /* a negative errno */
    char *message; /* of that, or of what a list of sandboxes leaves out */
    struct update *next, *prev;
};

/* Returns a descriptor that is readable while there are updates, or a negative errno. */
int inbox_open(void);

/* Waits while the inbox is full, which bounds its memory. */
void inbox_put(struct update update);

/* The oldest, or NULL. */
struct update *inbox_take(void);
void inbox_free(struct update *update);
DEFINE_CLEANUP(struct update *, inbox_free)

/* Runs a thread that no one joins. Returns 0 or a negative errno. */
int inbox_start_sender(void *(*run)(void *), void *context);
