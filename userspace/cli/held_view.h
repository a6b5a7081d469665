/* Showing an approver a request that a relay holds. Every byte of it may be meant to deceive. */
#pragma once

#include "base/json.h"

/* Whether an item of the API's requests is one, and not a name. */
static inline bool held_view_applies(const json_t *request)
{
    return json_text(request, "method");
}

/* What to say after the size of a compressed body, or "". */
const char *held_view_coding_note(const json_t *request);

/* In brief, it fits about a screen and says what it leaves out. */
void held_view_print(const json_t *request, bool is_brief);

/* Returns a page of the body as the API gives it, or NULL once it has printed the failure. */
typedef json_t *held_page_reader(void *context, const json_t *request, json_int_t offset);

/* All of its body, as it would be sent. Returns the exit status. */
int held_view_print_body(const json_t *request, held_page_reader *read_page, void *context);
