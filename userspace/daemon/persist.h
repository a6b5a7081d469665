/* Keeps the store equal to the sandboxes. None of these gives the loop back. */
#pragma once

#include "daemon/sandbox.h"

/* The sandbox as it would be stored now. It borrows all that it points to. */
struct stored_sandbox persist_view(struct sandbox *sandbox);

/* For a change that allows more, and is made only once `view` is stored. */
int persist_ahead(struct sandbox *sandbox, const struct stored_sandbox *view, struct error *error);

/* For a change that holds regardless. A failure is logged, and tried again until it works. */
void persist(struct sandbox *sandbox);

/* Ends a sandbox that has no backend any more: its file, its slot and its place in the list. */
void persist_forget(struct sandbox *sandbox);
