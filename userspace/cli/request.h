/* What the commands that talk to the daemon share. */
#pragma once

#include "api/client.h"
#include "cli/command.h"
#include "events/filter.h"

/* Takes the members of an api_call. Returns the reply, or NULL once it has printed the failure. */
#define REQUEST(...) request_send(&(const struct api_call){.method = __VA_ARGS__})
json_t *request_send(const struct api_call *call);

/* Waits until the events so far are in their file. A failure is only a warning. */
void request_flush(void);

/*
 * Prints the message, with what could be a terminal escape made harmless, and under --json the
 * error for `code`, a negative errno. Returns EXIT_FAILED.
 */
int request_failed(int code, const struct error *error);

/* GETs `path` with the filter's sandbox and labels added to its query. Fails as REQUEST() does. */
json_t *request_filtered(const char *path, const struct event_filter *filter);

/* Exactly one must say which sandboxes are meant: a single name, --label or --all. */
int request_check_selection(int names, const struct labels *labels, bool is_for_all,
                            struct error *error);

/* Takes the value of --sandbox. */
int request_take_sandbox(struct event_filter *filter, const char *word, struct error *error);

/* A rule may come as one word or as several. The caller frees its normal form. */
int request_take_rule(char **rule, char **words, int count, struct error *error);

/* A command line that has --json, --help, perhaps one more flag, and a fixed number of words. */
struct plain_line {
    const char *flag; /* its long name */
    char letter;      /* and its short one, if it has any */
    int operands;     /* they end up at argv[optind]. -1 leaves their number to the caller */

    bool has_flag, as_json;
    int status; /* to exit with, if parsing returned false */
};

bool request_parse_plain(const struct command *command, int argc, char **argv,
                         struct plain_line *line);
