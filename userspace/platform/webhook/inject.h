/* What the webhook adds to every selected pod, and the check that it is still there. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/*
 * Adds the annotation, the pod volume and the wait container, which goes first. What an earlier
 * pass added is brought up to date.
 */
int webhook_inject(json_t *pod, const char *image, struct error *error);

/*
 * Whether the wait container would hold the pod, now that other webhooks have had their turn.
 * Its image may be any in the repository of `image`, since two versions serve during a rollout, or
 * in one of `mirrors`, which has spaces between them.
 */
int webhook_inject_check(const json_t *pod, const char *image, const char *mirrors,
                         struct error *error);
