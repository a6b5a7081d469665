/* Showing the requests that wait, and asking a person about each. */
#pragma once

#include "base/json.h"

void pending_view_print_all(const json_t *requests);
void pending_view_print_one(const json_t *request, bool as_json, bool is_brief);

/* Both return NULL once they have printed a failure. */
struct pending_source {
    json_t *(*fetch)(void *context, bool as_json);
    json_t *(*answer)(void *context, const json_t *request, bool approves);
    void *context;
};

/* Prints each new request, and on a terminal asks about it. Returns the exit status. */
int pending_view_follow(const struct pending_source *source, bool as_json);
